from pydantic import PositiveInt

from pydantic_ai_algenta import Scenario, action


@action
def restock(boxes: PositiveInt) -> Scenario:
    """Order boxes of tea from the supplier."""
    sold = (min(150, boxes), min(400, boxes))  # The least and the most we can sell.
    cost = 4 * boxes
    return Scenario("12 * sold - cost", {"sold": sold, "cost": cost}, amount=cost)
