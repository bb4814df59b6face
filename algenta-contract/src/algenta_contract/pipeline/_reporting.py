"""How an order stands, as the outcome of a call."""

from dataclasses import replace
from typing import Literal

from ..rules._evidence import deny_repeat
from ..types._calls import Blocked, Executed, Outcome, Pending, Refused, Unknown
from ..types._order import Order
from ..types._profiles import EXECUTE_DECISION

_NOTHING_NEW = "Nothing new was ordered: this repeats an order of {:%Y-%m-%d %H:%M} UTC."
_TELL_THE_USER = "Do not try again. Tell the user."


def report(
    order: Order, answer: Outcome | None = None, *, repeated: Literal["twin", "decision"] | None = None
) -> Outcome:
    """The outcome that tells of an order.

    Args:
        answer: What the engine has just said. It can hold more than the ledger keeps.
        repeated: As in `Report`.
    """
    if repeated == "decision" and order.status == "delivered":
        answer = deny_repeat(order)
    outcome = answer or _recall(order)
    note = _NOTHING_NEW.format(order.created_at) if repeated else None
    match outcome:
        case Executed():
            ours: dict[str, object] = {"order_id": order.id}
            ours["webhook_url"] = order.receipt.webhook_url if order.receipt else None
            if repeated:  # A declared action's note stands in its summary.
                ours |= {"duplicate": True} if order.declared else {"duplicate": True, "note": note}
            outcome = replace(outcome, value=outcome.value | ours)
        case Blocked() | Unknown() if outcome.execution:
            outcome = replace(outcome, execution=outcome.execution.model_copy(update={"order_id": order.id}))  # type: ignore[arg-type]
    summary = "\n".join(filter(None, (note, _summarize(order, outcome)))) if order.declared else None
    entry = order.to_entry()
    if repeated:
        receipt = order.receipt and order.receipt.model_copy(update={"duplicate": True})
        order = order.changed(duplicate=True, receipt=receipt)
    envelope = None if order.declared else outcome.envelope
    return replace(outcome, order=order, entry=entry, summary=summary, envelope=envelope)


def _recall(order: Order) -> Outcome:
    reason = order.events[-1].reason
    if order.receipt:
        return Executed.of(order.receipt.model_dump(exclude_unset=True))
    if order.denial:
        return Blocked(order.denial)
    if order.status == "pending":
        return Pending(order.to_pending())
    if order.status == "rejected":
        reason = f"{order.describe_rejection()} Do not try again."
    if order.status in ("rejected", "expired", "cancelled"):
        text = f"{order.tool} was not sent. Order {order.id} is {order.status}. {reason}"
        return Refused(text, None, order.status)
    return Unknown.of(EXECUTE_DECISION, order.decision_id, "No answer to this order has come.")


def _summarize(order: Order, outcome: Outcome) -> str | None:
    """What was or was not ordered, in words that a small model passes on rightly."""
    subject, code = order.describe(), order.receipt and order.receipt.response_code
    if isinstance(outcome, Blocked):
        denial = outcome.execution
        return f"Not ordered: {subject}.\nThe {denial.gate} gate denied it: {denial.message}"
    if order.status == "delivered":
        return f"Ordered: {subject}.\nOrder {order.id} was placed."
    if order.may_have_acted:
        cause = f"The webhook answered HTTP {code}" if code else "No answer came"
        return (
            f"Not confirmed: {subject}.\n{cause}, and order {order.id} may have been placed. {_TELL_THE_USER}"
        )
    if order.status == "failed":
        cause = f"The webhook refused order {order.id} with HTTP {code}."
        return f"Not ordered: {subject}.\n{cause} {_TELL_THE_USER}"
    return None
