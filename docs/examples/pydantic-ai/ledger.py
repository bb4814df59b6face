from pydantic_ai import Agent

from pydantic_ai_algenta import AlgentaToolset

toolset = AlgentaToolset(profile="execute", ledger_url="sqlite:///ledger.db")
Agent("openai:gpt-6.1-sol", toolsets=[toolset]).run_sync("Restock the shop.")

for entry in toolset.ledger.find(limit=3):
    print(entry.tool, entry.outcome, entry.run_id, entry.decision_id)
