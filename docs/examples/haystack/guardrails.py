from haystack_algenta import AlgentaToolset, Guardrails

guardrails = Guardrails(
    webhooks_env={"orders": "ORDERS_WEBHOOK_URL", "returns": "RETURNS_WEBHOOK_URL"},
    metadata_schema={
        "properties": {"quantity": {"type": "integer", "maximum": 500}}
    },
    datasets=["sales"],
    max_executions=1,
    exclude_tools=["recommend", "plan_decision"],
)
with AlgentaToolset(profile="execute", guardrails=guardrails) as toolset:
    tools = {tool.name: tool for tool in toolset}

print("Tools:", *tools)
print("Arguments:", *tools["execute_decision"].parameters["properties"])
