"""What the gates check comes from a simulation, never from the model, and it must still hold at the send."""

from collections.abc import Sequence
from datetime import datetime

from mcp.types import Tool

from ..types import _json
from ..types._asks import DecisionRecord, Report
from ..types._calls import Blocked, Refused, Request
from ..types._entry import LedgerEntry
from ..types._order import Order
from ..types._outcomes import ExecutionBlocked
from ..types._profiles import LOG_DECISION, NUMBERS
from ._rule import Rule, reshape

NO_NUMBERS = (
    "That decision was logged without the confidence and downside that the gates check. "
    "Call simulate, log a new decision with its run_id, and execute that."
)
_SURE_ENOUGH = 0.5


class EvidenceOnly(Rule):
    """Hides the numbers of `log_decision` from a model, and asks it for a simulation's id."""

    hidden = {LOG_DECISION: tuple(NUMBERS)}  # noqa: RUF012

    def offer(self, tool: Tool) -> Tool:
        return reshape(tool, required=["run_id"]) if tool.name == LOG_DECISION else tool


def refuse_simulation(simulation: LedgerEntry | None, decisions: Sequence[LedgerEntry]) -> Refused | None:
    """Refuse to log a model's decision, unless it rests on one simulation that backs no other."""
    if simulation is None:
        advice = "Call simulate for this action, then pass the run_id it returns."
        return Refused.of(LOG_DECISION, f"run_id names no simulation that is on record. {advice}")
    if not simulation.has_gated_numbers:
        return Refused.of(
            LOG_DECISION, "That simulation lacks the confidence or downside that the gates check."
        )
    for decision in decisions:
        if decision.simulation_key == _json.digest(simulation.id) and decision.outcome in ("ok", "unknown"):
            backed = f"the decision {decision.decision_id}" if decision.decision_id else "a decision"
            return Refused.of(LOG_DECISION, f"That run_id already backs {backed}. Do not log it again.", None)
    return None


def fill_in_numbers(request: Request, simulation: LedgerEntry) -> Request:
    """The call with the simulation's numbers. Only the application can have given any of its own."""
    return request.with_arguments(**simulation.numbers | request.arguments)


def refuse_old_evidence(tool: str, order: Order, now: datetime) -> Refused | None:
    """Refuse to send an order whose simulation is older than `max_age`."""
    if now < order.expires_at:
        return None
    reason = f"Its evidence expired at {order.expires_at:%Y-%m-%d %H:%M} UTC. It needs a new simulation."
    return Refused.of(tool, reason, None)


def deny_by_recommendation(order: Order, now: datetime) -> Report | None:
    """Deny an order that the engine is sure should not go ahead.

    The engine's `confidence` may be its confidence in that very verdict, and then passes its own gate.
    """
    verdict, confidence = order.evidence.recommendation, order.evidence.numbers.get("confidence", 0)
    if (verdict or "").strip().lower() not in ("reject", "pause") or confidence <= _SURE_ENOUGH:
        return None
    reason = f"The simulation's verdict is {verdict}, with a confidence of {confidence:g}."
    blocked = order if order.events else order.moved("blocked", now, order.user, reason)
    return Report(blocked.changed(denial=make_denial("recommendation", reason, order)))


def check_record(order: Order, record: DecisionRecord) -> Blocked | str | None:
    """What the engine's record has against a send: a delivery, or that the id is now another decision's."""
    ours, theirs = order.evidence, record.evidence
    if theirs and ours.action is not None and not (ours.could_be(theirs) and theirs.run_id == ours.run_id):
        return f"The engine no longer has the decision {order.decision_id} as it was logged."
    if record.receipt and record.receipt.is_delivered():
        return deny_repeat(order)
    return None


def deny_repeat(order: Order) -> Blocked:
    """The denial of a decision that was delivered. The engine's own gate is off under `allow_reexecution`."""
    return Blocked(make_denial("idempotency", "This decision was already delivered.", order))


def make_denial(gate: str, reason: str, order: Order) -> ExecutionBlocked:
    """A denial of our own, in the form of the engine's."""
    hint = "An operator can lift this gate with force=True." if gate == "idempotency" else None
    code = f"execution_blocked_{gate}"
    return ExecutionBlocked(
        gate=gate, code=code, message=reason, decision_id=order.decision_id, override_hint=hint
    )
