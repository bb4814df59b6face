from haystack.components.agents import Agent
from haystack.components.generators.chat import MockChatGenerator
from haystack.dataclasses import ChatMessage, ToolCall

from algenta_stub import StubServer
from haystack_algenta import (
    AlgentaToolDenied,
    AlgentaToolset,
    Guardrails,
    build_algenta_governance_hooks,
)

# A scripted model. It logs a risky decision, and tries to force it through.
profit = {"name": "profit", "low": -900, "high": 1000}
forced = {"decision_id": "dec_0001", "override_safety": True}
calls = [
    ToolCall("simulate", {"variables": [profit]}),
    ToolCall("log_decision", {"chosen_action": "restock", "run_id": "run_0001"}),
    ToolCall("execute_decision", forced),
]
script = [ChatMessage.from_assistant(tool_calls=[call]) for call in calls]

with StubServer() as stub:
    toolset = AlgentaToolset(
        base_url=stub.url,
        profile="execute",
        guardrails=Guardrails(webhook_url="https://hooks.example/orders"),
    )
    agent = Agent(
        chat_generator=MockChatGenerator(script),
        tools=toolset,
        hooks=build_algenta_governance_hooks(),
    )
    try:
        agent.run(messages=[ChatMessage.from_user("Restock the shop.")])
    except AlgentaToolDenied as denied:
        print(denied)
