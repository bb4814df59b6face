import asyncio

from prefect import flow
from pydantic_ai import Agent
from pydantic_ai.durable_exec.prefect import PrefectDurability
from shop import restock

from pydantic_ai_algenta import AlgentaToolset, execution_outcomes

agent = Agent(
    "openai:gpt-6.1-sol",
    name="planner",
    toolsets=[AlgentaToolset(profile="execute", actions=[restock])],
    capabilities=[PrefectDurability()],
)


@flow(retries=1)
async def buy(task: str) -> list[str]:
    result = await agent.run(task)
    return [
        type(outcome).__name__
        for outcome in execution_outcomes(result.all_messages())
    ]


print(asyncio.run(buy("Restock both shops.")))
