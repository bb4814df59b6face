"""One of the processes that race for the same claims in a ledger's database."""

from algenta_contract import Caller, Guardrails
from algenta_contract.adapter import Gateway, Request, Settings
from support.script import HOOK, KEY, simulate

SIMULATIONS_EACH, LIMIT = 3, 3


def gateway_to(url, ledger_url, **guardrails):
    rules = Guardrails(webhook_url=HOOK, **guardrails)
    return Gateway(
        Settings(base_url=url, api_key=KEY, profile="execute", ledger_url=ledger_url, guardrails=rules)
    )


def race(number, url, ledger_url, own_decision, barrier):
    gateway = gateway_to(url, ledger_url, max_executions=LIMIT)
    gateway.tools()
    barrier.wait()  # To make the tables.
    for _ in range(SIMULATIONS_EACH):
        assert (outcome := gateway.call(Request("simulate", simulate().arguments))).word == "ok", outcome
    barrier.wait()  # For one request's executions.
    shared = gateway.acting_for(Caller(request_id="shared"))
    outcome = shared.call(Request("execute_decision", {"decision_id": own_decision}))
    assert outcome.word == "delivered" or "limit of" in outcome.text, outcome
    run_ids = [entry.run_id for entry in gateway.ledger.find() if entry.tool == "simulate"]
    barrier.wait()  # For each simulation.
    for run_id in run_ids:
        logged = gateway.call(Request("log_decision", {"chosen_action": str(number), "run_id": run_id}))
        if logged.word == "ok":
            outcome = gateway.call(Request("execute_decision", {"decision_id": logged.entry.decision_id}))
            assert outcome.word == "delivered", outcome
        else:
            assert "already backs" in logged.text, logged
