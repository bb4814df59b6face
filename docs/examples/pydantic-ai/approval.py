from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults

from pydantic_ai_algenta import AlgentaToolset, execution_outcomes

toolset = AlgentaToolset(profile="execute").approval_required(
    lambda ctx, tool, arguments: tool.name == "execute_decision"
)
agent = Agent(
    "openai:gpt-6.1-sol",
    toolsets=[toolset],
    output_type=[str, DeferredToolRequests],
)

paused = agent.run_sync("Restock the shop.")
answers = DeferredToolResults()
for call in paused.output.approvals:
    print("Approving", call.args_as_dict()["decision_id"])
    answers.approvals[call.tool_call_id] = True

result = agent.run_sync(
    message_history=paused.all_messages(), deferred_tool_results=answers
)
print(execution_outcomes(result.all_messages())[0].execution_status)
