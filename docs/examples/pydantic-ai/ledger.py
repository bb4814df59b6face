from shop import restock

from pydantic_ai_algenta import AlgentaToolset, Caller

toolset = AlgentaToolset(profile="execute", actions=[restock])
toolset.orders.place(restock, {"boxes": 200}, caller=Caller(user="ada"))

for order in toolset.orders.find(user="ada"):
    print(order.describe(), [event.status for event in order.events])
for entry in toolset.ledger.find(user="ada"):
    print(entry.tool, entry.outcome)
