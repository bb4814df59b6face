"""An order waits for a person, and a person's no binds the orders after it."""

from datetime import datetime

from ..config._guardrails import Guardrails
from ..types._asks import Answer, Ask, History, Need, Report
from ..types._calls import Refused
from ..types._order import Order
from ..types._pending import PendingExecution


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
        pending.changed(
            rejections=rejections, approved_by=None, asked_in=(*order.asked_in, *request.questions)
        )
    )


def refuse_approval(order: Order, answer: Answer, guardrails: Guardrails) -> Refused | None:
    """Refuse an approver who saw other terms, or who may be the asker.

    Self-approval needs the leave of both the guardrails that the order was asked under and the approver's.
    """
    by, shown = answer.by, answer.shown
    is_another = by and by.casefold() != (order.user or "").strip().casefold()
    if shown and not _shows(shown, order):
        problem = "it is not the order that was shown for approval"
    elif is_another or (order.allow_self_approval and guardrails.allow_self_approval):
        return None
    else:
        problem = "the user who asked for it cannot approve it" if by else "its approver needs a name"
    return Refused.of(order.tool, f"Order {order.id} still waits, because {problem}.", None)


def _shows(shown: PendingExecution, order: Order) -> bool:
    """Whether a view has the order's terms. One that 0.3.0 saved has fewer, and counts otherwise."""
    own = order.to_pending()
    unchecked = {"simulations", "request_id", *(() if own.webhook_url else ["webhook_url"])}
    return all(getattr(shown, name) == getattr(own, name) for name in shown.model_fields_set - unchecked)
