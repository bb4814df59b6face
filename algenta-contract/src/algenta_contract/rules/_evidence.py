"""The numbers that the gates check come from a simulation, never from the model."""

from mcp.types import Tool

from ..types import _json
from ..types._calls import Refused, Request
from ..types._entry import LedgerEntry
from ..types._profiles import EXECUTE_DECISION, LOG_DECISION, NUMBERS
from ._rule import Facts, Rule, Verdict, reshaped

_SIMULATE_FIRST = "Call simulate for this action, then pass the run_id it returns."


def has_gated_numbers(entry: LedgerEntry) -> bool:
    """Whether both of the gates that check a number would have one."""
    return entry.numbers.keys() >= {"confidence", "risk_p5"}


class Evidence(Rule):
    """Logs a decision on one unused simulation, and executes only a decision that the gates can check."""

    hidden = {LOG_DECISION: tuple(NUMBERS)}  # noqa: RUF012
    needs_decision = True

    def offer(self, tool: Tool) -> Tool:
        return reshaped(tool, required=["run_id"]) if tool.name == LOG_DECISION else tool

    def check(self, request: Request, facts: Facts) -> Verdict:
        if request.tool == LOG_DECISION:
            return _logging(request, facts)
        if request.tool != EXECUTE_DECISION or (facts.basis and has_gated_numbers(facts.basis)):
            return request
        if facts.basis is None:
            return facts.unread(request)
        return Refused.of(
            request,
            "That decision was logged without the confidence and downside that the gates check. "
            "Call simulate, log a new decision with its run_id, and execute that.",
        )


def _logging(request: Request, facts: Facts) -> Verdict:
    if (simulation := facts.basis) is None:
        return Refused.of(request, f"run_id names no simulation that is on record. {_SIMULATE_FIRST}")
    if not has_gated_numbers(simulation):
        return Refused.of(request, "That simulation lacks the confidence or downside that the gates check.")
    claim = f"evidence:{_json.digest(simulation.id)}"
    for entry in facts.entries:
        if claim in entry.claims:
            backed = f"the decision {entry.decision_id}" if entry.decision_id else "a decision"
            return Refused.of(request, f"That run_id already backs {backed}. Do not log it again.", None)
    return request.sending(**simulation.numbers).changed(claims=(*request.claims, claim))
