from haystack.components.agents import Agent
from haystack.components.generators.chat import MockChatGenerator
from haystack.dataclasses import ChatMessage, ToolCall

from haystack_algenta import AlgentaToolset, Guardrails


def test_a_lost_reply_still_ends_as_one_delivery(algenta_stub):
    profit = {"name": "profit", "low": 100, "high": 900}
    calls = [
        ToolCall("simulate", {"variables": [profit]}),
        ToolCall("log_decision", {"chosen_action": "buy", "run_id": "run_0001"}),
        ToolCall("execute_decision", {"decision_id": "dec_0001"}),
    ]
    script = [ChatMessage.from_assistant(tool_calls=[call]) for call in calls]
    toolset = AlgentaToolset(
        base_url=algenta_stub.url,
        ledger_url="memory",
        profile="execute",
        guardrails=Guardrails(webhook_url="https://hooks.example/orders"),
    )
    agent = Agent(
        chat_generator=MockChatGenerator([*script, "Done."]), tools=toolset
    )
    algenta_stub.faults.lose_reply("execute_decision")

    agent.run(messages=[ChatMessage.from_user("Restock.")])

    [entry] = toolset.ledger.find(outcome="delivered")
    assert entry.receipt.read_back
    assert len(algenta_stub.engine.deliveries) == 1
