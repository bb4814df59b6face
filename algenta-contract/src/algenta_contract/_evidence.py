"""Finding the simulation that backs a decision."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from . import _json
from ._profiles import LOG_DECISION, SIMULATE
from ._transcript import OUTCOME_UNKNOWN

NUMBER_SOURCES = {
    "expected_value": "expected_value",
    "confidence": "confidence",
    "risk_p5": "p5_downside",
    "risk_p95": "p95_upside",
    "risk_pol": "probability_of_loss",
}
"""Each number of `log_decision`, and its name in a `simulate` result."""

_GATED_NUMBERS = {"confidence", "risk_p5"}


@dataclass(frozen=True)
class PastCall:
    """A tool call that stands before the present one in the conversation."""

    tool: str
    arguments: dict[str, Any]
    state: Literal["succeeded", "failed", "unanswered"]
    result: Any = None


class Evidence(TypedDict, total=False):
    """A simulation's numbers, or why there are none. Plain data, so that it can go to another worker."""

    numbers: dict[str, float]
    problem: str


def find_evidence(run_id: object, history: Iterable[PastCall]) -> Evidence:
    """Look for an unused `simulate` result with this id."""
    wanted, simulation, used = str(run_id).strip(), None, False
    for call in history:
        if call.tool == SIMULATE and call.state == "succeeded":
            result = _json.parse_or_text(call.result) if isinstance(call.result, str) else call.result
            if isinstance(result, dict) and result.get("run_id") == wanted:
                simulation = result
        elif call.tool == LOG_DECISION and simulation is not None and _may_be_logged(call):
            # A call that shows no run_id had it filled in by the application, so it may have used any.
            used |= str(call.arguments.get("run_id") or wanted).strip() == wanted
    if simulation is None:
        return {"problem": "run_id names no simulate result in this conversation."}
    if used:
        return {"problem": "That run_id already backs a decision."}
    numbers = {
        name: value
        for name, source in NUMBER_SOURCES.items()
        if isinstance(value := simulation.get(source), int | float)
    }
    if not numbers.keys() >= _GATED_NUMBERS:
        return {"problem": "That simulation lacks the confidence or the downside that the gates check."}
    return {"numbers": numbers}


def _may_be_logged(call: PastCall) -> bool:
    return call.state != "failed" or OUTCOME_UNKNOWN in str(call.result)
