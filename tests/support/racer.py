"""The processes that race on one ledger, and the gateway that each uses."""

import contextlib
import multiprocessing
from dataclasses import replace
from datetime import timedelta

from algenta_contract import Budget, Caller, Guardrails, Ledger, OrderRefused, Orders, Scenario, action
from algenta_contract.adapter import Gateway, Request, Settings
from support.script import HOOK, KEY, simulate

RACERS, SIMULATIONS_EACH, LIMIT = 8, 2, 3
BUDGET = Budget(1050, per=timedelta(days=1))


@action
def restock(sku: str, quantity: int = 100) -> Scenario:
    """Order more of a product."""
    return Scenario("12 * sold - cost", {"sold": (quantity / 2, quantity), "cost": quantity}, amount=quantity)


def gateway_to(url, ledger_url, *, actions=(), timeout=60, **guardrails):
    rules = Guardrails(webhook_url=HOOK, **guardrails)
    own = {"ledger_url": ledger_url, "actions": actions, "read_timeout": timeout, "guardrails": rules}
    return Gateway(Settings(base_url=url, api_key=KEY, profile="execute", **own))


def orders_at(url, ledger_url, **settings):
    return Orders(gateway_to(url, ledger_url, actions=[restock], **settings).acting_for)


@contextlib.contextmanager
def racing(target, *arguments):
    """Gives the processes, each of which runs `target(number, barrier, *arguments)`, and waits for them."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["pytest", "algenta_contract.adapter", "algenta_stub.scripted", "psycopg", "httpcore2"]
    )
    barrier = context.Barrier(RACERS, timeout=120)
    processes = [context.Process(target=target, args=(n, barrier, *arguments)) for n in range(RACERS)]
    for process in processes:
        process.start()
    try:
        yield processes
        for process in processes:
            process.join(120)
    finally:
        for process in processes:
            process.kill()
            process.join()


def race_for_orders(number, barrier, url, ledger_url):
    """Each tenant is one race."""
    orders = orders_at(url, ledger_url, budget=BUDGET)
    barrier.wait()  # To make the tables, and then for one order that all ask for.
    assert orders.place("restock", {"sku": "same"}, caller=Caller(tenant="twins")).status == "delivered"
    barrier.wait()
    for line in range(3):
        try:
            orders.place("restock", {"sku": f"{number}-{line}"}, caller=Caller(tenant="budget"))
        except OrderRefused as refusal:
            assert "over the budget" in str(refusal)  # noqa: PT017
    barrier.wait()
    asking = Caller(tenant="answers", guardrails=Guardrails(require_approval=True))
    pending = [orders.place("restock", {"sku": f"asked-{n}"}, caller=asking) for n in range(3)]
    for order in pending:
        barrier.wait()
        (orders.approve if number % 4 else orders.reject)(order.id, by=str(number))


def race_for_evidence(number, barrier, url, ledger_url, decisions):
    gateway = gateway_to(url, ledger_url, max_executions=LIMIT)
    gateway.tools()
    barrier.wait()  # To make the tables.
    for n in range(SIMULATIONS_EACH):
        revenue = {"name": "revenue", "low": 900, "high": 1000 + 10 * number + n}
        assert (outcome := gateway.call(Request("simulate", simulate([revenue]).arguments))).status == "ok"
    barrier.wait()  # For one request's executions.
    # A model's order would be refused for another reason, while one of the same request is under way.
    shared = Gateway(replace(gateway.settings, for_model=False)).acting_for(Caller(request_id="shared"))
    outcome = shared.call(Request("execute_decision", {"decision_id": decisions[number]}))
    assert outcome.status == "delivered" or "limit of" in outcome.text, outcome
    run_ids = [entry.run_id for entry in Ledger(gateway).find() if entry.tool == "simulate"]
    barrier.wait()  # For each simulation.
    for run_id in run_ids:
        logged = gateway.call(Request("log_decision", {"chosen_action": str(number), "run_id": run_id}))
        if logged.status == "ok":
            outcome = gateway.call(Request("execute_decision", {"decision_id": logged.entry.decision_id}))
            assert outcome.status == "delivered", outcome
        else:
            assert "already backs" in logged.text, logged


def race_to_read(number, barrier, url, ledger_url, entries):
    gateway = Gateway(Settings(base_url=url, api_key=KEY, ledger_url=ledger_url), sees_all=True)
    barrier.wait()
    assert len(Ledger(gateway).find()) == entries
