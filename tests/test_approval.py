"""An order waits for a person, who sees its terms. What is sent is what they approved, once."""

import json
from datetime import timedelta

import pytest

from algenta_contract import (
    AlgentaError,
    Caller,
    Guardrails,
    OrderRefused,
    PendingExecution,
)
from algenta_contract.ledger import _store
from support.script import (
    HOOK,
    KEY,
    RISKY,
    SAFE,
    decide,
    execute,
    execute_id,
    hide_records,
    log,
    logged,
    order_of,
    simulate,
)

QUANTITY = {"properties": {"qty": {"type": "integer"}}}
ADA = Caller(user="ada", request_id="r-1", metadata={"site": 12.0})


def restart():
    """Forget what this process knows, as another would not know it."""
    for store in _store._open.cache.values():
        store.close()
    _store._open.cache_clear()


def statuses(driver):
    return [order.status for order in driver.toolset.orders.find()]


def test_the_approver_sees_the_order_and_nothing_of_the_servers(guarded, stub):
    driver = guarded(require_approval=True, webhooks={"orders": HOOK}, metadata_schema=QUANTITY)
    why = "It pays.\nDestination: staging\x1b[2J"
    earlier = driver.run(simulate(RISKY), simulate(), caller=ADA)
    run = driver.run(log(run_id="run_0002", rationale=why), execute(metadata={"qty": 3}), caller=ADA)

    [pending], result = run.pending, earlier.last.json
    assert (pending.decision_id, pending.action, pending.rationale) == ("dec_0001", "restock", why)
    assert (pending.confidence, pending.risk_p5) == (result["confidence"], result["p5_downside"])
    assert (pending.inputs["variables"], pending.simulations, pending.recommendation) == (SAFE, 2, "proceed")
    assert (pending.destination, pending.arguments, pending.user) == ("orders", {"qty": 3}, "ada")
    assert timedelta(hours=23) < pending.expires_at - pending.created_at < timedelta(hours=24)
    assert PendingExecution.model_validate_json(pending.model_dump_json()) == pending
    lines = str(pending).splitlines()
    assert all(map(str.isprintable, lines))
    assert [line for line in lines if line.startswith("Destination")] == ["Destination: orders"]
    assert [secret for secret in (KEY, HOOK, "site") if secret in pending.model_dump_json()] == []
    assert (stub.calls("execute_decision"), statuses(driver)) == ([], ["pending"])


def test_what_was_approved_is_sent_once_after_a_restart_and_the_approver_is_on_record(guarded, stub, caplog):
    caplog.set_level("INFO", "algenta.audit")
    settings = {"require_approval": True, "metadata_schema": QUANTITY}
    paused = guarded(**settings).run(*decide(metadata={"qty": 3}), caller=ADA)
    restart()
    driver = guarded(**settings)
    stored = [json.loads(pending.model_dump_json()) for pending in paused.pending]
    first, second = (driver.answer(paused, True, by="grace", caller=ADA, pending=stored) for _ in range(2))

    assert first.outcomes == second.outcomes
    assert first.outcomes[0].is_delivered()
    assert [c.arguments["metadata"] for c in stub.calls("execute_decision")] == [{"qty": 3, "site": 12}]
    [entry] = driver.toolset.ledger.find(outcome="delivered")
    assert (entry.approved_by, entry.user, entry.request_id) == ("grace", "ada", "r-1")
    assert "grace" in [record.approved_by for record in caplog.records if record.name == "algenta.audit"]


def test_an_order_is_approved_by_its_id_with_no_conversation_which_then_learns_of_it(guarded, stub):
    paused = guarded(require_approval=True).run(*decide(), caller=ADA)
    restart()
    orders = guarded(profile="observe").toolset.orders
    [waiting] = orders.find(status="pending", user="ada")
    first, second = (orders.approve(waiting.id, by=by) for by in ("grace", "heidi"))

    assert first == second == orders.get(paused.pending[0].id)
    assert [(e.status, e.by) for e in first.events] == [
        ("pending", "ada"),
        ("sending", "grace"),
        ("delivered", None),
    ]
    for approved in (True, False):  # The first answer stands, and a late one is told what happened.
        assert guarded().answer(paused, approved, caller=ADA).outcomes == [first.receipt]
    assert (orders.reject(waiting.id, by="heidi").status, len(stub.engine.deliveries)) == ("delivered", 1)


def test_a_rejection_closes_its_decision_and_any_further_order_needs_approval(guarded, stub, caplog):
    caplog.set_level("INFO", "algenta.audit")
    driver = guarded(require_approval=lambda pending: pending.metadata["qty"] > 500, metadata_schema=QUANTITY)
    paused = driver.run(*decide(metadata={"qty": 600}))
    driver.toolset.orders.reject(paused.pending[0].id, by="grace", reason="Fraud.")
    history = driver.stored(driver.answer(paused, True).messages)
    smaller = {"metadata": {"qty": 500}}
    run = driver.run(execute_id("dec_0001", **smaller), *decide(**smaller), history=history)

    assert "grace rejected it: Fraud." in run.results[0].text
    assert "restock(qty=600): grace rejected it: Fraud." in str(run.pending[0])
    assert "grace" in [r.rejected_by for r in caplog.records if getattr(r, "outcome", "") == "rejected"]
    assert (statuses(driver), stub.calls("execute_decision")) == (["rejected", "pending"], [])
    assert driver.run(*decide(metadata={"qty": 1})).outcomes[0].is_delivered()


def test_a_rejection_in_the_conversation_is_recorded_and_binds_the_request(guarded, stub):
    driver = guarded(require_approval=lambda pending: pending.action == "restock")
    paused = driver.run(*decide(), caller=ADA)
    driver.answer(paused, False, by="grace", caller=ADA)

    assert "grace rejected it" in driver.answer(paused, True, caller=ADA).last.text
    assert driver.run(*order_of("Something small"), caller=ADA).pending
    assert (driver.toolset.ledger.find(outcome="rejected")[0].rejected_by, stub.engine.deliveries) == (
        "grace",
        [],
    )


@pytest.mark.parametrize(
    "edit",
    [{"decision_id": "dec_0001"}, {"confidence": 0.5}, {"destination": "refunds"}, {"arguments": {"qty": 1}}],
    ids=str,
)
def test_an_edited_pending_value_approves_nothing(guarded, stub, edit):
    logged(stub)
    webhooks = {"orders": HOOK, "refunds": f"{HOOK}/2"}
    driver = guarded(require_approval=True, metadata_schema=QUANTITY, webhooks=webhooks)
    paused = driver.run(*decide(destination="orders", metadata={"qty": 3}))
    run = driver.answer(paused, True, pending=[paused.pending[0].model_copy(update=edit)])

    assert "not the order that was shown" in run.last.text
    assert (stub.calls("execute_decision"), statuses(driver)) == ([], ["pending"])


def test_an_approval_without_its_caller_goes_to_no_other_webhook(guarded, adapter, stub):
    driver = guarded()
    own = Caller(guardrails=Guardrails(webhook_url=f"{HOOK}/ada", require_approval=True))
    paused = driver.run(*decide(), caller=own)
    with pytest.raises(adapter.developer_errors, match="not set here"):
        driver.answer(paused, True)
    assert stub.engine.deliveries == []

    driver.answer(paused, True, caller=own)
    assert [delivery.webhook_url for delivery in stub.engine.deliveries] == [f"{HOOK}/ada"]


def test_another_organisation_or_tenant_can_neither_read_nor_answer_an_order(guarded, stub):
    stub.engine.add_key("another")
    driver = guarded(require_approval=True)
    paused, orders = driver.run(*decide(), caller=Caller(tenant="acme")), driver.toolset.orders
    for stranger in (Caller(user="eve", api_key="another"), Caller(user="eve", tenant="globex")):
        assert orders.find(caller=stranger) == orders.find(tenant="acme", caller=stranger) == []
        for answer in (orders.approve, orders.reject):
            with pytest.raises(OrderRefused, match="no order"):
                answer(paused.pending[0].id, by="eve", caller=stranger)
        driver.answer(paused, False, by="eve", caller=stranger)
        driver.answer(paused, True, by="eve", caller=stranger)

    assert (statuses(driver), stub.engine.deliveries) == (["pending"], [])


def test_an_approvers_own_caller_changes_no_term_and_resets_no_limit(guarded, stub, caplog):
    caplog.set_level("INFO", "algenta.audit")
    driver = guarded(require_approval=True, max_executions=1)
    paused = driver.run([execute_id(logged(stub)), execute_id(logged(stub))], caller=ADA)
    driver.answer(
        paused, True, by="grace", caller=Caller(user="grace", request_id="r-2", metadata={"site": 99})
    )

    [order] = driver.toolset.orders.find()
    assert (order.user, order.request_id, order.approved_by) == ("ada", "r-1", "grace")
    assert [delivery.metadata for delivery in stub.engine.deliveries] == [{"site": 12}]
    audited = {
        (record.user, record.request_id) for record in caplog.records if record.name == "algenta.audit"
    }
    assert audited == {("ada", "r-1")}
    assert "limit of 1" in driver.run(*decide(), caller=ADA).last.text


def test_an_id_that_the_engine_has_given_to_another_decision_is_not_sent(guarded, stub):
    driver = guarded(require_approval=True)
    paused = driver.run(*order_of("10 boxes"))
    stub.engine.decisions["dec_0001"]["chosen_action"] = "9,000 pallets"

    assert "no longer has the decision" in driver.answer(paused, True).last.text
    assert (statuses(driver), stub.engine.deliveries) == (["expired"], [])


@pytest.mark.parametrize("tool", ["get_decision", "execute_decision"])
def test_if_the_engine_is_down_the_approver_gets_an_error_and_the_order_stays_pending(
    guarded, adapter, stub, tool
):
    driver = guarded(require_approval=True)
    paused = driver.run(*decide())
    stub.faults.answer(tool, status=404, times=2)
    with pytest.raises(AlgentaError, match="HTTP 404"):
        driver.toolset.orders.approve(paused.pending[0].id, by="grace")
    with pytest.raises(adapter.developer_errors, match="HTTP 404"):
        driver.answer(paused, True)

    assert statuses(driver) == ["pending"]
    assert driver.answer(paused, True).outcomes[0].is_delivered()


def test_an_approval_after_max_age_sends_nothing_and_frees_the_limit(guarded, stub, clock):
    driver = guarded(require_approval=True, max_executions=1)
    paused = driver.run(*decide(), caller=ADA)
    clock.advance(days=200)

    assert (driver.toolset.orders.find(status="pending"), statuses(driver)) == ([], ["expired"])
    assert "expired" in driver.answer(paused, True, caller=ADA).last.text
    assert driver.run(*decide(), caller=ADA).pending[0].id != paused.pending[0].id
    assert stub.calls("execute_decision") == []


def test_self_approval_can_be_forbidden_whatever_the_approvers_toolset_says(guarded, stub):
    [pending] = guarded(require_approval=True, allow_self_approval=False).run(*decide(), caller=ADA).pending
    orders = guarded().toolset.orders
    for by, problem in {"ada": "who asked", " ADA ": "who asked", None: "a name", " ": "a name"}.items():
        with pytest.raises(OrderRefused, match=problem):
            orders.approve(pending.id, by=by)

    assert stub.engine.deliveries == []
    assert orders.approve(pending.id, by="grace").status == "delivered"


@pytest.fixture
def denied(guarded, stub):
    """Ada's order was denied under the default guardrails, and the gate has been loosened since."""
    guarded().run(*decide(RISKY), caller=Caller(user="ada"))
    stub.engine.policy.min_confidence = 0.1


def test_a_denied_order_that_is_asked_for_again_meets_the_present_rule_on_self_approval(guarded, denied):
    strict = Guardrails(require_approval=True, allow_self_approval=False)
    [pending] = guarded().run(*decide(RISKY), caller=Caller(user="ada", guardrails=strict)).pending

    with pytest.raises(OrderRefused, match="cannot approve it"):
        guarded().toolset.orders.approve(pending.id, by="ada")


def test_a_denied_order_lends_no_evidence_that_is_older_than_the_present_max_age(guarded, denied, clock):
    clock.advance(minutes=30)
    run = guarded(max_age=timedelta(minutes=5)).run(*decide(RISKY), caller=Caller(user="ada"))

    assert [receipt.decision_id for receipt in run.outcomes] == ["dec_0002"]


def test_a_threshold_is_one_line_and_a_decision_from_elsewhere_is_read_from_the_engine(guarded, stub):
    driver = guarded(require_approval=lambda pending: pending.expected_value > 1000)
    small, large = (logged(stub, expected_value=value, rationale="Why not.") for value in (5, 5000))
    run = driver.run(execute_id(small), execute_id(large))

    assert [delivery.decision_id for delivery in stub.engine.deliveries] == [small]
    assert [(p.decision_id, p.rationale, p.inputs) for p in run.pending] == [(large, "Why not.", None)]


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (lambda pending: None, "must give True or False"),
        (lambda pending: pending.missing, "raised AttributeError"),
    ],
    ids=["none", "raises"],
)
def test_a_function_that_gives_no_answer_sends_nothing(guarded, adapter, stub, function, problem):
    with pytest.raises(adapter.setup_error, match=f"require_approval {problem}"):
        guarded(require_approval=function).run(*decide())

    assert stub.calls("execute_decision") == []


def test_approval_lifts_no_gate_and_a_denial_asks_for_none(guarded, stub):
    driver = guarded(require_approval=True)
    run = driver.answer(driver.run(*decide(RISKY)), True)

    assert ([outcome.gate for outcome in run.outcomes], run.pending) == (["confidence"], [])


def test_the_approver_sees_a_url_that_the_model_wrote(on_stub, stub):
    guardrails = Guardrails(require_approval=True, require_evidence=False, allowed_hosts=["hooks.example"])
    driver = on_stub(guardrails=guardrails)
    paused = driver.run(log(), execute())
    driver.answer(paused, True)

    assert HOOK in str(paused.pending[0])
    assert HOOK not in repr(driver.toolset.ledger.find())
    assert [delivery.webhook_url for delivery in stub.engine.deliveries] == [HOOK]


def test_identical_executions_in_one_step_are_sent_once_and_leave_nothing_pending(guarded, stub):
    driver = guarded(require_approval=True)
    run = driver.answer(driver.run([execute_id(logged(stub))] * 2), True, by=42)

    assert all(outcome.is_delivered() for outcome in run.outcomes)
    assert (len(stub.calls("execute_decision")), statuses(driver)) == (1, ["delivered"])
    assert driver.toolset.ledger.find(outcome="delivered")[0].approved_by == "42"


def test_a_person_retries_an_order_that_never_arrived_or_closes_it(guarded, stub):
    driver = guarded()
    stub.faults.answer("execute_decision", status=502, times=3)
    first, second, third = (driver.run(*order_of(words)).outcomes[0].order_id for words in "abc")
    orders = driver.toolset.orders

    assert orders.retry(first, by="grace").receipt.is_delivered()
    assert orders.close(second, by="grace").status == "cancelled"
    assert orders.close(third, delivered=True, by="grace").status == "delivered"
    with pytest.raises(OrderRefused, match="is delivered"):
        orders.retry(first, by="grace")
    assert [driver.run(*order_of(words)).outcomes[0].duplicate for words in "abc"] == [True, False, True]
    assert len(stub.engine.deliveries) == 2


def test_a_retry_sends_nothing_if_the_first_send_had_arrived(guarded, stub):
    stub.faults.lose_reply("execute_decision")
    hide_records(stub)
    [unknown] = (driver := guarded()).run(*decide()).outcomes
    stub.faults.clear()

    assert driver.toolset.orders.retry(unknown.order_id, by="grace").receipt.read_back
    assert len(stub.calls("execute_decision")) == 1


def test_while_paused_nothing_is_sent_or_approved(guarded, stub):
    driver, acme, globex = guarded(), Caller(tenant="acme"), Caller(tenant="globex")
    [pending] = guarded(require_approval=True).run(*order_of("large"), caller=acme).pending
    orders = driver.toolset.orders

    assert orders.pause("acme") == ["acme"]
    assert [driver.run(*decide(), caller=caller).last.signal for caller in (acme, globex)] == ["error", "ok"]
    with pytest.raises(OrderRefused, match="paused"):
        orders.approve(pending.id, by="grace")
    orders.pause()
    assert "paused" in driver.run(*decide()).last.text
    assert (orders.resume(), orders.approve(pending.id, by="grace").status) == ([], "delivered")


def test_pruning_keeps_open_orders_and_what_a_limit_counts(guarded, stub, clock):
    limited = guarded(max_executions=1)
    limited.run(*order_of("counted"), caller=ADA)
    guarded().run(*order_of("done"))
    stub.faults.answer("execute_decision", status=502)
    guarded().run(*order_of("in doubt"))
    orders = limited.toolset.orders

    assert orders.prune(before=clock.now() + timedelta(days=1)) == 0
    clock.advance(days=2)
    assert orders.prune(before=clock.now()) == 1
    assert [entry.action for entry in limited.toolset.ledger.find()] == ["counted", "in doubt"]
    assert "limit of 1" in limited.run(*decide(), caller=ADA).last.text
