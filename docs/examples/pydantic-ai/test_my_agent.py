from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from pydantic_ai_algenta import AlgentaToolset, ExecutionUnknown, execution_outcomes


def test_a_lost_reply_is_reported_and_delivered_once(algenta_stub):
    script = [
        ToolCallPart(
            "log_decision", {"chosen_action": "restock", "confidence": 0.9}
        ),
        ToolCallPart(
            "execute_decision",
            {"decision_id": "dec_0001", "webhook_url": "https://hooks.example"},
        ),
        TextPart("Done."),
    ]
    model = FunctionModel(lambda messages, info: ModelResponse([script.pop(0)]))
    agent = Agent(
        model,
        toolsets=[AlgentaToolset(base_url=algenta_stub.url, profile="execute")],
    )
    algenta_stub.faults.lose_reply("execute_decision")

    [outcome] = execution_outcomes(agent.run_sync("Restock.").all_messages())

    assert isinstance(outcome, ExecutionUnknown)
    assert len(algenta_stub.engine.deliveries) == 1
