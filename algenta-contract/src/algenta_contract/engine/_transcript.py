"""Reading outcomes back from a conversation. Users store these texts, so each form must stay readable."""

import re
from typing import Any

from ..types import _json
from ..types._calls import RECORD_LINE
from ..types._outcomes import ExecutionBlocked, ExecutionOutcome, ExecutionUnknown
from ..types._profiles import EXECUTE_DECISION
from ._replies import read_execution, text_of

TOOL_KEY = "algenta/tool"
"""Names the tool in an envelope's `_meta`, so that another tool's data is never read as an outcome."""

_UNSENT = re.compile(
    r"\S+ was not (?:sent|executed yet)\. Order (\w+) is (pending|rejected|expired|cancelled)\."
)


def read_outcome(
    content: Any, tool: str = EXECUTE_DECISION, decision_id: Any = None
) -> ExecutionOutcome | None:
    """The outcome in a tool's result: its text, that text parsed, or an MCP envelope.

    Args:
        content: The result.
        tool: The tool's name in the conversation, which may have a prefix. A declared action can have any
            name, so its result is known by its last line.
        decision_id: The call's argument, for a denial that does not name its decision.
    """
    if isinstance(content, str) and RECORD_LINE in content:
        content = content.rpartition(RECORD_LINE)[2]
        if '"order_id":' not in content:
            return None
    elif not f"_{tool}".endswith(f"_{EXECUTE_DECISION}"):
        return None
    try:
        outcome = _outcome_in(_json.parse(content) if isinstance(content, str) else content)
    except (ValueError, LookupError, TypeError, AttributeError):  # It only looked like one.
        return None
    if isinstance(outcome, ExecutionBlocked) and not outcome.decision_id and isinstance(decision_id, str):
        return outcome.model_copy(update={"decision_id": decision_id.strip()})
    return outcome


def read_status(text: str, tool: str) -> tuple[str, str] | None:
    """The order that a result's text tells of, and the state that it gives."""
    match outcome := read_outcome(text, tool):
        case None:
            found = _UNSENT.match(text)
            return found and (found[1], found[2])
        case ExecutionBlocked():  # The denial of a repeat names the order that was delivered.
            status = "delivered" if outcome.gate == "idempotency" else "blocked"
        case ExecutionUnknown():
            status = "unknown"
        case _:
            status = "delivered" if outcome.is_delivered() else "failed"
    return (outcome.order_id, status) if outcome.order_id else None


def _outcome_in(value: Any) -> ExecutionOutcome | None:
    match value:
        case {"outcome_unknown": True}:
            return ExecutionUnknown.model_validate(value)
        case {"content": _} | {"structuredContent": _} if "execution_status" not in value:
            meta = value.get("_meta") or {}
            return read_outcome(text_of(value), meta.get(TOOL_KEY, EXECUTE_DECISION), meta.get("decision_id"))
        case dict() if value.keys() & {"decision_id", "code", "error", "detail"}:
            outcome = read_execution(value)
            if isinstance(outcome, ExecutionBlocked) and isinstance(value.get("order_id"), str):
                return outcome.model_copy(update={"order_id": value["order_id"]})
            return outcome
    return None
