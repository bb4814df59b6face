from pydantic_ai import Agent
from shop import restock

from algenta_stub import StubServer
from algenta_stub.scripted import call
from algenta_stub.scripted.pydantic_ai import scripted
from pydantic_ai_algenta import AlgentaToolset, Guardrails

model = scripted(call("restock", boxes=200), call("restock", boxes=1000))

with StubServer() as stub:
    toolset = AlgentaToolset(
        profile="execute",
        actions=[restock],
        base_url=stub.url,
        guardrails=Guardrails(webhook_url="https://hooks.example/orders"),
        ledger_url="memory",
    )
    Agent(model, toolsets=[toolset]).run_sync("Restock the tea.")

for order in toolset.orders.find():
    print(order.describe(), order.denial.message if order.denial else order.status)
