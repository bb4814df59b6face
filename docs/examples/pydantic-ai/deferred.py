from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ToolDenied
from shop import restock

from pydantic_ai_algenta import AlgentaToolset, Guardrails

toolset = AlgentaToolset(
    profile="execute",
    actions=[restock],
    guardrails=Guardrails(require_approval=True),
)
agent = Agent(
    "openai:gpt-6.1-sol",
    toolsets=[toolset],
    output_type=[str, DeferredToolRequests],
)

result = agent.run_sync("Order 200 boxes of tea.")
while isinstance(requests := result.output, DeferredToolRequests):
    answers = DeferredToolResults()
    for call in requests.approvals:
        pending = requests.metadata[call.tool_call_id]["algenta_pending"]
        approved = input(f"Spend {pending.amount:g}? ") == "y"
        answers.approvals[call.tool_call_id] = approved or ToolDenied("Not now.")
        answers.answered_by[call.tool_call_id] = "grace"
    result = agent.run_sync(
        message_history=result.all_messages(), deferred_tool_results=answers
    )

for order in toolset.orders.find():
    print(order.status, "by", order.approved_by or order.rejected_by)
