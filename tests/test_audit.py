"""Each call leaves one record on `algenta.audit`."""

import logging

import pytest

from support.script import HOOK, KEY, call, execute, execute_id, hide_records, log, simulate


@pytest.fixture
def audit(caplog):
    caplog.set_level(logging.INFO, "algenta.audit")
    return lambda: [record for record in caplog.records if record.name == "algenta.audit"]


def test_each_outcome_leaves_one_record_without_arguments_or_results(on_stub, stub, audit):
    def failing_webhook(results):
        stub.engine.webhook_status = 400
        return execute()(results)

    def losing_the_reply(results):
        stub.faults.lose_reply()
        hide_records(stub)
        return execute()(results)

    def log_in(words):
        return call("log_decision", chosen_action=words)

    stub.faults.lose_reply("get_contract")
    on_stub().run(
        call("get_contract"),
        log(),
        execute(),
        execute(force=True, override_safety=True),
        log_in("two"),
        failing_webhook,
        execute_id("../x"),
        execute_id("dec_missing"),
        log_in("three"),
        losing_the_reply,
    )

    assert [(r.tool, r.outcome, r.gate, r.decision_id, r.scrubbed) for r in audit()] == [
        ("get_contract", "ok", None, None, ()),
        ("log_decision", "ok", None, "dec_0001", ()),
        ("execute_decision", "delivered", None, "dec_0001", ()),
        ("execute_decision", "blocked", "idempotency", "dec_0001", ("force", "override_safety")),
        ("log_decision", "ok", None, "dec_0002", ()),
        ("execute_decision", "failed", None, "dec_0002", ()),
        ("execute_decision", "refused", None, "../x", ()),
        ("execute_decision", "error", None, "dec_missing", ()),
        ("log_decision", "ok", None, "dec_0003", ()),
        ("execute_decision", "unknown", None, "dec_0003", ()),
    ]
    assert {(r.levelno, r.profile, r.duration_ms > 0) for r in audit()} == {(logging.INFO, "execute", True)}
    everything = str([vars(record) for record in audit()])
    assert [text for text in (KEY, HOOK, "restock") if text in everything] == []


def test_a_refused_key_is_on_record(on_stub, adapter, audit):
    with pytest.raises(adapter.key_error):
        on_stub(api_key="wrong").run(simulate())

    assert [record.outcome for record in audit()] == ["error"]


def test_the_models_text_cannot_forge_a_line_or_a_field(on_stub, audit):
    on_stub().run(execute_id("x\r\n\u2028\x1b[2J tool=execute_decision outcome=delivered %s" + "x" * 10_000))

    [record] = audit()
    assert record.getMessage().isprintable()
    assert record.decision_id.isprintable()
    assert record.getMessage().count("outcome=") == 1
    assert len(record.getMessage()) < 400
