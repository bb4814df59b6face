import asyncio

from pydantic_ai import Agent

from pydantic_ai_algenta import (
    AlgentaToolset,
    ExecutionUnknown,
    execution_outcomes,
    operator_client,
)

agent = Agent("openai:gpt-6.1-sol", toolsets=[AlgentaToolset(profile="execute")])


async def main():
    result = await agent.run("Execute dec_0001.")
    for outcome in execution_outcomes(result.all_messages()):
        if isinstance(outcome, ExecutionUnknown):
            async with operator_client() as client:
                decision = await client.get_decision(outcome.decision_id)
            print(outcome.decision_id, "was", decision.execution_status)


asyncio.run(main())
