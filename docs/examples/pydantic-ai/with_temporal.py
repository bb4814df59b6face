import asyncio
import os
import uuid

from pydantic_ai import Agent
from pydantic_ai.durable_exec.temporal import (
    PydanticAIPlugin,
    PydanticAIWorkflow,
    TemporalDurability,
)
from pydantic_ai.models.openai import OpenAIResponsesModel
from temporalio import workflow
from temporalio.client import Client
from temporalio.worker import Worker

with workflow.unsafe.imports_passed_through():
    from shop import restock

    from pydantic_ai_algenta import AlgentaToolset, execution_outcomes

agent = Agent(
    OpenAIResponsesModel("gpt-6.1-sol"),
    name="planner",
    toolsets=[AlgentaToolset(profile="execute", actions=[restock])],
    capabilities=[TemporalDurability()],
)


@workflow.defn
class Restock(PydanticAIWorkflow):
    __pydantic_ai_agents__ = (agent,)

    @workflow.run
    async def run(self, task: str) -> list[str]:
        result = await agent.run(task)
        return [
            type(outcome).__name__
            for outcome in execution_outcomes(result.all_messages())
        ]


async def main():
    client = await Client.connect(
        os.environ["TEMPORAL_ADDRESS"], plugins=[PydanticAIPlugin()]
    )
    async with Worker(client, task_queue="shop", workflows=[Restock]):
        print(
            await client.execute_workflow(
                Restock.run, "Restock.", id=str(uuid.uuid4()), task_queue="shop"
            )
        )


if __name__ == "__main__":
    asyncio.run(main())
