from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage
from shop import restock

from haystack_algenta import AlgentaToolset

toolset = AlgentaToolset(profile="execute", actions=[restock])
agent = Agent(chat_generator=OpenAIChatGenerator(), tools=toolset)
agent.run(messages=[ChatMessage.from_user("Order 200 boxes of tea.")])

for order in toolset.orders.find(limit=1):
    print(order.describe(), order.status)
