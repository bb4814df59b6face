from pydantic_ai import Agent
from shop import restock

from pydantic_ai_algenta import AlgentaToolset

toolset = AlgentaToolset(profile="execute", actions=[restock])
agent = Agent("openai:gpt-6.1-sol", toolsets=[toolset])


@agent.tool_plain
def handbook(query: str) -> str:
    """Search the handbook."""
    return "We order tea 200 boxes at a time."


agent.run_sync("Order the usual tea.")
print([order.describe() for order in toolset.orders.find(limit=1)])
