"""An execution waits for a person, who sees the decision. What is sent is what they approved, once."""

import json

import pytest

from algenta_contract import Caller, Guardrails, PendingExecution
from algenta_contract.ledger import _store
from support.script import HOOK, KEY, RISKY, SAFE, decide, execute, execute_id, log, log_run, logged, simulate

QUANTITY = {"properties": {"qty": {"type": "integer"}}}
ADA = Caller(user="ada", request_id="r-1", metadata={"site": 12.0})


def restart():
    """What another process has of this one's memory."""
    _store._open.cache_clear()


def outcomes(driver):
    return [entry.outcome for entry in driver.toolset.ledger.find() if entry.tool == "execute_decision"]


def test_the_approver_sees_the_decision_and_no_secret(guarded, stub):
    driver = guarded(require_approval=True, webhooks={"orders": HOOK}, metadata_schema=QUANTITY)
    why = "It pays.\nDestination: staging\x1b[2J"
    run = driver.run(
        simulate(RISKY), simulate(), log_run(rationale=why), execute(metadata={"qty": 3}), caller=ADA
    )

    [pending], result = run.pending, run.results[1].json
    assert (pending.decision_id, pending.action, pending.rationale) == ("dec_0001", "restock", why)
    assert (pending.confidence, pending.risk_p5) == (result["confidence"], result["p5_downside"])
    assert (pending.inputs["variables"], pending.simulations) == (SAFE, 2)
    assert (pending.destination, pending.metadata, pending.user) == ("orders", {"qty": 3, "site": 12}, "ada")
    assert PendingExecution.model_validate_json(pending.model_dump_json()) == pending
    lines = str(pending).splitlines()
    assert all(map(str.isprintable, lines))
    assert [line for line in lines if line.startswith("Destination")] == ["Destination: orders"]
    assert [secret for secret in (KEY, HOOK) if secret in pending.model_dump_json()] == []
    assert (stub.calls("execute_decision"), outcomes(driver)) == ([], ["pending"])


@pytest.mark.parametrize("store", ["memory", "restarted", "sqlite"])
def test_what_was_approved_is_sent_once_and_the_approver_is_on_record(guarded, stub, store, tmp_path, caplog):
    caplog.set_level("INFO", "algenta.audit")
    settings = {"require_approval": True, "metadata_schema": QUANTITY}
    settings |= {"ledger_url": f"sqlite:///{tmp_path}/ledger.db"} if store == "sqlite" else {}
    paused = guarded(**settings).run(*decide(metadata={"qty": 3}), caller=ADA)
    if store != "memory":
        restart()
    driver = guarded(**settings)
    as_a_browser_keeps_it = [json.loads(p.model_dump_json().replace("12.0", "12")) for p in paused.pending]
    first, second = (
        driver.answer(paused, True, by="grace", caller=ADA, pending=as_a_browser_keeps_it) for _ in range(2)
    )

    assert first.outcomes == second.outcomes
    assert first.outcomes[0].is_delivered()
    assert [c.arguments["metadata"] for c in stub.calls("execute_decision")] == [{"qty": 3, "site": 12}]
    [entry] = driver.toolset.ledger.find(outcome="delivered")
    assert (entry.approved_by, entry.user, entry.request_id, outcomes(driver)) == (
        "grace",
        "ada",
        "r-1",
        ["delivered"],
    )
    assert "grace" in [record.approved_by for record in caplog.records if record.name == "algenta.audit"]


def test_a_rejection_is_recorded_and_cannot_be_approved_later(guarded, stub, caplog):
    caplog.set_level("INFO", "algenta.audit")
    driver = guarded(require_approval=True)
    paused = driver.run(*decide())
    driver.answer(paused, False, by="grace")
    late = driver.answer(paused, True)

    assert "grace rejected it" in late.last.text
    assert [
        (entry.decision_id, entry.rejected_by) for entry in driver.toolset.ledger.find(outcome="rejected")
    ] == [("dec_0001", "grace")]
    assert [r.rejected_by for r in caplog.records if getattr(r, "outcome", "") == "rejected"] == ["grace"]
    assert stub.calls("execute_decision") == []


@pytest.mark.parametrize(
    "edit",
    [
        {"decision_id": "dec_0001"},
        {"confidence": 0.5},
        {"destination": "refunds"},
        {"metadata": {"qty": 9}},
        {"id": "x"},
    ],
    ids=str,
)
def test_an_edited_pending_value_gains_nothing(guarded, stub, edit):
    logged(stub)
    driver = guarded(
        require_approval=True, metadata_schema=QUANTITY, webhooks={"orders": HOOK, "refunds": f"{HOOK}/2"}
    )
    paused = driver.run(*decide(destination="orders", metadata={"qty": 3}))
    restart()
    run = driver.answer(paused, True, pending=[paused.pending[0].model_copy(update=edit)])

    assert "not the execution that was shown" in run.last.text
    assert stub.calls("execute_decision") == []


def test_an_approval_without_its_caller_goes_to_no_other_webhook(guarded, stub):
    driver = guarded()
    own = Caller(guardrails=Guardrails(webhook_url=f"{HOOK}/ada", require_approval=True))
    paused = driver.run(*decide(), caller=own)
    driver.answer(paused, True)
    assert stub.engine.deliveries == []

    driver.answer(paused, True, caller=own)
    assert [delivery.webhook_url for delivery in stub.engine.deliveries] == [f"{HOOK}/ada"]


def test_another_key_can_neither_reject_nor_read_an_execution(guarded, stub):
    driver, stranger = guarded(require_approval=True), Caller(user="eve", api_key="another")
    paused = driver.run(*decide(), caller=ADA)
    driver.answer(paused, False, by="eve", caller=stranger)
    assert outcomes(driver) == ["pending"]

    driver.answer(paused, True, caller=ADA)
    assert driver.answer(paused, False, by="eve", caller=stranger).outcomes == []
    assert outcomes(driver) == ["delivered"]


def test_the_approvers_own_caller_does_not_change_who_asked(guarded, caplog):
    caplog.set_level("INFO", "algenta.audit")
    driver = guarded(require_approval=True)
    paused = driver.run(*decide(), caller=Caller(user="ada"))
    driver.answer(paused, True, by="grace", caller=Caller(user="grace"))

    [entry] = driver.toolset.ledger.find(outcome="delivered")
    assert (entry.user, entry.approved_by) == ("ada", "grace")
    assert {record.user for record in caplog.records if record.name == "algenta.audit"} == {"ada"}


def test_a_threshold_is_one_line_and_a_decision_from_elsewhere_is_read_from_the_engine(guarded, stub):
    driver = guarded(require_approval=lambda pending: pending.expected_value > 1000)
    small, large = (logged(stub, expected_value=value, rationale="Why not.") for value in (5, 5000))
    run = driver.run(execute_id(small), execute_id(large))

    assert [delivery.decision_id for delivery in stub.engine.deliveries] == [small]
    assert [(p.decision_id, p.rationale, p.inputs) for p in run.pending] == [(large, "Why not.", None)]


@pytest.mark.parametrize(
    "function", [lambda pending: None, lambda pending: pending.missing], ids=["none", "raises"]
)
def test_a_function_that_gives_no_answer_sends_nothing(guarded, adapter, stub, function):
    with pytest.raises(adapter.setup_error, match="require_approval must give True or False"):
        guarded(require_approval=function).run(*decide())

    assert stub.calls("execute_decision") == []


def test_approval_lifts_no_gate_and_a_denial_asks_for_none(guarded, stub):
    driver = guarded(require_approval=True)
    run = driver.answer(driver.run(*decide(RISKY)), True)

    assert ([outcome.gate for outcome in run.outcomes], run.pending) == (["confidence"], [])


def test_approved_executions_count_against_the_run_that_asked(guarded, stub):
    driver = guarded(require_approval=True, max_executions=1)
    paused = driver.run([execute_id(logged(stub)), execute_id(logged(stub))])
    driver.answer(paused, True)

    assert (len(paused.pending), len(stub.engine.deliveries)) == (2, 1)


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
    assert (len(stub.calls("execute_decision")), driver.toolset.ledger.find(outcome="pending")) == (1, [])
    assert driver.toolset.ledger.find(outcome="delivered")[0].approved_by == "42"
