from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ToolDenied

from pydantic_ai_algenta import AlgentaToolset, Guardrails

toolset = AlgentaToolset(
    profile="execute", guardrails=Guardrails(require_approval=True)
)
agent = Agent(
    "openai:gpt-6.1-sol",
    toolsets=[toolset],
    output_type=[str, DeferredToolRequests],
)

result = agent.run_sync("Restock the shop.")
while isinstance(requests := result.output, DeferredToolRequests):
    answers = DeferredToolResults(metadata=requests.metadata)
    for call in requests.approvals:
        print(requests.metadata[call.tool_call_id]["algenta_pending"])
        approved = input("Approve? ") == "y"
        answers.approvals[call.tool_call_id] = approved or ToolDenied("Not now.")
        answers.answered_by[call.tool_call_id] = "grace"
    result = agent.run_sync(
        message_history=result.all_messages(), deferred_tool_results=answers
    )

for entry in toolset.ledger.find(outcome="delivered"):
    print(entry.decision_id, "was approved by", entry.approved_by)
