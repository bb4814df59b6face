from haystack.components.agents import Agent
from haystack.components.generators.chat import MockChatGenerator
from haystack.dataclasses import ChatMessage, ToolCall

from haystack_algenta import (
    AlgentaToolset,
    ExecutionUnknown,
    extract_execution_outcome_from_tool_result,
)


def test_a_lost_reply_is_reported_and_delivered_once(algenta_stub):
    calls = [
        ToolCall("log_decision", {"chosen_action": "restock", "confidence": 0.9}),
        ToolCall(
            "execute_decision",
            {"decision_id": "dec_0001", "webhook_url": "https://hooks.example"},
        ),
    ]
    model = MockChatGenerator(
        [
            *(ChatMessage.from_assistant(tool_calls=[call]) for call in calls),
            "Done.",
        ]
    )
    agent = Agent(
        chat_generator=model,
        tools=AlgentaToolset(base_url=algenta_stub.url, profile="execute"),
    )
    algenta_stub.faults.lose_reply("execute_decision")

    messages = agent.run(messages=[ChatMessage.from_user("Restock.")])["messages"]

    assert isinstance(
        extract_execution_outcome_from_tool_result(messages[-2]), ExecutionUnknown
    )
    assert len(algenta_stub.engine.deliveries) == 1
