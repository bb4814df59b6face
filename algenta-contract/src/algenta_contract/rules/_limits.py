"""How many orders a request may place, and how much a tenant may spend."""

from datetime import datetime

from ..config._guardrails import Guardrails
from ..types._asks import Ask, History
from ..types._calls import Refused
from ..types._order import Order

_DECIMALS = 6  # Amounts are summed as floats, in which 0.1 and 0.2 are over 0.3.


def refuse_over_limit(ask: Ask, history: History, guardrails: Guardrails) -> Refused | None:
    """Refuse an order beyond `max_executions`. A pending one counts, so an approval never meets the limit."""
    if (limit := guardrails.max_executions) is None or history.executions < limit:
        return None
    reason = f"The limit of {limit} execution(s) for this request is reached. Tell the user."
    return Refused.of(ask.request.tool, reason, None)


def refuse_over_budget(order: Order, spent: float) -> Refused | None:
    """Refuse an order that its budget cannot count, or has no room for."""
    if (limit := order.budget_limit) is None:
        return None
    if (amount := order.amount) is None or amount < 0:
        reason = "Under a budget, an order needs an amount of 0 or more, from its action's Scenario."
    elif round(spent + amount - limit, _DECIMALS) > 0:
        left = max(round(limit - spent, _DECIMALS), 0)
        reason = f"Its amount of {amount:,.15g} is over the budget, which has {left:,.15g} left."
    else:
        return None
    return Refused.of(order.tool, f"{reason} Tell the user.", None)


def counted_amount(order: Order, now: datetime) -> float:
    """What the budget counts of an order that is unknown or failed."""
    is_recent = (now - order.events[-1].time).total_seconds() < (order.budget_seconds or 0)
    return (order.amount or 0) if order.may_have_acted and is_recent else 0
