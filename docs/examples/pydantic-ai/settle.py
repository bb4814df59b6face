import asyncio

from pydantic_ai_algenta import AlgentaToolset

toolset = AlgentaToolset(ledger_url="sqlite:///ledger.db")

for entry in asyncio.run(toolset.settle()):
    print(entry.decision_id, "is now", entry.outcome)
