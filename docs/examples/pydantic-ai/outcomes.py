from pydantic_ai import Agent
from shop import restock

from pydantic_ai_algenta import (
    AlgentaToolset,
    ExecutionBlocked,
    ExecutionReceipt,
    ExecutionUnknown,
    execution_outcomes,
)

agent = Agent(
    "openai:gpt-6.1-sol",
    toolsets=[AlgentaToolset(profile="execute", actions=[restock])],
)
result = agent.run_sync("Restock both shops.")

for outcome in execution_outcomes(result.all_messages()):
    match outcome:
        case ExecutionReceipt():
            print("Receipt:", outcome.execution_status)
        case ExecutionBlocked():
            print("Denied by", outcome.gate)
        case ExecutionUnknown():
            print(outcome.order_id, "may have been delivered")
