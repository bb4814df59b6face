"""What the model can order."""

from typing import Annotated, Literal

from pydantic import Field

from pydantic_ai_algenta import Scenario, action

# The price, the cost, and the least and the most that will sell.
CATALOG = {"TEA-01": (12, 4, 150, 400), "MUG-02": (9, 6, 0, 20)}


@action
def restock(
    sku: Literal["TEA-01", "MUG-02"], quantity: Annotated[int, Field(gt=0, le=5000)]
) -> Scenario:
    """Order more of a product from its supplier."""
    price, unit_cost, least, most = CATALOG[sku]
    sold, cost = (min(least, quantity), min(most, quantity)), unit_cost * quantity
    variables = {"price": price, "sold": sold, "cost": cost}
    return Scenario("price * sold - cost", variables, amount=cost)
