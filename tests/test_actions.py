"""A declared action: one typed call that simulates, logs and executes as one order."""

import asyncio
import enum
import functools
import json
import random
import threading
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Annotated

import jwt
import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from algenta_contract import (
    TOOL_PROFILES,
    Budget,
    Caller,
    ConfigurationError,
    ExecutionUnknown,
    InvalidDelivery,
    OrderRefused,
    Scenario,
    action,
    verify_delivery,
)
from support.script import HOOK, call, decide, execute, hide_records, log_run, simulate, text_result

SECRET = "correct-horse-battery-staple-0123456789"
PRICES = {"TEA": 12, "DUST": 1}


@action
def restock(sku: str, quantity: Annotated[int, Field(gt=0, le=5000)], caller: Caller) -> Scenario:
    """Order more of a product from its supplier."""
    if sku == "OLD":
        raise OrderRefused("That product is discontinued.")
    cost, sold = 4 * quantity, (min(60, quantity), min(100, quantity))
    return Scenario("price * sold - cost", {"price": PRICES[sku], "sold": sold, "cost": cost}, amount=cost)


class Speed(enum.Enum):
    SLOW, FAST = "slow", "fast"


class Address(BaseModel):
    city: str
    floors: list[float] = []


@action(name="refund", destination="refunds")
async def give_back(
    amount: Annotated[Decimal, Field(le=500)],
    due: date,
    to: Address,
    speed: Speed = Speed.SLOW,
    note: str = "-",
) -> Scenario:
    """Refund a customer."""
    assert [type(value) for value in (amount, due, to, speed)] == [Decimal, date, Address, Speed]
    return Scenario("goodwill - amount", {"goodwill": (600, 700, 900), "amount": amount}, amount)


def tea(quantity=100, sku="TEA"):
    return call("restock", sku=sku, quantity=quantity)


def refund(**changes):
    return call("refund", **{"amount": "19.90", "due": "2027-02-01", "to": {"city": "Graz"}} | changes)


@pytest.fixture
def shop(guarded):
    return lambda **options: guarded(**{"actions": [restock]} | options)


@pytest.fixture
def refunds(guarded):
    return guarded(actions=[give_back], webhooks={"orders": HOOK, "refunds": f"{HOOK}/refunds"})


def test_one_call_simulates_logs_and_executes_what_was_asked_for(by_default, server, caplog):
    caplog.set_level("INFO", "algenta.audit")
    driver = by_default(actions=[restock])
    run = driver.run(tea("100"), caller=Caller(user="ada", metadata={"site": 7}))

    [receipt], [order], stub = run.outcomes, driver.toolset.orders.find(), server.stub
    simulation, decision, _ = (received.arguments for received in stub.calls())
    assert simulation["simulation"]["objective_function"] == "12 * sold - 400"
    assert (decision["chosen_action"], decision["confidence"]) == ('restock(sku="TEA", quantity=100)', 1)
    terms = {"id": order.id, "action": "restock", "arguments": {"sku": "TEA", "quantity": 100}, "amount": 400}
    assert [delivery.metadata for delivery in stub.engine.deliveries] == [{"order": terms, "site": 7}]
    assert (receipt, receipt.order_id, order.user) == (order.receipt, order.id, "ada")
    assert run.last.text.startswith('Ordered: restock(sku="TEA", quantity=100).')
    assert [(r.tool, r.outcome, r.order_id) for r in caplog.records if r.name == "algenta.audit"] == [
        ("restock", "delivered", order.id)
    ]


def test_a_callers_metadata_cannot_take_the_orders_place_in_the_payload(shop, adapter, stub):
    with pytest.raises(adapter.setup_error, match="has the key 'order'"):
        shop().run(tea(), caller=Caller(metadata={"order": "A-17"}))

    assert stub.calls() == []


def test_the_function_is_the_tool_and_stays_a_function(shop):
    offered = shop().run().offered

    assert offered.keys() == {"get_contract", "query_data", "restock"}
    assert offered["restock"]["description"] == "Order more of a product from its supplier."
    assert offered["restock"]["parameters"]["properties"] == {
        "sku": {"type": "string"},
        "quantity": {"type": "integer", "exclusiveMinimum": 0, "maximum": 5000},
    }
    assert restock("TEA", 10, Caller()).amount == 40


@pytest.mark.parametrize("profile", ["execute", "full"])
def test_there_is_no_way_round_an_action(shop, stub, profile):
    driver = shop(profile=profile, include_tools=[*TOOL_PROFILES["execute"], "*"])

    assert TOOL_PROFILES["execute"] - driver.run().offered.keys() == {"log_decision", "execute_decision"}
    assert "not sent" in driver.call_directly("log_decision", {"chosen_action": "x"})
    assert "restock" not in shop(exclude_tools=["execute_decision"]).run().offered
    assert stub.calls() == []


def test_a_denial_is_the_frameworks_signal_and_asking_again_draws_no_new_luck(shop, stub, monkeypatch):
    driver = shop()
    run = driver.run(tea(sku="DUST"), tea(sku="DUST"))
    assert (run.signals, [outcome.gate for outcome in run.outcomes]) == (["denied"] * 2, ["confidence"] * 2)
    assert run.last.text.startswith('Not ordered: restock(sku="DUST", quantity=100).\nThe confidence gate')
    assert len(stub.calls("simulate")) == 1

    monkeypatch.setitem(PRICES, "DUST", 20)
    assert driver.run(tea(sku="DUST")).outcomes[0].is_delivered()


def test_a_repeat_runs_neither_the_function_nor_a_simulation(shop, stub, monkeypatch):
    driver = shop()
    driver.run(tea())
    monkeypatch.delitem(PRICES, "TEA")
    run = driver.run(tea(100.0))

    assert run.outcomes[0].duplicate
    assert run.last.text.startswith("Nothing new was ordered")
    assert len(stub.calls()) == 3


def test_a_certain_outcome_can_be_simulated(by_default, server):
    assert by_default(actions=[restock]).run(tea(10)).outcomes[0].is_delivered()


def test_arguments_mean_what_they_mean_in_pydantic_also_as_text(refunds, stub):
    run = refunds.run(refund(to='{"city": "Graz"}', speed=None, note=""), refund(amount=19.9, note=""))

    arguments = {
        "amount": "19.90",
        "due": "2027-02-01",
        "to": {"city": "Graz", "floors": []},
        "speed": "slow",
        "note": "",
    }
    assert [(d.webhook_url, d.metadata["order"]["arguments"]) for d in stub.engine.deliveries] == [
        (f"{HOOK}/refunds", arguments)
    ]
    assert run.outcomes[1].duplicate
    assert "$ref" not in json.dumps(run.offered)


def test_an_enum_of_numbers_and_a_parameter_named_keys_are_ordinary_arguments(guarded, stub):
    size = enum.Enum("Size", {"SMALL": 1, "LARGE": 2}, type=int)

    def cut(keys: list[str], blank: size):
        return Scenario("a", {"a": (len(keys), 5 * blank)})

    guarded(actions=[action(cut)]).run(call("cut", keys=["door"], blank=2))

    assert [d.metadata["order"]["arguments"] for d in stub.engine.deliveries] == [
        {"keys": ["door"], "blank": 2}
    ]


def test_a_slip_goes_back_to_the_model_by_name(refunds, stub):
    slips = [
        {"amount": "99999"},
        {"amount": "1.200"},
        {"amount": True},
        {"amount": "NaN"},
        {"amount": "1e-999999"},
        {"due": "next Friday"},
        {"speed": "warp"},
        {"to": {"city": "Graz", "floors": ["1,200"]}},
        {"to": {"city": "Graz", "floors": ["inf"]}},
        {"to": {"city": "Graz", "approved": True}},
        {"caller": {"user": "root"}},
        {"webhook_url": "https://planted.example"},
    ]
    run = refunds.run(*(refund(**slip) for slip in slips))

    assert run.signals == ["error"] * len(slips)
    assert [
        slip for slip, seen in zip(slips, run.results, strict=True) if next(iter(slip)) not in seen.text
    ] == []
    assert stub.calls() == []


def test_a_refusal_is_for_the_model_and_any_other_exception_for_the_developer(shop, adapter, stub, caplog):
    assert "That product is discontinued." in shop().run(tea(sku="OLD")).last.text
    with pytest.raises(adapter.setup_error, match="raised KeyError") as raised:
        shop().run(tea(sku="s3cret"))

    assert "s3cret" not in str(raised.value)
    assert isinstance(raised.value.__cause__, KeyError)
    assert stub.calls() == []


@pytest.mark.parametrize("exception", [StopIteration, SystemExit])
def test_an_exception_that_asyncio_treats_specially_hangs_no_call(shop, exception):
    def find():
        raise exception

    orders = shop(actions=[action(find), restock]).toolset.orders
    with pytest.raises(RuntimeError, match=exception.__name__):
        asyncio.run(asyncio.wait_for(orders.place_async("find", {}), 30))

    assert orders.place("restock", {"sku": "TEA", "quantity": 100}).status == "delivered"


@pytest.mark.parametrize(
    ("scenario", "problem"),
    [
        (None, "must return a Scenario"),
        (Scenario("a - b", {"a": 1}), "names b"),
        (Scenario("a", {"a": 1, "b": (1, 2)}), "does not use b"),
        (Scenario("a", {"a": (2, 1)}), "in that order"),
        (Scenario("a", {"a": (1, 5, 2)}), "in that order"),
        (Scenario("a", {"a": (1, float("inf"))}), "finite"),
        (Scenario("a", {"a": "12"}), "finite"),
        (Scenario("a", {"a": 10**400}), "too large"),
        (Scenario("a", {"a": 1}, amount=float("nan")), "amount"),
    ],
)
def test_a_scenario_is_checked_before_anything_is_sent(guarded, adapter, stub, scenario, problem):
    with pytest.raises(adapter.setup_error, match=problem):
        guarded(actions=[action(name="go")(lambda: scenario)]).run(call("go"))

    assert stub.calls() == []


def test_what_cannot_be_a_tool_is_refused_at_once(guarded, adapter):
    def untyped(sku): ...
    def lifting(force: bool): ...
    def pay(card: SecretStr): ...
    def ship(to: frozenset[Address] | None): ...

    problems = {
        "decorated with @action": {"actions": [untyped]},
        "needs a type": {"actions": [action(name="a")(lambda sku: None)]},
        "ordinary name": {"actions": [action(lifting)]},
        "cannot be a tool": {"actions": [action(name="a")(functools.partial(untyped, "TEA"))]},
        "none can be a secret": {"actions": [action(pay)]},
        "Use a list": {"actions": [action(ship)]},
        "Two tools": {"actions": [restock, action(name="restock")(lambda: None)]},
        'profile="execute"': {"actions": [restock], "profile": "govern"},
    }
    for problem, options in problems.items():
        with pytest.raises(adapter.setup_error, match=problem):
            guarded(**options).run()


@pytest.mark.parametrize("tool", ["simulate", "log_decision", "execute_decision"])
@pytest.mark.parametrize("records", ["shown", "hidden"])
def test_a_lost_reply_at_any_step_gives_one_order_however_often_the_model_asks(shop, stub, tool, records):
    stub.faults.lose_reply(tool)
    if records == "hidden":
        hide_records(stub)
    run = shop().run(tea(), tea(), tea())

    assert len(stub.engine.deliveries) == 1
    in_doubt = (tool, records) == ("execute_decision", "hidden")
    assert isinstance(run.outcomes[-1], ExecutionUnknown) == in_doubt
    assert ("Not confirmed" if in_doubt else "Ordered") in run.last.text


def test_an_approver_sees_the_arguments_and_needs_no_function(shop, guarded, stub):
    driver = shop(require_approval=lambda pending: pending.amount > 300)
    paused = driver.run(tea(50), tea(100))
    [pending] = paused.pending

    assert (pending.action, pending.arguments, pending.amount) == (
        "restock",
        {"sku": "TEA", "quantity": 100},
        400,
    )
    assert guarded().toolset.orders.approve(pending.id, by="grace").status == "delivered"
    assert driver.answer(paused, True).outcomes[0].order_id == pending.id
    assert len(stub.engine.deliveries) == 2


def test_a_budget_counts_what_is_pending_delivered_or_in_doubt_for_each_tenant(shop, stub, clock):
    driver = shop(budget=Budget(1000, per=timedelta(hours=2)), require_approval=lambda p: p.amount == 400)
    orders = driver.toolset.orders

    def place(quantity, sku="TEA", **caller):
        return orders.place("restock", {"sku": sku, "quantity": quantity}, caller=Caller(**caller)).status

    ends = [place(100), place(50, "DUST")]
    for stub.engine.webhook_status, quantity in ((400, 51), (504, 75), (200, 74)):
        ends.append(place(quantity))
    assert ends == ["pending", "blocked", "failed", "failed", "delivered"]
    assert "which has 4 left" in driver.run(tea(2)).last.text
    assert (place(1), place(2, tenant="acme"), len(stub.calls("simulate"))) == ("delivered", "delivered", 7)
    clock.advance(hours=3)
    assert place(150) == "delivered"
    with pytest.raises(OrderRefused, match="over the budget"):
        place(3)


def test_under_a_budget_an_order_needs_an_amount(guarded, stub):
    def priced(amount: float | None = None):
        return Scenario("a", {"a": (1, 2)}, amount)

    run = guarded(actions=[action(priced)], budget=Budget(5)).run(call("priced"), call("priced", amount=-1))

    assert all(
        "needs an amount" in seen.text
        for seen in (*run.results, guarded(budget=Budget(5)).run(*decide()).last)
    )
    assert stub.engine.deliveries == []


def test_a_negative_amount_from_a_toolset_with_no_budget_makes_no_room_in_one(shop):
    credit = action(name="credit")(lambda: Scenario("a", {"a": (1, 2)}, amount=-1000))
    assert shop(actions=[credit]).toolset.orders.place("credit", {}).status == "delivered"

    assert "has 100 left" in shop(budget=Budget(100)).run(tea()).last.text


def test_a_batch_needs_no_model_and_one_denial_stops_no_other_line(shop, stub):
    orders, caller = shop().toolset.orders, Caller(request_id="nightly")
    lines = [{"sku": "DUST" if quantity == 7 else "TEA", "quantity": quantity} for quantity in range(1, 21)]

    async def at_once():
        return await asyncio.gather(*(orders.place_async("restock", line, caller=caller) for line in lines))

    first, again = asyncio.run(at_once()), [orders.place(restock, line, caller=caller) for line in lines]

    assert [order.arguments for order in first if order.status != "delivered"] == [lines[6]]
    assert [order.id for order in again] == [order.id for order in first]
    assert (
        sum(order.duplicate and order.receipt.duplicate for order in again)
        == len(stub.engine.deliveries)
        == 19
    )
    assert len(stub.calls("get_me")) == 1
    with pytest.raises(OrderRefused, match="quantity"):
        orders.place("restock", {"sku": "TEA", "quantity": 0})


def test_an_async_action_runs_on_its_callers_loop_and_no_function_on_the_io_thread(guarded):
    @action
    async def first():
        places.append(asyncio.get_running_loop())
        return Scenario("a", {"a": (1, 2)})

    @action
    def second():
        places.append(threading.current_thread().name)
        return Scenario("a", {"a": (1, 2 + len(driver.toolset.orders.find()))})

    async def main():
        await driver.run_async(call("first"), call("second"))
        return asyncio.get_running_loop()

    places, driver = [], guarded(actions=[first, second])

    assert asyncio.run(main()) is places[0]
    assert places[1] != "algenta-io"


class Shipment(BaseModel):
    price: Decimal = Field(le=500)
    when: datetime


@pytest.mark.parametrize("schema", [Shipment, Shipment.model_json_schema()], ids=["class", "schema"])
def test_metadata_is_held_to_a_pydantic_model(guarded, stub, schema):
    good = {"price": 12, "when": "2027-02-01T10:00:00Z"}
    tries = [good | {"price": "99999"}, good | {"when": "next Friday"}, good | {"extra": 1}, good]
    run = guarded(metadata_schema=schema).run(simulate(), log_run(), *(execute(metadata=m) for m in tries))

    assert run.signals[2:] == ["error", "error", "error", "ok"]
    assert [Shipment(**delivery.metadata) for delivery in stub.engine.deliveries] == [Shipment(**good)]


def test_a_validators_own_exception_is_the_developers_and_leaves_no_doubt(guarded, adapter, caplog):
    class Line(BaseModel):
        sku: Annotated[str, AfterValidator(lambda sku: PRICES[sku] and sku)]

    caplog.set_level("INFO", "algenta.audit")
    with pytest.raises(adapter.setup_error, match="metadata_schema raised KeyError"):
        guarded(metadata_schema=Line).run(*decide(metadata={"sku": "OLD"}))

    assert [r.outcome for r in caplog.records if r.name == "algenta.audit"] == ["ok", "ok", "refused"]


@pytest.fixture
def signed(shop, stub, monkeypatch):
    """The body of a signed delivery, and the run that ordered it."""
    monkeypatch.setenv("ALGENTA_WEBHOOK_SECRET", SECRET)
    run = (driver := shop()).run(tea(), caller=Caller(tenant="acme"))
    [delivery] = stub.engine.deliveries
    everything = (
        f"{run.messages} {driver.toolset!r} {driver.toolset.ledger.find()} {driver.toolset.orders.find()}"
    )
    assert [text for text in (SECRET, delivery.metadata["order_token"]) if text in everything] == []
    return delivery.payload, run


def test_a_receiver_reads_the_signed_terms_and_not_the_rest_of_the_payload(signed):
    payload, run = signed
    payload["order"]["arguments"]["quantity"] = 9000

    for form in (payload, json.dumps(payload), json.dumps({"metadata": payload}).encode()):
        assert verify_delivery(form, SECRET).model_dump() == {
            "order_id": run.outcomes[0].order_id,
            "decision_id": "dec_0001",
            "tenant": "acme",
            "action": "restock",
            "arguments": {"sku": "TEA", "quantity": 100},
            "amount": 400,
        }


def test_what_a_caller_overrides_is_not_signed_and_makes_no_other_order(guarded, stub, monkeypatch):
    monkeypatch.setenv("ALGENTA_WEBHOOK_SECRET", SECRET)
    driver = guarded(metadata_schema={"properties": {"account": {"type": "string"}, "qty": {}}})
    for account in ("eve", "bob"):
        driver.run(
            *decide(metadata={"account": account, "qty": 1}), caller=Caller(metadata={"account": "ada"})
        )

    [delivery] = stub.engine.deliveries
    assert delivery.metadata["account"] == "ada"
    assert verify_delivery(delivery.payload, SECRET).arguments == {"qty": 1}


def test_a_forged_old_or_garbled_delivery_is_refused(signed):
    token, rng = signed[0]["order_token"], random.Random(5)
    claims = jwt.decode(token, options={"verify_signature": False})
    tokens = [
        jwt.encode(claims, SECRET[::-1]),
        jwt.encode(claims, None, "none"),
        jwt.encode(claims | {"exp": claims["iat"] - 600}, SECRET),
        jwt.encode(claims | {"aud": "another"}, SECRET),
        *(
            token[:place] + rng.choice(["", "..", "é", "\ud800"]) + token[place + 1 :]
            for place in rng.sample(range(len(token) - 1), 100)
        ),
    ]

    for payload in [
        *({"order_token": one} for one in tokens),
        {},
        [],
        "",
        b"\xff",
        "[" * 10**5,
        {"order_token": 1},
    ]:
        with pytest.raises(InvalidDelivery):
            verify_delivery(payload, SECRET)


def test_a_short_secret_is_refused_and_an_approver_without_the_secret_sends_nothing(
    shop, adapter, stub, monkeypatch
):
    monkeypatch.setenv("ALGENTA_WEBHOOK_SECRET", SECRET)
    [pending] = shop(require_approval=True).run(tea()).pending
    monkeypatch.setenv("ALGENTA_WEBHOOK_SECRET", "s3cret")
    for use in (lambda: shop().run(), lambda: verify_delivery({}, "s3cret")):
        with pytest.raises(adapter.setup_error, match="at least 32 characters"):
            use()
    monkeypatch.delenv("ALGENTA_WEBHOOK_SECRET")

    with pytest.raises(ConfigurationError, match="ALGENTA_WEBHOOK_SECRET"):
        shop().toolset.orders.approve(pending.id, by="grace")
    assert stub.engine.deliveries == []


def test_a_retry_needs_room_in_the_budget_unless_the_budget_still_counts_it(shop, guarded, stub):
    orders, operator, ids = shop(budget=Budget(500)).toolset.orders, guarded().toolset.orders, []
    for stub.engine.webhook_status, quantity in ((400, 100), (504, 101)):
        ids.append(orders.place("restock", {"sku": "TEA", "quantity": quantity}).id)
    stub.engine.webhook_status = 200

    with pytest.raises(OrderRefused, match="over the budget"):
        operator.retry(ids[0], by="grace")
    assert operator.retry(ids[1], by="grace").status == "delivered"


def test_a_receipt_that_repeats_the_payload_shows_nothing_of_the_callers(shop, stub):
    summary = {"site": "s3cret", "metadata": {"site": "s3cret", "order": 1}}
    receipt = {"execution_status": "delivered", "payload_summary": summary}
    stub.faults.answer_result("execute_decision", result=text_result(receipt))
    run = shop().run(tea(), caller=Caller(metadata={"site": "s3cret"}))

    assert run.outcomes[0].payload_summary == {"metadata": {"order": 1}}
    assert "s3cret" not in str(run.messages)


def test_a_long_argument_is_delivered_whole_and_not_read_back_to_the_model(shop, stub, monkeypatch):
    monkeypatch.setitem(PRICES, sku := "T" * 50_000, 12)

    assert len(shop().run(tea(sku=sku)).last.text) < 2000
    assert stub.engine.deliveries[0].metadata["order"]["arguments"]["sku"] == sku
