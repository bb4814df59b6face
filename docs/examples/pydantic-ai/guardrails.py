from datetime import timedelta

from shop import restock

from pydantic_ai_algenta import AlgentaToolset, Budget, Guardrails, OrderRefused

guardrails = Guardrails(
    budget=Budget(2000, per=timedelta(days=1)),
    require_approval=lambda order: order.amount is None or order.amount > 500,
)
toolset = AlgentaToolset(
    profile="execute", actions=[restock], guardrails=guardrails
)

for boxes in (100, 200, 300):
    try:
        print(toolset.orders.place(restock, {"boxes": boxes}).status)
    except OrderRefused as refusal:
        print(refusal)
