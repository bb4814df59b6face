from pydantic_ai import Agent

from pydantic_ai_algenta import AlgentaToolset

toolset = AlgentaToolset(profile="execute")
agent = Agent("openai:gpt-6.1-sol", toolsets=[toolset])
agent.run_sync("Revenue is 900 to 1500 and cost 400 to 800. Restock if it pays.")

for entry in toolset.ledger.find(limit=3):
    print(entry.tool, entry.outcome)
