"""A ledger of format 1 migrates by itself, and what waited in it can be answered in each adapter.

Release 0.3.0 wrote `saved/ledger-1.sql` through both adapters. `saved/ledger-1.json` has what the application
kept of those runs, and what the engine was told to log.
"""

import json
import re
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from pydantic_ai import DeferredToolResults, ModelMessagesTypeAdapter

from algenta_contract import Caller, ConfigurationError, Guardrails, LedgerError
from algenta_contract.adapter import Settings
from algenta_contract.engine._senders import HttpSender
from algenta_contract.ledger import _migration
from haystack_algenta import extract_execution_outcome_from_tool_result
from support import haystack_driver, pydantic_driver, racer
from support.postgres import PASSWORD, connected, run_sql
from support.script import HOOK, KEY, decide

pytest_plugins = ["support.ledger_fixtures"]

DUMP = (Path(__file__).with_name("saved") / "ledger-1.sql").read_text(encoding="utf-8")
KEPT = json.loads((Path(__file__).with_name("saved") / "ledger-1.json").read_text(encoding="utf-8"))
ENTRIES = DUMP.count('INSERT INTO "algenta_ledger_entries"')
OLD_WRITE = "INSERT INTO algenta_ledger_entries (id, time, entry) VALUES ('late', 1, '{}')"

in_each_database = pytest.mark.parametrize("ledger_url", ["sqlite", "postgresql"], indirect=True)
in_sqlite = pytest.mark.parametrize("ledger_url", ["sqlite"], indirect=True)


@pytest.fixture
def old_url(ledger_url):
    with connected(ledger_url) as db:
        if ledger_url.startswith("sqlite"):
            db.executescript(f"PRAGMA journal_mode=WAL; {DUMP}")
        else:
            script = DUMP.removeprefix("BEGIN TRANSACTION;").replace("COMMIT;", "")
            db.execute(re.sub(r"(?<=[\t(])user\b", '"user"', script).replace("DOUBLE", "DOUBLE PRECISION"))
    return ledger_url


@pytest.fixture
def settings(old_url, stub, monkeypatch):
    """The stub has the saved decisions, and stands for the address that the saved entries were made for."""
    for decision in KEPT["decisions"]:
        stub.engine.handle("log_decision", decision, KEY)
    scope, build = (
        HttpSender(Settings(base_url=KEPT["base_url"], api_key=KEY).endpoint()).key_digest,
        HttpSender.__init__,
    )

    def build_as_saved(sender, *arguments, **options):
        build(sender, *arguments, **options)
        sender.key_digest = scope

    monkeypatch.setattr(HttpSender, "__init__", build_as_saved)
    monkeypatch.setenv("ALGENTA_WEBHOOK_URL", HOOK)
    return {"base_url": stub.url, "api_key": KEY, "profile": "execute", "ledger_url": old_url}


def stored_entries(url):
    return [
        json.loads(text) for [text] in run_sql(url, "SELECT entry FROM algenta_ledger_entries ORDER BY time")
    ]


def deliveries(stub):
    return [(one.decision_id, one.webhook_url, one.metadata) for one in stub.engine.deliveries]


def test_every_entry_is_still_found(settings, old_url):
    before = stored_entries(old_url)
    toolset = pydantic_driver.Driver(**settings).toolset
    after = [entry.to_dict() for entry in toolset.ledger.find()]

    assert len(after) == ENTRIES
    for old, new in zip(before, after, strict=True):
        shown = {name: v for name, v in old.get("pending", {}).items() if name != "seal"}
        assert shown.items() <= (new.pop("pending") or {}).items()
        kept = {name: value for name, value in old.items() if name in new and value is not None}
        assert kept.pop("receipt", {}).items() <= (new["receipt"] or {}).items()
        assert kept.items() <= new.items()
    assert [order.decision_id[-1] for order in toolset.orders.find(status="pending")] == [*"1257"]
    assert [order.rejected_by for order in toolset.orders.find(status="rejected")] == ["grace"] * 2


def test_a_pending_order_is_approved_by_its_id(settings, stub):
    orders = pydantic_driver.Driver(**settings).toolset.orders
    [order] = orders.find(request_id="r1")
    elsewhere = Caller(guardrails=Guardrails(webhook_url=f"{HOOK}/other"))
    with pytest.raises(ConfigurationError, match="not set here"):
        orders.approve(order.id, by="grace", caller=elsewhere)

    assert [orders.approve(order.id, by=name).approved_by for name in ("grace", "linus")] == ["grace"] * 2
    assert deliveries(stub) == [("dec_0001", HOOK, {"ticket": 7, "price": 2.0, "note": "Zoë"})]


@in_sqlite
@pytest.mark.parametrize(
    ("name", "delivery"),
    [("haystack", ("dec_0001", HOOK)), ("haystack_with_url", ("dec_0007", f"{HOOK}/own"))],
)
def test_haystack_approves_the_json_that_was_stored(settings, stub, name, delivery):
    message = haystack_driver.Driver(**settings).toolset.approve(KEPT[name], by="grace")

    assert extract_execution_outcome_from_tool_result(message).is_delivered()
    assert [one[:2] for one in deliveries(stub)] == [delivery]


@in_sqlite
@pytest.mark.parametrize("approved", [True, False])
def test_pydantic_ai_resumes_the_history_that_was_stored(settings, stub, approved):
    history = ModelMessagesTypeAdapter.validate_json(json.dumps(KEPT["pydantic_ai"]))
    call_id = history[-1].parts[0].tool_call_id
    answer = DeferredToolResults(approvals={call_id: approved}, answered_by={call_id: "grace"})
    driver = pydantic_driver.Driver(**settings, guardrails=Guardrails(require_approval=True))
    run = driver.run(history=history, prompt=None, deferred_tool_results=answer)

    assert run.signals == ["ok" if approved else "denied"]
    assert deliveries(stub) == [("dec_0002", HOOK, {})] * approved
    [order] = [order for order in driver.toolset.orders.find() if order.decision_id == "dec_0002"]
    assert (order.status, order.approved_by or order.rejected_by) == (
        "delivered" if approved else "rejected",
        "grace",
    )


@in_each_database
def test_a_limit_still_counts_once_the_key_has_its_organisation(settings, adapter, stub):
    driver = adapter(**settings, guardrails=Guardrails(max_executions=1))

    assert "limit of 1" in driver.run(*decide(), caller=Caller(request_id="r1")).last.text
    assert deliveries(stub) == []
    assert driver.run(*decide(), caller=Caller(request_id="r2")).last.signal == "ok"
    organization = stub.engine.handle("get_me", {}, KEY)["org"]["id"]
    assert {order.organization for order in driver.toolset.orders.find()} == {organization}


@in_each_database
def test_a_migration_that_fails_changes_nothing(settings, old_url, monkeypatch):
    before, ledger = stored_entries(old_url), pydantic_driver.Driver(**settings).toolset.ledger
    run_sql(old_url, "ALTER TABLE algenta_ledger_claims RENAME TO away")  # Its last statement fails.
    with pytest.raises(LedgerError, match="algenta_ledger_claims"):
        ledger.find()

    assert stored_entries(old_url) == before
    assert run_sql(old_url, "SELECT version FROM algenta_ledger_version") == [(1,)]
    run_sql(old_url, "ALTER TABLE away RENAME TO algenta_ledger_claims")
    monkeypatch.setattr(_migration, "_PAGE", 4)
    assert len(ledger.find()) == ENTRIES


@pytest.mark.slow
@in_each_database
def test_a_migration_that_outlasts_the_call_is_finished(settings, old_url, monkeypatch, caplog):
    monkeypatch.setattr("algenta_contract.ledger._databases.WAIT_SECONDS", 2)
    convert = _migration._as_order
    monkeypatch.setattr(_migration, "_as_order", lambda *values: time.sleep(0.6) or convert(*values))
    with pytest.raises(LedgerError, match="did not answer"):
        pydantic_driver.Driver(**settings, timeout=1).toolset.ledger.find()

    deadline = time.monotonic() + 60
    while run_sql(old_url, "SELECT version FROM algenta_ledger_version") != [(2,)]:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert caplog.text.count("is being migrated") == 1


@in_each_database
def test_what_an_old_worker_is_writing_is_kept_and_its_next_write_fails(settings, old_url):
    """Its order is under way, so nobody may retry that before the worker would have given up."""
    [sent] = [entry for entry in stored_entries(old_url) if entry["outcome"] == "delivered"]
    late = sent | {"id": "late", "outcome": "unknown", "receipt": None, "answer": None, "deadline": 1e10}
    orders = pydantic_driver.Driver(**settings).toolset.orders
    with ThreadPoolExecutor() as pool, connected(old_url) as worker:
        if old_url.startswith("sqlite"):
            worker.execute("BEGIN")
        worker.execute(OLD_WRITE.format(json.dumps(late)))
        found = pool.submit(orders.get, "late")
        with pytest.raises(TimeoutError):
            found.result(0.3)
        worker.commit()

        assert found.result().status == "sending"
    with pytest.raises((sqlite3.Error, psycopg.Error), match="algenta_ledger_entries"):
        run_sql(old_url, OLD_WRITE)


@pytest.mark.parametrize("ledger_url", ["postgresql"], indirect=True)
def test_the_check_migrates_nothing_and_fails_for_a_role_that_could_not(settings, old_url):
    role = schema = old_url.partition("schema=")[2]
    grants = f"GRANT ALL ON SCHEMA {schema} TO {role}; GRANT ALL ON ALL TABLES IN SCHEMA {schema} TO {role}"
    run_sql(old_url, f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'; {grants}")
    other = settings | {"ledger_url": old_url.replace("//ledger:", f"//{role}:")}

    assert haystack_driver.Driver(**settings).toolset.check().ok
    assert "must be owner" in str(haystack_driver.Driver(**other).toolset.check())
    assert len(stored_entries(old_url)) == ENTRIES


def test_workers_that_start_together_migrate_once(old_url, stub):
    with racer.racing(racer.race_to_read, stub.url, old_url, ENTRIES) as processes:
        pass

    assert [process.exitcode for process in processes] == [0] * 8
    assert run_sql(old_url, "SELECT version FROM algenta_ledger_version") == [(2,)]
