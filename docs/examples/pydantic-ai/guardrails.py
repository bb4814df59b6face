from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

from pydantic_ai_algenta import AlgentaToolset, Guardrails

guardrails = Guardrails(
    webhooks_env={"orders": "ORDERS_WEBHOOK_URL", "returns": "RETURNS_WEBHOOK_URL"},
    metadata_schema={
        "properties": {"quantity": {"type": "integer", "maximum": 500}}
    },
    datasets=["sales"],
    max_executions=1,
    exclude_tools=["recommend", "plan_decision"],
)
toolset = AlgentaToolset(profile="execute", guardrails=guardrails)

# See what a model is offered.
model = TestModel(call_tools=[])
Agent(model, toolsets=[toolset]).run_sync("Hello.")
tools = model.last_model_request_parameters.tool_defs
print("Tools:", *tools)
print("Arguments:", *tools["execute_decision"].parameters_json_schema["properties"])
