"""An order waits for a person, and a person's no binds the orders after it."""

from datetime import datetime

from ..config._guardrails import Guardrails
from ..types._asks import Ask, History, Need, Report
from ..types._calls import Refused
from ..types._order import Order


def ask_for_approval(
    ask: Ask, order: Order, history: History, guardrails: Guardrails, now: datetime
) -> Report | Need | None:
    """Make the order pending, if it needs approval. After a rejection any order does, however small."""
    request = ask.request
    if request.approved and request.resumed:  # The first attempt had its approval, and may have been sent.
        return None
    rejected = {other.id: other for other in history.related if other.status == "rejected"}
    required = bool(rejected) or request.needs_approval or guardrails.require_approval
    if callable(required):
        if order.id not in ask.consulted:
            return Need("approval", order)
        required = ask.consulted[order.id]
    if not required:
        return None
    rejections = tuple(f"{other.describe()}: {other.describe_rejection()}" for other in rejected.values())
    pending = order.moved("pending", now, order.user)
    return Report(
        pending.changed(rejections=rejections, approved_by=None, asked_in=(*order.asked_in, *ask.questions))
    )


def refuse_approver(order: Order, by: str | None) -> Refused | None:
    """Refuse an approver who may be the asker, unless the order allows that."""
    if order.allow_self_approval or (by and by.strip().casefold() != (order.user or "").strip().casefold()):
        return None
    problem = "the user who asked for it cannot approve it" if by else "its approver needs a name"
    return Refused.of(order.tool, f"Order {order.id} still waits, because {problem}.", None)
