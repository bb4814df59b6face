import asyncio

from pydantic_ai_algenta import AlgentaToolset

toolset = AlgentaToolset()

for entry in asyncio.run(toolset.settle()):
    print(entry.id, "is now", entry.outcome)
