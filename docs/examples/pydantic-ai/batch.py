from shop import restock

from pydantic_ai_algenta import AlgentaToolset, Caller

toolset = AlgentaToolset(profile="execute", actions=[restock])
tonight = Caller(request_id="nightly-2027-01-15")

for boxes in (200, 1000, 300, 200):
    order = toolset.orders.place(restock, {"boxes": boxes}, caller=tonight)
    print(order.describe(), order.status, "duplicate:", order.duplicate)
