"""A database of each format that was released still opens whole, and what it holds still counts."""

import json
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from algenta_contract import Budget, Caller, Guardrails, Ledger, OrderRefused, Orders, Scenario, action
from algenta_contract.adapter import Gateway, Request, Run, Settings
from algenta_contract.engine._senders import HttpSender
from algenta_contract.ledger._databases import database_at
from algenta_contract.ledger._store import Store
from algenta_stub.scripted import simulate, text_result

SAVED = Path(__file__).with_name("saved")
KEY, HOOK = "de_test_saved_ledger", "https://hooks.example/orders"


@action
def restock(sku: str, quantity: int, cost: int = 4) -> Scenario:
    """Order more of a product."""
    variables = {"sold": (quantity / 2, quantity), "cost": cost * quantity}
    return Scenario("12 * sold - cost", variables, amount=cost * quantity)


def gateway_to(stub, ledger_url, store=None, actions=(), **guardrails):
    """It speaks to the stub, but has the scope of the address that the saved entries were made for."""
    rules = Guardrails(webhook_url=HOOK, **guardrails)
    sender = HttpSender(Settings(base_url=stub.url, api_key=KEY).endpoint())
    sender.key_digest = HttpSender(
        Settings(base_url="http://127.0.0.1:8000/mcp", api_key=KEY).endpoint()
    ).key_digest
    return Gateway(
        Settings(profile="execute", guardrails=rules, ledger_url=ledger_url, actions=actions), sender, store
    )


def restore(version, folder):
    with closing(sqlite3.connect(folder / "ledger.db")) as database:
        database.executescript((SAVED / f"ledger-{version}.sql").read_text(encoding="utf-8"))
    return f"sqlite:///{folder}/ledger.db"


def stored(folder, query):
    with closing(sqlite3.connect(folder / "ledger.db")) as database:
        return [json.loads(text) for [text] in database.execute(query)]


def test_every_entry_of_format_1_keeps_each_documented_attribute(tmp_path, algenta_stub):
    ledger = Ledger(gateway_to(algenta_stub, restore(1, tmp_path)))
    before = stored(tmp_path, "SELECT entry FROM algenta_ledger_entries ORDER BY time")
    texts = "id tool outcome decision_id run_id user request_id agent_run call_id trace_id approved_by"
    texts += " rejected_by action rationale inputs destination gate message"
    defaults = dict.fromkeys(texts.split()) | {"numbers": {}, "metadata": {}, "simulations": 0}

    for old, entry in zip(before, ledger.find(), strict=True):
        new = entry.to_dict()
        assert {name: new[name] for name in defaults} == {n: old.get(n, v) for n, v in defaults.items()}
        assert abs(entry.time.timestamp() - old["sent_at"]) < 1e-5
        for name in ("receipt", "pending"):
            parts = {part: value for part, value in old.get(name, {}).items() if part != "seal"}
            assert (parts.items() <= new[name].items()) if parts else new[name] is None
    executions = [entry.outcome for entry in ledger.find() if entry.tool == "execute_decision"]
    assert executions == ["delivered", "failed", "blocked", "error", "unknown", "pending", "rejected"]
    assert [entry.run_id for entry in ledger.find(user="Zoë\0")] == ["run_0001"] * 3


def test_the_claims_and_answers_of_format_1_still_count(tmp_path, algenta_stub):
    gateway = gateway_to(algenta_stub, restore(1, tmp_path), max_executions=1)
    spent = Request("log_decision", {"chosen_action": "restock", "run_id": "run_0001"})

    def execute(number, **fields):
        return Request("execute_decision", {"decision_id": f"dec_000{number}"}, **fields)

    assert "already backs the decision dec_0001" in gateway.call(spent).text
    assert gateway.call(execute(1)).execution.gate == "idempotency"
    assert [gateway.call(execute(number)).status for number in (2, 6, 7)] == ["failed", "pending", "rejected"]
    assert "limit of 1" in gateway.acting_for(Caller(request_id="first")).call(execute(4)).text
    assert "limit of 1" in gateway.call(execute(4, run=Run("first"))).text
    assert "may have been delivered" in gateway.acting_for(Caller(request_id="fifth")).call(execute(4)).text
    assert algenta_stub.calls("execute_decision") == algenta_stub.calls("log_decision") == []


def test_a_pending_execution_of_format_1_can_still_be_approved(tmp_path, algenta_stub):
    orders = Orders(gateway_to(algenta_stub, restore(1, tmp_path)).acting_for)
    [order] = orders.find(status="pending")
    logged = {"chosen_action": "restock", "run_id": order.evidence.run_id, **order.evidence.numbers}
    while order.decision_id not in algenta_stub.engine.decisions:
        algenta_stub.engine.handle("log_decision", logged, KEY)

    assert orders.approve(order.id, by="Grace").status == "delivered"
    [delivery] = algenta_stub.engine.deliveries
    assert (delivery.decision_id, delivery.metadata) == (order.decision_id, {"ticket": 7})


@pytest.fixture
def format_2(tmp_path, algenta_stub):
    """Gives gateways of the saved organisation, a minute after its last order."""
    url = restore(2, tmp_path)
    [last] = stored(tmp_path, "SELECT CAST(max(time) AS TEXT) FROM algenta_ledger_orders")
    algenta_stub.faults.answer_result("get_me", result=text_result({"org": {"id": "org_saved"}}))
    with closing(Store(database_at(url), lambda: last + 60)) as store:
        yield lambda **options: gateway_to(algenta_stub, url, store, **options)


def test_every_record_of_format_2_keeps_each_field(format_2, tmp_path):
    gateway = format_2()
    orders, entries = Orders(gateway.acting_for).find(), Ledger(gateway).find()
    calls = [entry for entry in entries if entry.tool != "execute_decision"]

    for table, records in (("orders", orders), ("calls", calls)):
        bodies = stored(tmp_path, f"SELECT body FROM algenta_ledger_{table} ORDER BY time")
        for body, record in zip(bodies, records, strict=True):
            assert type(record).model_validate(body, extra="forbid") == record
    statuses = ["delivered", "blocked", "pending", "rejected", "unknown", "cancelled", "delivered"]
    assert [order.status for order in orders] == statuses
    assert (orders[0].tenant, orders[0].user, orders[0].amount) == ("acme", "Zoë", 400)


def test_the_keys_of_format_2_still_find_twins_limits_budgets_and_answers(format_2, algenta_stub):
    orders = Orders(format_2(actions=[restock]).acting_for)

    def place(sku, request_id, tenant="acme", **guardrails):
        caller = Caller(tenant=tenant, user="Zoë", request_id=request_id, guardrails=Guardrails(**guardrails))
        return orders.place("restock", {"sku": sku, "quantity": 100}, caller=caller)

    for status, request_id in [("delivered", "first"), ("delivered", None), ("pending", "another")]:
        twin = place(status, request_id)
        assert (twin.status, twin.duplicate) == (status, True)
    with pytest.raises(OrderRefused, match="limit of 1"):
        place("new", "first", max_executions=1)
    with pytest.raises(OrderRefused, match="has 100 left"):
        place("new", "another", budget=Budget(1300, per=timedelta(days=1)))
    with pytest.raises(OrderRefused, match="paused"):
        place("new", "another", tenant="globex")
    repeat = Request("simulate", simulate().arguments, "call_1", Run("seventh"), "call_1")
    assert format_2().call(repeat).entry.run_id == "run_0007"
    assert algenta_stub.calls("simulate") == []
    assert "Too early." in place("new", "fourth").rejections[0]
    assert algenta_stub.calls("execute_decision") == []


def test_a_pending_order_of_format_2_can_still_be_approved(format_2, algenta_stub):
    orders = Orders(format_2().acting_for)
    [order] = orders.find(status="pending")
    logged = {
        "chosen_action": order.evidence.action,
        "run_id": order.evidence.run_id,
        **order.evidence.numbers,
    }
    while order.decision_id not in algenta_stub.engine.decisions:
        algenta_stub.engine.handle("log_decision", logged, KEY)

    assert orders.approve(order.id, by="Grace").status == "delivered"
    [delivery] = algenta_stub.engine.deliveries
    assert (delivery.metadata["order"]["id"], delivery.metadata["ticket"]) == (order.id, 7)
