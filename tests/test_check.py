"""`toolset.check()`, in each adapter."""

import asyncio
import inspect
import math
import sqlite3
from contextlib import closing

import pytest

from algenta_contract import Caller, Guardrails
from support.script import HOOK, KEY, simulate


def check(driver, *caller):
    report = driver.toolset.check(*caller)
    return asyncio.run(report) if inspect.iscoroutine(report) else report


def not_ok(report):
    assert report.ok is bool(report) is ("failed" not in [finding.status for finding in report.findings])
    return {finding.name: finding.status for finding in report.findings if finding.status != "ok"}


def test_good_settings_pass_with_one_read_and_no_secret(by_default, server, tmp_path):
    report = check(by_default(ledger_url=f"sqlite:///{tmp_path}/ledger.db"))

    assert not_ok(report) == {}
    names = [line.split()[0] for line in str(report).splitlines()]
    assert names == ["address", "key", "profile", "webhook", "ledger"]
    assert [call.tool for call in server.stub.engine.calls] == ["list_decisions"]
    assert list(tmp_path.iterdir()) == []
    for secret in (KEY, "hooks.example"):
        assert secret not in f"{report} {report!r} {report.model_dump_json()}"


@pytest.mark.parametrize("key", ["de_test_wrong_0123456789", ""])
def test_a_wrong_or_missing_key_fails_alone(by_default, key):
    report = check(by_default(api_key=key))

    assert not_ok(report) == {"key": "failed"}
    assert "Set ALGENTA_API_KEY" in str(report)


def test_a_callers_own_key_and_guardrails_are_checked(guarded):
    driver = guarded()
    named = check(driver, Caller(guardrails=Guardrails(webhooks={"orders": HOOK})))
    unset = check(driver, Caller(guardrails=Guardrails(webhook_url_env="ALGENTA_UNSET")))

    assert "set for orders" in str(named)
    assert not_ok(check(driver, Caller(api_key="another"))) == {"key": "failed"}
    assert not_ok(unset) == {"settings": "failed"}
    assert "ALGENTA_UNSET" in str(unset)


def test_an_engine_that_is_gone_is_not_hidden_by_the_cached_list(guarded, stub):
    driver = guarded()
    driver.run(simulate())
    stub.faults.answer("tools/list", status=404, times=math.inf)

    assert not_ok(check(driver)) == {"address": "failed", "key": "skipped", "profile": "skipped"}


def test_a_tool_that_the_profile_misses_is_named(guarded, stub):
    del stub.listing.tools["recommend"]

    assert "failed   The server does not list recommend" in str(check(guarded()))
    assert not_ok(check(guarded(exclude_tools=["recommend"]))) == {}
    assert "Did you mean 'simulate'" in str(check(guarded(exclude_tools=["simulat"])))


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
