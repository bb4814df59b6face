"""`toolset.check()`, in each adapter."""

import asyncio
import inspect
import math
import sqlite3
from contextlib import closing

import pytest

from algenta_contract import Caller, Guardrails
from support.postgres import connected
from support.script import HOOK, KEY, simulate, text_result

pytest_plugins = ["support.ledger_fixtures"]


def check(driver, *caller):
    report = driver.toolset.check(*caller)
    return asyncio.run(report) if inspect.iscoroutine(report) else report


def words(report):
    return " ".join(str(report).split())


def not_ok(report):
    assert report.ok is bool(report) is ("failed" not in [finding.status for finding in report.findings])
    return {finding.name: finding.status for finding in report.findings if finding.status != "ok"}


def test_good_settings_pass_with_two_reads_and_no_secret(by_default, server, tmp_path):
    report = check(by_default(ledger_url=f"sqlite:///{tmp_path}/ledger.db"))

    assert not_ok(report) == {}
    names = [line.split()[0] for line in str(report).splitlines() if not line.startswith(" ")]
    assert names == ["address", "key", "policy", "profile", "webhook", "ledger"]
    assert [call.tool for call in server.stub.engine.calls] == ["list_decisions", "get_execution_policy"]
    assert report.findings[2].message == "Confidence must be at least 0.7. The worst 5% may lose 10,000."
    assert max(map(len, str(report).splitlines())) <= 80
    assert list(tmp_path.iterdir()) == []
    for secret in (KEY, "hooks.example"):
        assert secret not in f"{report} {report!r} {report.model_dump_json()}"


@pytest.mark.parametrize("key", ["de_test_wrong_0123456789", ""])
def test_a_wrong_or_missing_key_fails_alone(by_default, key):
    report = check(by_default(api_key=key))

    assert not_ok(report) == {"key": "failed", "policy": "skipped"}
    assert "Set ALGENTA_API_KEY" in words(report)


def test_a_callers_own_key_and_guardrails_are_checked(guarded):
    driver = guarded()
    named = check(driver, Caller(guardrails=Guardrails(webhooks={"orders": HOOK})))
    unset = check(driver, Caller(guardrails=Guardrails(webhook_url_env="ALGENTA_UNSET")))

    assert "set for orders" in str(named)
    assert not_ok(check(driver, Caller(api_key="another"))) == {"key": "failed", "policy": "skipped"}
    assert not_ok(unset) == {"settings": "failed"}
    assert "ALGENTA_UNSET" in str(unset)


def test_an_engine_that_is_gone_is_not_hidden_by_the_cached_list(guarded, stub):
    driver = guarded()
    driver.run(simulate())
    stub.faults.answer("tools/list", status=404, times=math.inf)

    assert not_ok(check(driver)) == {"address": "failed"} | dict.fromkeys(
        ["key", "policy", "profile"], "skipped"
    )


def test_a_tool_that_the_profile_misses_is_named(guarded, stub):
    del stub.listing.tools["recommend"]

    assert "failed   The server does not list recommend" in str(check(guarded()))
    assert not_ok(check(guarded(exclude_tools=["recommend"]))) == {}
    assert "Did you mean 'simulate'" in words(check(guarded(exclude_tools=["simulat"])))


def test_only_a_toolset_that_executes_needs_a_webhook(on_stub):
    assert not_ok(check(on_stub(guardrails=None))) == {"webhook": "failed"}
    assert not_ok(check(on_stub(guardrails=None, profile="govern"))) == {"webhook": "skipped"}
    assert not_ok(check(on_stub())) == {}


def test_a_ledger_that_cannot_work_says_why(guarded, tmp_path):
    (tmp_path / "text.db").write_text("This is no database. " * 10)
    with closing(sqlite3.connect(tmp_path / "newer.db")) as newer:
        newer.executescript("CREATE TABLE algenta_ledger_version AS SELECT 99 AS version")

    for file, cause in {"no/a.db": "folder", "text.db": "not a database", "newer.db": "version 99"}.items():
        report = check(guarded(ledger_url=f"sqlite:///{tmp_path}/{file}"))
        assert not_ok(report) == {"ledger": "failed"}
        assert cause in report.findings[-1].message


def test_a_policy_that_lifts_a_gate_is_spelt_out(guarded, stub):
    policy = {"min_confidence": 0, "risk_floor": None, "require_calibration": True, "allow_reexecution": True}
    stub.faults.answer_result("get_execution_policy", result=text_result(policy))

    assert check(guarded()).findings[2].message == (
        "Confidence must be at least 0. No risk floor. Calibration is required. Repeats are allowed."
    )


def test_a_policy_that_cannot_be_read_is_no_failure(guarded, stub):
    stub.faults.answer("get_execution_policy", status=403, times=math.inf)

    assert not_ok(check(guarded())) == {"policy": "skipped"}


def test_a_pause_is_mentioned(guarded):
    driver = guarded()
    driver.toolset.orders.pause("acme")

    assert "Orders are paused for acme." in words(check(driver))


def test_an_older_ledger_is_not_migrated(guarded, format_1_url):
    with connected(format_1_url) as old:
        before = list(old.iterdump())

        assert not_ok(check(guarded(ledger_url=format_1_url))) == {}
        assert list(old.iterdump()) == before
