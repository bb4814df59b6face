from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from algenta_stub import StubServer
from pydantic_ai_algenta import AlgentaToolset, Guardrails, execution_outcomes

# A scripted model. It logs a risky decision, and tries to force it through.
profit = {"name": "profit", "low": -900, "high": 1000}
forced = {"decision_id": "dec_0001", "override_safety": True}
script = [
    ToolCallPart("simulate", {"variables": [profit]}),
    ToolCallPart("log_decision", {"chosen_action": "buy", "run_id": "run_0001"}),
    ToolCallPart("execute_decision", forced),
    TextPart("That was denied."),
]
model = FunctionModel(lambda messages, info: ModelResponse([script.pop(0)]))

with StubServer() as stub:
    toolset = AlgentaToolset(
        base_url=stub.url,
        profile="execute",
        guardrails=Guardrails(webhook_url="https://hooks.example/orders"),
    )
    result = Agent(model, toolsets=[toolset]).run_sync("Restock the shop.")

[blocked] = execution_outcomes(result.all_messages())
print(f"{blocked.gate}: {blocked.message}")
