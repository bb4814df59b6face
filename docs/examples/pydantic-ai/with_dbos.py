import asyncio

from dbos import DBOS
from pydantic_ai import Agent
from pydantic_ai.durable_exec.dbos import DBOSDurability
from shop import restock

from pydantic_ai_algenta import AlgentaToolset, execution_outcomes

DBOS(
    config={
        "name": "shop",
        "system_database_url": "sqlite:///shop.sqlite",
        "log_level": "ERROR",
    }
)
agent = Agent(
    "openai:gpt-6.1-sol",
    name="planner",
    toolsets=[AlgentaToolset(profile="execute", actions=[restock])],
    capabilities=[DBOSDurability()],
)


@DBOS.workflow()
async def buy(task: str) -> list[str]:
    result = await agent.run(task)
    return [
        type(outcome).__name__
        for outcome in execution_outcomes(result.all_messages())
    ]


DBOS.launch()
print(asyncio.run(buy("Restock both shops.")))
