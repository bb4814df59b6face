"""A database that version 1 of the ledger wrote still opens whole, and its claims still hold."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from algenta_contract import Caller, Guardrails, Ledger
from algenta_contract.adapter import Gateway, Request, Run, Settings
from algenta_contract.engine._senders import HttpSender
from algenta_contract.types import _json

DUMP = Path(__file__).with_name("saved") / "ledger-1.sql"
KEY, HOOK = "de_test_saved_ledger", "https://hooks.example/orders"


def gateway_to(stub, ledger_url, **guardrails):
    """It speaks to the stub, but has the scope of the address that the saved entries were made for."""
    rules = Guardrails(webhook_url=HOOK, **guardrails)
    sender = HttpSender(Settings(base_url=stub.url, api_key=KEY).endpoint())
    sender.scope = HttpSender(Settings(base_url="http://127.0.0.1:8000/mcp", api_key=KEY).endpoint()).scope
    return Gateway(Settings(profile="execute", guardrails=rules, ledger_url=ledger_url), sender)


@pytest.fixture
def url(tmp_path):
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as database:
        database.executescript(DUMP.read_text(encoding="utf-8"))
    yield (url := f"sqlite:///{tmp_path}/ledger.db")
    Ledger(url).store.close()


def test_every_entry_loads_with_every_field(url, tmp_path, algenta_stub):
    ledger = gateway_to(algenta_stub, url).ledger
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as database:
        rows = database.execute("SELECT entry FROM algenta_ledger_entries ORDER BY time").fetchall()

    assert json.loads(json.dumps(_json.to_plain(ledger.find()))) == [json.loads(text) for [text] in rows]
    executions = [entry.outcome for entry in ledger.find() if entry.tool == "execute_decision"]
    assert executions == ["delivered", "failed", "blocked", "error", "unknown", "pending", "rejected"]
    assert [entry.run_id for entry in ledger.find(user="Zoë\0")] == ["run_0001"] * 3
    assert ledger.find(outcome="delivered")[0].receipt.is_delivered()


def test_its_claims_and_answers_still_count(url, algenta_stub):
    gateway = gateway_to(algenta_stub, url, max_executions=1)
    again = Request("execute_decision", {"decision_id": "dec_0001"}, run=Run("first"), step=3)
    spent = Request("log_decision", {"chosen_action": "restock", "run_id": "run_0001"})
    limited = gateway.acting_for(Caller(request_id="first"))

    assert gateway.call(again).execution.is_delivered()
    assert "already backs the decision dec_0001" in gateway.call(spent).text
    assert "limit of 1" in limited.call(Request("execute_decision", {"decision_id": "dec_0002"})).text
    assert algenta_stub.calls() == []


def test_its_pending_execution_can_still_be_approved(url, algenta_stub):
    gateway = gateway_to(algenta_stub, url, require_approval=True)
    [entry] = gateway.ledger.find(outcome="pending")
    while entry.decision_id not in algenta_stub.engine.decisions:
        algenta_stub.engine.handle("log_decision", {"chosen_action": "restock"}, KEY)

    assert (
        gateway.call(Request.approving(entry.pending, "Ada", Caller(metadata={"ticket": 7}))).word
        == "delivered"
    )
    assert [delivery.decision_id for delivery in algenta_stub.engine.deliveries] == [entry.decision_id]
