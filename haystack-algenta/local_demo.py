"""A governed decision from start to end, with the stub as the engine and a script as the model."""

import json
import os

os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"

from haystack.components.agents import Agent
from haystack.components.generators.chat import MockChatGenerator
from haystack.dataclasses import ChatMessage, ToolCall

from algenta_stub import StubServer
from haystack_algenta import (
    AlgentaToolDenied,
    Guardrails,
    build_algenta_governance_hooks,
    create_algenta_tools,
    extract_execution_outcome_from_tool_result,
)

RANGES = [{"name": "revenue", "low": 600, "high": 1500}, {"name": "cost", "low": 400, "high": 800}]
guardrails = Guardrails(webhook_url="https://hooks.example/orders", require_evidence=True)
history = []


def model_calls(tool, **arguments):
    """Run an Agent whose model makes this one call, and return the tool's message."""
    model = MockChatGenerator([ChatMessage.from_assistant(tool_calls=[ToolCall(tool, arguments)]), "Done."])
    agent = Agent(chat_generator=model, tools=tools, hooks=build_algenta_governance_hooks())
    history[:] = agent.run(messages=[*history, ChatMessage.from_user("Go on.")])["messages"]
    return history[-2]


with (
    StubServer() as stub,
    create_algenta_tools(base_url=stub.url, profile="execute", guardrails=guardrails) as tools,
):
    print("Tools offered:", ", ".join(tool.name for tool in tools))

    run = json.loads(model_calls("simulate", variables=RANGES).tool_call_result.result)
    print(f"Simulation: expected value {run['expected_value']}, confidence {run['confidence']}")

    logged = model_calls("log_decision", chosen_action="restock", run_id=run["run_id"])
    decision_id = json.loads(logged.tool_call_result.result)["decision_id"]
    receipt = extract_execution_outcome_from_tool_result(
        model_calls("execute_decision", decision_id=decision_id)
    )
    print(f"Receipt: {receipt.decision_id} {receipt.execution_status}, HTTP {receipt.response_code}")

    try:
        model_calls("execute_decision", decision_id=decision_id, force=True)
    except AlgentaToolDenied as denied:
        print(f"Again, with force=True: denied by the {denied.gate} gate. {denied.blocked.message}")
