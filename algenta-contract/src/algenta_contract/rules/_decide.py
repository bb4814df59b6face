"""The only place that allows an order to be sent. It is pure, and runs inside the ledger's transaction."""

from datetime import datetime, timedelta

from ..config._guardrails import Guardrails
from ..types._asks import Allow, Answer, Ask, DecisionRecord, History, Need, Report, Ruling
from ..types._calls import Blocked, Refused
from ..types._order import Order
from ..types._outcomes import ExecutionReceipt
from ._approval import ask_for_approval, refuse_approval
from ._doubt import hold_while_in_doubt
from ._evidence import check_record, deny_by_recommendation, refuse_old_evidence
from ._limits import counted_amount, refuse_over_budget, refuse_over_limit
from ._twins import blocked_twin, earlier_orders, first_order, order_to_place

NOT_THIS_TENANTS = "The decision could not be read. It is not this tenant's."
_PAUSED = "An operator has paused orders. Tell the user."
_OTHER_LEDGER = (
    "This workflow's last order is in another worker's ledger, so a repeat could not be recognised. "
    "Give all workers one database as ALGENTA_LEDGER_URL."
)
_RECORD_IS_FRESH = timedelta(minutes=1)


def decide(ask: Ask, history: History, guardrails: Guardrails, now: datetime) -> Ruling:
    """Rule on a call that asks for an order.

    What is cheap to refuse comes first, so that a repeat runs no function of the application's, and an
    order over a limit is not simulated.
    """
    draft, tool = ask.draft, ask.request.tool
    if not (history.has_previous_order or ask.request.resumed):
        return Refused.of(tool, _OTHER_LEDGER, "developer")
    if any(order.tenant != draft.tenant for order in earlier_orders(ask, history)):
        return Refused.of(tool, NOT_THIS_TENANTS, None)
    if repeat := first_order(ask, history, guardrails, now):
        return repeat
    if draft.declared and draft.scenario_key is None:
        return Need("scenario", draft)
    if objection := (
        hold_while_in_doubt(ask, history)
        or refuse_over_limit(ask, history, guardrails)
        or refuse_over_budget(draft, history.spent)
    ):
        return objection
    if history.paused:
        return Refused.of(tool, _PAUSED, None)
    if twin := blocked_twin(ask, history, guardrails, now):
        return Need("same evidence", twin)
    order = order_to_place(ask, history, guardrails)
    allow = Allow(order.leased(now, ask.lease_seconds, order.user))
    # The pipeline never sends a second attempt. It only looks it up, and so records what is in doubt.
    is_second_attempt = ask.request.resumed
    if order.decision_id is None:
        return allow if is_second_attempt else Need("evidence", draft)
    if ruling := (
        refuse_old_evidence(tool, order, now)
        or (guardrails.require_evidence and deny_by_recommendation(order, now))
        or ask_for_approval(ask, order, history, guardrails, now)
    ):
        return ruling
    if is_second_attempt:
        return allow
    if ask.record is None and (order.events or now - order.evidence.simulated(now) > _RECORD_IS_FRESH):
        return Need("record", order)
    record = ask.record or DecisionRecord()
    if problem := check_record(order, record):
        return problem if isinstance(problem, Blocked) else Refused.of(tool, problem, None)
    return Allow(allow.order.changed(earlier_receipt=record.receipt))


def decide_answer(
    order: Order,
    answer: Answer,
    record: DecisionRecord,
    history: History,
    guardrails: Guardrails,
    lease_seconds: float,
    now: datetime,
) -> Allow | Report | Refused:
    """Rule on what a person says of an order. The first answer stands, and a later one is told of it.

    A pending order already holds its share of the limits. A retry takes its share of the budget back.
    """
    verb, by, tool = answer.verb, answer.by, order.tool
    in_doubt = order.status in ("unknown", "failed")
    if verb == "name approver":
        was_approved = order.status not in ("pending", "rejected", "expired")
        return Report(order.changed(approved_by=order.approved_by or by) if was_approved else order)
    if verb in ("approve", "reject", "withdraw") and order.status != "pending":
        return Report(order)
    if verb == "reject":
        return Report(order.moved("rejected", now, by, answer.reason).changed(rejected_by=by))
    if verb == "withdraw":
        return Report(order.moved("expired", now, by, answer.reason))
    if verb != "approve" and not in_doubt:
        rule = "Only one that is unknown or failed is retried or closed."
        return Refused(f"Order {order.id} is {order.status}. {rule}", None)
    if verb == "close as delivered":
        word = ExecutionReceipt(decision_id=order.decision_id, execution_status="delivered")
        return Report(order.with_receipt(word, now, by, answer.reason or "A person found that it arrived."))
    if verb == "close as cancelled":
        reason = answer.reason or "A person found that it never arrived."
        return Report(order.moved("cancelled", now, by, reason))

    if order.decision_id is None:
        return Refused(f"Order {order.id} has no decision to send. Close it, and order again.", None)
    if verb == "approve" and (refusal := refuse_approval(order, answer, guardrails)):
        return refusal
    if in_doubt and (receipt := record.receipt_of(order)) and receipt.is_delivered():
        return Report(order.with_receipt(receipt, now))
    if problem := check_record(order, record):
        reason = problem.execution.message if isinstance(problem, Blocked) else problem
        if in_doubt:
            return Refused.of(tool, reason, None)
        return Report(order.moved("expired", now, None, reason))
    if refusal := refuse_old_evidence(tool, order, now):
        return refusal
    if in_doubt and (refusal := refuse_over_budget(order, history.spent - counted_amount(order, now))):
        return refusal
    if history.paused:
        return Refused.of(tool, _PAUSED, None)
    return Allow(
        order.leased(now, lease_seconds, by).changed(
            approved_by=by if verb == "approve" else order.approved_by,
            earlier_receipt=record.receipt or order.receipt,
            retried_in_doubt=order.may_have_acted,
        )
    )
