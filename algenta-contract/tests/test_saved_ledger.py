"""A database of each format that was released still opens whole, and what it holds still counts."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from algenta_contract import Caller, Guardrails, Ledger, Orders
from algenta_contract.adapter import Gateway, Request, Run, Settings
from algenta_contract.engine._senders import HttpSender

SAVED = Path(__file__).with_name("saved")
KEY, HOOK = "de_test_saved_ledger", "https://hooks.example/orders"


def gateway_to(stub, ledger_url, **guardrails):
    """It speaks to the stub, but has the scope of the address that the saved entries were made for."""
    rules = Guardrails(webhook_url=HOOK, **guardrails)
    sender = HttpSender(Settings(base_url=stub.url, api_key=KEY).endpoint())
    sender.scope = HttpSender(Settings(base_url="http://127.0.0.1:8000/mcp", api_key=KEY).endpoint()).scope
    return Gateway(Settings(profile="execute", guardrails=rules, ledger_url=ledger_url), sender)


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
