from haystack.components.agents import Agent
from haystack.dataclasses import ChatMessage
from shop import restock

from algenta_stub import StubServer
from algenta_stub.scripted import call
from algenta_stub.scripted.haystack import scripted
from haystack_algenta import AlgentaToolset, Guardrails

model = scripted(call("restock", boxes=200), call("restock", boxes=1000))

with StubServer() as stub:
    toolset = AlgentaToolset(
        profile="execute",
        actions=[restock],
        base_url=stub.url,
        guardrails=Guardrails(webhook_url="https://hooks.example/orders"),
        ledger_url="memory",
    )
    agent = Agent(chat_generator=model, tools=toolset)
    agent.run(messages=[ChatMessage.from_user("Restock the tea.")])

for order in toolset.orders.find():
    print(order.describe(), order.denial.message if order.denial else order.status)
