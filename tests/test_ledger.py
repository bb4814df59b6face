"""No order twice and no delivery lost, whatever the model or the framework does."""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from algenta_contract import ExecutionReceipt, ExecutionUnknown
from support.script import (
    HOOK,
    KEY,
    RISKY,
    SAFE,
    call,
    decide,
    execute,
    execute_id,
    hide_records,
    log,
    log_run,
    logged,
    order_of,
    simulate,
)


def words(driver, **wanted):
    return [(entry.tool, entry.outcome) for entry in driver.toolset.ledger.find(**wanted)]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_each_write_has_an_entry_with_its_evidence_and_no_secret(guarded, stub):
    driver = guarded()
    run = driver.run(*decide(), call("get_contract"), *decide(RISKY))

    simulation, decision, execution = driver.toolset.ledger.find(run_id="run_0001")
    assert simulation.inputs["variables"] == SAFE
    assert simulation.numbers == decision.numbers == execution.numbers
    assert simulation.numbers["risk_p5"] == run.results[0].json["p5_downside"]
    assert (decision.decision_id, decision.action, execution.destination) == (
        "dec_0001",
        "restock",
        "default",
    )
    assert execution.receipt == run.outcomes[0]
    assert simulation.time <= decision.time <= execution.time
    [denied] = driver.toolset.ledger.find(outcome="blocked")
    assert (denied.gate, denied.decision_id, run.outcomes[1].decision_id) == (
        "confidence",
        "dec_0002",
        "dec_0002",
    )
    everything = driver.toolset.ledger.find()
    assert len(json.loads(json.dumps([entry.to_dict() for entry in everything]))) == 6
    assert [secret for secret in (KEY, HOOK) if secret in repr(everything)] == []
    assert guarded(api_key="another").toolset.ledger.find() == []


def test_a_url_that_the_model_wrote_is_not_in_the_ledger_either(on_stub):
    driver = on_stub()

    assert driver.run(log(), execute()).outcomes[0].webhook_url == HOOK
    assert HOOK not in repr(driver.toolset.ledger.find())


def test_the_entry_is_made_before_the_send(guarded, stub):
    driver, seen = guarded(), []
    stub.faults.lose_reply(lambda r: r.tool == "simulate" and seen.extend(words(driver)))
    driver.run(simulate())

    assert (seen, words(driver)) == ([("simulate", "unknown")], [("simulate", "ok")])


@pytest.mark.parametrize(("webhook_status", "status"), [(200, "delivered"), (500, "failed")])
def test_lost_replies_are_read_back(by_default, server, webhook_status, status):
    stub, driver = server.stub, by_default()
    stub.engine.webhook_status = webhook_status
    stub.faults.lose_reply("log_decision")
    stub.faults.lose_reply("execute_decision")

    def among_others(results):
        for _ in range(3):
            logged(stub, run_id="run_other")
        return log_run()(results)

    run = driver.run(simulate(), among_others, execute())

    [receipt] = run.outcomes
    assert (receipt.decision_id, receipt.execution_status, receipt.response_code) == (
        "dec_0004",
        status,
        webhook_status,
    )
    assert receipt.read_back
    assert (len(stub.calls("log_decision")), len(stub.engine.deliveries)) == (4, 1)
    assert words(driver, decision_id="dec_0004") == [("log_decision", "ok"), ("execute_decision", status)]


def test_a_reply_that_would_come_too_late_is_read_back_in_time(guarded, stub):
    stub.faults.delay_reply("execute_decision", seconds=600)

    assert guarded(timeout=3).run(*decide()).outcomes[0].read_back


def test_a_lost_decision_is_found_beyond_the_first_page(guarded, stub):
    def buried(request):
        for _ in range(250 * (request.tool == "list_decisions" and request.arguments["page"] == 1)):
            logged(stub, chosen_action="other")

    stub.faults.lose_reply("log_decision")
    stub.faults.lose_reply(buried)

    assert guarded().run(simulate(), log_run()).last.json["decision_id"] == "dec_0001"


def test_an_earlier_execution_does_not_settle_a_later_one(guarded, stub):
    stub.engine.webhook_status = 500
    [failed] = guarded().run(*decide()).outcomes
    stub.faults.answer("execute_decision", status=502, times=2)

    assert guarded().toolset.orders.retry(failed.order_id, by="grace").status == "unknown"
    assert type(guarded(ledger_url="memory").run(execute_id("dec_0001")).outcomes[0]) is ExecutionUnknown


def test_after_an_unknown_the_run_executes_nothing_more_and_a_repeat_is_looked_up(guarded, stub):
    driver = guarded()
    stub.faults.lose_reply("execute_decision")
    hide_records(stub)
    run = driver.run(*decide(), *order_of("other words"), execute_id("dec_0001"), call("get_contract"))
    stub.faults.clear()

    assert run.signals == ["ok", "ok", "error", "ok", "ok", "error", "error", "ok"]
    assert "executes nothing more" in run.results[5].text
    assert driver.run(execute_id("dec_0001")).outcomes[0].read_back
    assert len(stub.calls("execute_decision")) == 1


def test_an_unknown_is_settled_later_and_null_proves_nothing(guarded, stub):
    driver = guarded()
    stub.faults.answer("execute_decision", status=502)
    stub.faults.lose_reply("execute_decision")
    hide_records(stub)
    for words in ("one", "two"):
        driver.run(*order_of(words))
    stub.faults.clear()

    assert [(entry.decision_id, entry.outcome) for entry in driver.settle()] == [
        ("dec_0001", "unknown"),
        ("dec_0002", "delivered"),
    ]
    assert driver.toolset.ledger.find(outcome="delivered")[0].receipt.read_back


def test_regenerating_from_a_history_orders_nothing_again(guarded, adapter, stub):
    history = adapter.stored(guarded().run(simulate()).messages)
    guarded().run(log(run_id="run_0001"), execute(), history=history)
    again = guarded().run(log(run_id="run_0001"), execute_id("dec_0001"), history=history)

    assert "already backs the decision dec_0001" in again.results[0].text
    assert (len(stub.calls("log_decision")), len(stub.engine.deliveries)) == (1, 1)


def test_identical_executions_in_one_step_are_one_send(guarded, stub):
    run = guarded(max_executions=1).run(simulate(), log_run(), [execute_id("dec_0001")] * 3)

    assert [type(outcome) for outcome in run.outcomes] == [ExecutionReceipt] * 3
    assert len(stub.calls("execute_decision")) == 1


def test_identical_executions_of_several_runs_in_flight_are_one_send(guarded, stub):
    driver, decision = guarded(), logged(stub)
    held = stub.faults.delay_reply("execute_decision", seconds=600)
    with ThreadPoolExecutor(4) as pool:
        runs = [pool.submit(driver.run, execute_id(decision))]
        assert held.reached.wait(60)
        runs += [pool.submit(driver.run, execute_id(decision)) for _ in range(3)]
        # Each run reads the decision once. A fifth reading is by one that has waited for the first send.
        eventually(lambda: len(stub.calls("get_decision")) >= 5)
        held.release.set()

    assert len({run.result().outcomes[0].executed_at for run in runs}) == 1
    assert len(stub.calls("execute_decision")) == 1


def test_racing_runs_spend_a_simulation_once(guarded, stub):
    driver = guarded()
    driver.run(simulate())
    with ThreadPoolExecutor(8) as pool:
        signals = list(pool.map(lambda _: driver.run(log(run_id="run_0001")).last.signal, range(8)))

    assert (signals.count("ok"), len(stub.calls("log_decision"))) == (1, 1)


def test_a_cancelled_execution_is_carried_to_its_end_and_recorded(guarded, stub, caplog):
    caplog.set_level("INFO", "algenta.audit")
    driver, held = guarded(), stub.faults.delay_reply("execute_decision", seconds=600)

    async def cancel():
        task = asyncio.create_task(driver.run_async(*decide()))
        assert await asyncio.to_thread(held.reached.wait, 60)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(cancel())
    assert words(driver, outcome="unknown") == [("execute_decision", "unknown")]
    held.release.set()
    eventually(lambda: [record for record in caplog.records if getattr(record, "outcome", "") == "delivered"])

    [entry] = driver.toolset.ledger.find(outcome="delivered")
    assert (entry.decision_id, entry.receipt.read_back) == ("dec_0001", False)


def test_a_call_that_is_cancelled_before_its_order_leaves_none_to_approve(guarded, caplog):
    caplog.set_level("INFO", "algenta.audit")
    asked, cancelled = threading.Event(), threading.Event()
    driver = guarded(require_approval=lambda order: asked.set() or cancelled.wait(60))

    async def cancel():
        task = asyncio.create_task(driver.run_async(*decide()))
        assert await asyncio.to_thread(asked.wait, 60)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(cancel())
    driver.run(call("get_contract"))  # The I/O thread hears of the cancellation before it serves this.
    cancelled.set()
    eventually(lambda: any(getattr(record, "tool", "") == "execute_decision" for record in caplog.records))

    assert driver.toolset.orders.find() == []


def test_a_test_can_keep_its_ledger_out_of_the_environments_database(guarded, monkeypatch, tmp_path):
    monkeypatch.setenv("ALGENTA_LEDGER_URL", f"sqlite:///{tmp_path}/real.db")
    driver = guarded(ledger_url="memory")
    driver.run(simulate())

    assert (words(driver), list(tmp_path.iterdir())) == ([("simulate", "ok")], [])
