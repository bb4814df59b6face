from pydantic_ai import Agent, DeferredToolRequests
from shop import restock

from pydantic_ai_algenta import AlgentaToolset, Guardrails

toolset = AlgentaToolset(
    profile="execute",
    actions=[restock],
    guardrails=Guardrails(require_approval=True),
)
agent = Agent(
    "openai:gpt-6.1-sol",
    toolsets=[toolset],
    output_type=[str, DeferredToolRequests],
)
agent.run_sync("Order 200 boxes of tea.")

# Later, in this process or another.
for order in toolset.orders.find(status="pending"):
    print(order.to_pending())
    if input("Approve? ") == "y":
        print(toolset.orders.approve(order.id, by="grace").status)
    else:
        print(toolset.orders.reject(order.id, by="grace", reason="Not now.").status)
