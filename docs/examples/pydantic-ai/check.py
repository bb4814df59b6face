import asyncio

from pydantic_ai_algenta import AlgentaToolset

print(asyncio.run(AlgentaToolset(profile="execute").check()))
