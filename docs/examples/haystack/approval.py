from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage
from shop import restock

from haystack_algenta import AlgentaToolset, Guardrails

toolset = AlgentaToolset(
    profile="execute",
    actions=[restock],
    guardrails=Guardrails(require_approval=True),
)
agent = Agent(chat_generator=OpenAIChatGenerator(), tools=toolset)
agent.run(messages=[ChatMessage.from_user("Order 200 boxes of tea.")])

# Later, in this process or another.
for order in toolset.orders.find(status="pending"):
    print(order.to_pending())
    if input("Approve? ") == "y":
        print(toolset.orders.approve(order.id, by="grace").status)
    else:
        print(toolset.orders.reject(order.id, by="grace", reason="Not now.").status)
