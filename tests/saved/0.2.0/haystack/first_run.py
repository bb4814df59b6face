from haystack.components.agents import Agent
from haystack.components.generators.chat import MockChatGenerator
from haystack.dataclasses import ChatMessage, ToolCall

from algenta_stub import StubServer
from haystack_algenta import (
    AlgentaToolDenied,
    Guardrails,
    build_algenta_governance_hooks,
    create_algenta_tools,
)

# A scripted model: it logs a risky decision, and tries to push it through.
profit = {"name": "profit", "low": -900, "high": 1000}
calls = [
    ToolCall("simulate", {"variables": [profit]}),
    ToolCall("log_decision", {"chosen_action": "restock", "run_id": "run_0001"}),
    ToolCall(
        "execute_decision", {"decision_id": "dec_0001", "override_safety": True}
    ),
]
model = MockChatGenerator(
    [ChatMessage.from_assistant(tool_calls=[call]) for call in calls]
)
guardrails = Guardrails(
    webhook_url="https://hooks.example/orders", require_evidence=True
)

with StubServer() as stub:
    tools = create_algenta_tools(
        base_url=stub.url, profile="execute", guardrails=guardrails
    )
    agent = Agent(
        chat_generator=model, tools=tools, hooks=build_algenta_governance_hooks()
    )
    try:
        agent.run(messages=[ChatMessage.from_user("Restock the shop.")])
    except AlgentaToolDenied as denied:
        print(denied)
