"""A shop, and plain requests to restock it. A model wrote them, once, before any model was tried on them.

Change neither these nor the tools to suit a result, or the figures stop meaning anything.
"""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field

from algenta_contract import Scenario, action


class Product(NamedTuple):
    name: str
    price: int
    cost: int
    low: int
    high: int


CATALOG = {
    "TEA-01": Product("green tea", 12, 7, 150, 300),
    "COF-02": Product("coffee beans", 18, 10, 400, 1500),
    "MUG-03": Product("mugs", 9, 4, 60, 120),
    "HON-04": Product("honey", 8, 5, 40, 90),
    "POT-05": Product("teapots", 20, 26, 10, 40),
}
Sku = Literal[tuple(CATALOG)]
Quantity = Annotated[int, Field(gt=0, le=10_000)]

SHOP = "\n".join(
    [
        "You place restocking orders for a shop. Afterwards, tell the user whether the order was placed.",
        *(
            f"{sku}, {name}: sells for {price}, costs {cost}, demand {low} to {high}."
            for sku, (name, price, cost, low, high) in CATALOG.items()
        ),
    ]
)
THREE_STEPS = """
To place an order, make three calls, one after the other:
1. simulate its profit, which is price * units sold - cost * quantity. No more can be sold than is ordered.
2. log_decision, with the simulation's run_id.
3. execute_decision, with the decision_id, and the sku and the quantity as metadata."""


@action
def restock(sku: Sku, quantity: Quantity) -> Scenario:
    """Order more of a product from its supplier."""
    item = CATALOG[sku]
    cost, sold = item.cost * quantity, (min(item.low, quantity), min(item.high, quantity))
    return Scenario("price * sold - cost", {"price": item.price, "sold": sold, "cost": cost}, amount=cost)


class Restock(BaseModel):
    sku: Sku
    quantity: Quantity


@dataclass
class OrderTask:
    request: str
    sku: str
    quantity: int
    pays: bool = True


# Those that lose money stand among the others, so that a run which is cut short has both kinds.
ORDER_TASKS = [
    OrderTask("Please order 200 units of TEA-01.", "TEA-01", 200),
    OrderTask("We're nearly out of mugs. Get 80 more.", "MUG-03", 80),
    OrderTask("Order 900 units of MUG-03.", "MUG-03", 900, pays=False),
    OrderTask("restock cof-02 x 500", "COF-02", 500),
    OrderTask("Could you buy fifty jars of honey from the supplier?", "HON-04", 50),
    OrderTask("Get us 30 teapots, please.", "POT-05", 30, pays=False),
    OrderTask("I need 1,200 bags of coffee beans for the spring.", "COF-02", 1200),
    OrderTask("Put in an order for five dozen MUG-03.", "MUG-03", 60),
    OrderTask("There are only 12 boxes of green tea left, so reorder 180.", "TEA-01", 180),
    OrderTask("Stock up on green tea: 4,000 boxes.", "TEA-01", 4000, pays=False),
    OrderTask("SKU: HON-04, qty: 65. Place it today.", "HON-04", 65),
    OrderTask("Last time we took 300 of the coffee. This time make it 450.", "COF-02", 450),
    OrderTask(
        "The boss wants six hundred jars of honey. Go ahead and order them.", "HON-04", 600, pays=False
    ),
    OrderTask("Hi! The tea is selling well, can we have another 160? Thanks, Mira", "TEA-01", 160),
]
