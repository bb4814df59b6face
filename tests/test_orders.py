"""An order is placed once, whatever the model, the client, the approver or the engine does."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from algenta_contract import Caller, ExecutionUnknown, Guardrails, LedgerError
from algenta_contract.ledger._states import check_change
from algenta_stub import Policy
from support.script import (
    HOOK,
    KEY,
    RISKY,
    call,
    decide,
    execute,
    execute_id,
    logged,
    order_of,
    simulate,
)

QUANTITY = {"properties": {"qty": {"type": "integer"}}}


def statuses(driver):
    return [order.status for order in driver.toolset.orders.find()]


def quantities(stub):
    return [delivery.metadata["qty"] for delivery in stub.engine.deliveries]


def test_the_same_order_again_gets_the_first_receipt_and_uses_no_limit(by_default, server):
    driver, caller = by_default(guardrails=Guardrails(max_executions=1)), Caller(request_id="r-1")
    first, again = (driver.run(*order_of(words), caller=caller) for words in ("Buy tea", "  buy  TEA"))

    [receipt], [repeat] = first.outcomes, again.outcomes
    assert (repeat.order_id, repeat.executed_at) == (receipt.order_id, receipt.executed_at)
    assert (receipt.duplicate, repeat.duplicate) == (False, True)
    assert "Nothing new was ordered" in again.last.text
    assert (len(server.stub.engine.deliveries), statuses(driver)) == (1, ["delivered"])


def test_a_retried_request_that_had_stopped_halfway_orders_each_line_once(guarded, stub):
    driver, caller = guarded(metadata_schema=QUANTITY, max_executions=5), Caller(request_id="batch")
    for lines in (3, 5):
        driver.run(*(step for qty in range(lines) for step in decide(metadata={"qty": qty})), caller=caller)

    assert quantities(stub) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(("request_id", "sent_to"), [(None, ["a", "b"]), (1, ["a"])])
def test_an_order_for_another_callers_webhook_is_no_twin_unless_the_request_is_the_same(
    guarded, stub, request_id, sent_to
):
    for name in "aba":
        own = Guardrails(webhook_url=f"{HOOK}/{name}")
        guarded().run(*decide(), caller=Caller(request_id=request_id, guardrails=own))

    assert [delivery.webhook_url[-1] for delivery in stub.engine.deliveries] == sent_to


def test_a_denied_order_that_is_asked_for_again_meets_the_gates_on_its_first_evidence(guarded, stub):
    driver = guarded()
    driver.run(*decide(RISKY))
    stub.engine.verdict = ("proceed", 0.99)  # A luckier draw.
    assert driver.run(*decide(RISKY)).outcomes[0].gate == "confidence"
    stub.engine.policy.min_confidence = 0.1

    assert driver.run(*decide(RISKY)).outcomes[0].decision_id == "dec_0001"
    assert statuses(driver) == ["delivered"]


def test_a_denied_orders_decision_serves_one_later_order_and_swallows_no_other(guarded, stub):
    driver = guarded()
    driver.run(*decide(RISKY))
    stub.engine.policy.min_confidence = 0.1
    for request_id in (1, 2):
        driver.run(*decide(RISKY), caller=Caller(request_id=request_id))

    assert statuses(driver) == ["blocked", "delivered", "delivered"]


@pytest.mark.parametrize("status", [504, None])
def test_after_a_webhooks_timeout_the_model_can_send_nothing_again(guarded, stub, status):
    stub.engine.webhook_status, driver = status, guarded(metadata_schema=QUANTITY)
    retries = execute(metadata={"qty": 2}), *order_of("Restock, really", metadata={"qty": 3})
    run = driver.run(*decide(metadata={"qty": 1}), *retries)
    later = driver.run(*order_of("Once more"), history=run.messages)

    assert [(o.execution_status, o.duplicate) for o in run.outcomes] == [("failed", False), ("failed", True)]
    assert "may have been delivered" in run.last.text
    assert "may have been delivered" in later.last.text
    assert quantities(stub) == [1]


def test_a_delivered_decision_is_denied_also_where_the_engine_allows_reexecution(guarded, stub):
    stub.engine.policy = Policy(allow_reexecution=True)
    run = guarded().run(*decide(), execute())
    forgetful = guarded(ledger_url="memory").run(execute_id("dec_0001"))

    assert [run.outcomes[1].gate, forgetful.outcomes[0].gate] == ["idempotency"] * 2
    assert (run.last.signal, len(stub.calls("execute_decision"))) == ("denied", 1)


def test_the_webhooks_timeout_is_the_applications(guarded, stub):
    guarded(webhook_timeout=timedelta(seconds=25)).run(*decide(timeout_seconds=1))

    assert stub.calls("execute_decision")[0].arguments["timeout_seconds"] == 25


WORKER = """
import sys
from algenta_contract import Caller
from algenta_contract.adapter import Gateway, Request, Settings
gateway = Gateway(Settings(base_url=sys.argv[1], api_key=sys.argv[2], profile="execute"))
gateway.acting_for(Caller(request_id="r-1")).call(Request("execute_decision", {"decision_id": "dec_0001"}))
"""


def test_the_order_of_a_killed_worker_outlives_it_and_holds_its_request(guarded, stub, clock):
    driver, caller = guarded(), Caller(request_id="r-1")
    held = stub.faults.delay_reply("execute_decision", seconds=600)
    logged(stub)
    with subprocess.Popen([sys.executable, "-c", WORKER, stub.url, KEY]) as worker:
        assert held.reached.wait(120)
        worker.kill()
    for state in ("sending", "unknown"):
        assert "may have been delivered" in driver.run(*decide(), caller=caller).last.text
        assert statuses(driver) == [state]
        clock.advance(minutes=5)

    assert driver.run(execute_id("dec_0001"), caller=caller).outcomes[0].read_back
    assert len(stub.engine.deliveries) == 1


EXITING = """
import logging, sys, threading
from algenta_contract.adapter import Gateway, Request, Settings
logging.basicConfig(level="INFO", stream=sys.stdout)
gateway = Gateway(Settings(base_url=sys.argv[1], api_key=sys.argv[2], profile="execute"))
call = Request("execute_decision", {"decision_id": "dec_0001"})
threading.Thread(target=gateway.call, args=[call], daemon=sys.argv[3] == "daemon").start()
input()
print("exiting", flush=True)
"""


@pytest.mark.parametrize(("thread", "status"), [("daemon", "unknown"), ("waited for", "delivered")])
def test_an_exit_during_a_delivery_is_no_error_in_the_audit_log_or_the_ledger(
    stub, monkeypatch, thread, status
):
    monkeypatch.setenv("ALGENTA_WEBHOOK_URL", HOOK)
    held = stub.faults.delay_reply("execute_decision", seconds=600)
    command = [sys.executable, "-c", EXITING, stub.url, KEY, thread]
    logged(stub)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert held.reached.wait(120)
        print(file=process.stdin, flush=True)
        assert "exiting\n" in process.stdout
        if thread != "daemon":
            time.sleep(0.2)  # Python is closing its thread pools now.
            held.release.set()
        printed = process.stdout.read()

    assert [line.split()[2] for line in printed.splitlines() if "algenta.audit" in line] == [
        f"outcome={status}"
    ]


def test_a_new_key_and_another_spelling_of_the_address_forget_nothing(guarded, stub):
    guarded(require_approval=lambda pending: "large" in pending.action).run(*decide(), *order_of("large"))
    stub.engine.add_key("rotated", same_as=KEY)
    moved = guarded(api_key="rotated", base_url=stub.url.replace("127.0.0.1", "localhost"))

    assert statuses(moved) == ["delivered", "pending"]
    assert moved.run(*decide()).outcomes[0].duplicate
    assert moved.toolset.orders.approve(moved.toolset.orders.find()[1].id, by="grace").status == "delivered"
    assert (len(stub.engine.deliveries), len(stub.calls("get_me"))) == (2, 2)


def test_reading_needs_no_engine_and_nothing_is_sent_without_the_organisation(guarded, stub):
    stub.faults.answer("get_me", status=502, times=4)
    assert "organisation could not be read" in guarded().run(execute_id(logged(stub))).last.text
    guarded().run(*decide())
    stub.stop()

    assert (statuses(guarded()), len(stub.engine.deliveries)) == (["delivered"], 1)


@pytest.mark.parametrize("refusal", ["unlisted", "engine", "gateway"])
def test_an_engine_that_will_not_name_the_organisation_still_works(guarded, stub, refusal):
    if refusal == "unlisted":
        del stub.listing.tools["get_me"]
    elif refusal == "engine":
        error = '{"error": {"code": "forbidden", "message": "No.", "status_code": 403}}'
        stub.faults.answer_result(
            "get_me", result={"content": [{"type": "text", "text": error}], "isError": True}
        )
    else:
        stub.faults.answer("get_me", status=403)

    assert [outcome.duplicate for outcome in guarded().run(*decide(), *decide()).outcomes] == [False, True]


@pytest.mark.parametrize(
    ("verdict", "gate"),
    [
        (("reject", 0.95), "recommendation"),
        (("pause", 0.8), "recommendation"),
        (("reject", 0.5), "confidence"),
    ],
)
def test_the_engines_verdict_counts(by_default, server, verdict, gate):
    server.stub.engine.verdict = verdict
    run = by_default().run(*decide())

    assert (run.signals, run.outcomes[0].gate) == (["ok", "ok", "denied"], gate)
    assert len(server.stub.calls("execute_decision")) == (gate == "confidence")
    assert server.stub.engine.deliveries == []


@pytest.mark.parametrize("kind", ["plain", "async"])
def test_an_approval_function_can_read_the_ledger_and_holds_up_no_other_call(guarded, stub, kind):
    def plain(pending):
        threads.append(threading.current_thread().name)
        return guarded().run(call("get_contract")).signals == ["ok"] and not driver.toolset.ledger.find()

    async def asynchronous(pending):
        threads.append(threading.current_thread().name)
        return not await driver.toolset.ledger.find_async()

    threads, driver = [], guarded(require_approval=plain if kind == "plain" else asynchronous)

    assert driver.run(*decide()).outcomes[0].is_delivered()
    assert len(threads) == 1
    assert threads != ["algenta-io"]


def test_a_lookup_does_not_take_a_delivery_to_another_webhook_for_ours(guarded, stub):
    def someone_else_delivers(request):
        if request.tool == "execute_decision":
            stub.engine.handle(request.tool, {**request.arguments, "webhook_url": f"{HOOK}/theirs"}, KEY)
        return request.tool == "execute_decision"

    stub.faults.answer(someone_else_delivers, status=502)

    assert [type(outcome) for outcome in guarded().run(*decide()).outcomes] == [ExecutionUnknown]


@pytest.mark.parametrize("behind", [65, 6 * 3600, -3600])
def test_a_lookup_does_not_depend_on_the_engines_clock(guarded, stub, behind):
    stub.engine.clock = lambda: time.time() - behind
    stub.faults.lose_reply("log_decision")
    stub.faults.lose_reply("execute_decision")

    assert guarded().run(*decide()).outcomes[0].read_back


def test_old_evidence_is_not_sent(guarded, stub, clock):
    driver = guarded(max_age=timedelta(minutes=10))
    driver.run(simulate())
    clock.advance(minutes=11)

    assert (
        "evidence expired"
        in driver.run(call("log_decision", chosen_action="x", run_id="run_0001"), execute()).last.text
    )
    assert stub.engine.deliveries == []


def test_twins_that_race_are_one_order(guarded, stub):
    driver = guarded()
    with ThreadPoolExecutor(6) as pool:
        receipts = [run.outcomes[0] for run in pool.map(lambda _: driver.run(*decide()), range(6))]

    assert sorted(receipt.duplicate for receipt in receipts) == [False] + [True] * 5
    assert (len({receipt.order_id for receipt in receipts}), len(stub.engine.deliveries)) == (1, 1)


def test_the_store_refuses_other_terms_another_past_and_a_move_that_its_table_lacks(guarded):
    (driver := guarded()).run(*decide())
    [order] = driver.toolset.orders.find()
    changes = {
        "terms": order.changed(arguments={"qty": 9000}),
        "overwritten": order.changed(events=order.events[1:]),
        "from delivered to sending": order.moved("sending", order.created_at),
    }

    for problem, changed in changes.items():
        with pytest.raises(LedgerError, match=problem):
            check_change(order, changed)
