from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from pydantic_ai_algenta import AlgentaToolset, Guardrails, execution_outcomes


def test_a_lost_reply_still_ends_as_one_delivery(algenta_stub):
    profit = {"name": "profit", "low": 100, "high": 900}
    script = [
        ToolCallPart("simulate", {"variables": [profit]}),
        ToolCallPart(
            "log_decision", {"chosen_action": "buy", "run_id": "run_0001"}
        ),
        ToolCallPart("execute_decision", {"decision_id": "dec_0001"}),
        TextPart("Done."),
    ]
    model = FunctionModel(lambda messages, info: ModelResponse([script.pop(0)]))
    toolset = AlgentaToolset(
        base_url=algenta_stub.url,
        ledger_url="memory",
        profile="execute",
        guardrails=Guardrails(webhook_url="https://hooks.example/orders"),
    )
    algenta_stub.faults.lose_reply("execute_decision")

    result = Agent(model, toolsets=[toolset]).run_sync("Restock.")

    [receipt] = execution_outcomes(result.all_messages())
    assert receipt.is_delivered()
    assert receipt.read_back
    assert len(algenta_stub.engine.deliveries) == 1
