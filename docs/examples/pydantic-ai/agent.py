from pydantic_ai import Agent
from shop import restock

from pydantic_ai_algenta import AlgentaToolset

toolset = AlgentaToolset(profile="execute", actions=[restock])
Agent("openai:gpt-6.1-sol", toolsets=[toolset]).run_sync("Order 200 boxes of tea.")

for order in toolset.orders.find(limit=1):
    print(order.describe(), order.status)
