import asyncio

from pydantic_ai import Agent, FunctionToolResultEvent
from shop import restock

from pydantic_ai_algenta import AlgentaToolset

agent = Agent(
    "openai-chat:gpt-5.2",
    toolsets=[AlgentaToolset(profile="execute", actions=[restock])],
)


async def main():
    async with agent.run_stream_events("Restock both shops.") as events:
        async for event in events:
            if isinstance(event, FunctionToolResultEvent):
                print(event.part.tool_name, event.part.outcome)


asyncio.run(main())
