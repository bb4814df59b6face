from pydantic_ai import Agent

from pydantic_ai_algenta import (
    AlgentaToolset,
    ExecutionBlocked,
    ExecutionReceipt,
    ExecutionUnknown,
    execution_outcomes,
)

agent = Agent("openai:gpt-6.1-sol", toolsets=[AlgentaToolset(profile="execute")])
result = agent.run_sync("Restock both shops.")

for outcome in execution_outcomes(result.all_messages()):
    match outcome:
        case ExecutionReceipt():
            print(outcome.decision_id, outcome.execution_status)
        case ExecutionBlocked():
            print(outcome.decision_id, "denied by", outcome.gate)
        case ExecutionUnknown():
            print(outcome.decision_id, "may have been delivered")
