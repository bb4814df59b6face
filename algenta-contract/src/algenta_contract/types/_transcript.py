"""How outcomes stand in a conversation. Users store these texts, so each form must stay readable."""

from typing import Any

from ..engine._replies import read_execution, text_of
from . import _json
from ._outcomes import ExecutionBlocked, ExecutionOutcome, ExecutionUnknown
from ._profiles import EXECUTE_DECISION

TOOL_KEY = "algenta/tool"
"""Names the tool in an envelope's `_meta`, so that another tool's data is never read as an outcome."""


def write_outcome(outcome: ExecutionOutcome) -> str:
    """The text that the model reads of an outcome."""
    if isinstance(outcome, ExecutionBlocked):
        fields = outcome.model_dump(exclude={"override_hint"})
        return _json.dump({"blocked": True, **fields, "advice": "Do not try again. Tell the user."})
    if isinstance(outcome, ExecutionUnknown):
        return _json.dump({"outcome_unknown": True, **outcome.model_dump()})
    return outcome.model_dump_json(exclude_defaults=True)


def read_outcome(
    content: Any, tool: str = EXECUTE_DECISION, decision_id: Any = None
) -> ExecutionOutcome | None:
    """The outcome in a tool's result: its text, that text parsed, or an MCP envelope.

    Args:
        content: The result.
        tool: The tool's name in the conversation, which may have a prefix.
        decision_id: The call's argument, for a denial that does not name its decision.
    """
    if not f"_{tool}".endswith(f"_{EXECUTE_DECISION}"):
        return None
    try:
        outcome = _outcome_in(_json.parse(content) if isinstance(content, str) else content)
    except (ValueError, LookupError, TypeError, AttributeError):  # It only looked like one.
        return None
    if isinstance(outcome, ExecutionBlocked) and not outcome.decision_id and isinstance(decision_id, str):
        return outcome.model_copy(update={"decision_id": decision_id.strip()})
    return outcome


def _outcome_in(value: Any) -> ExecutionOutcome | None:
    match value:
        case {"outcome_unknown": True, "decision_id": str(decision_id), "message": str(message)}:
            return ExecutionUnknown(decision_id=decision_id, message=message)
        case {"content": _} | {"structuredContent": _} if "execution_status" not in value:
            meta = value.get("_meta") or {}
            return read_outcome(text_of(value), meta.get(TOOL_KEY, EXECUTE_DECISION), meta.get("decision_id"))
        case dict() if value.keys() & {"decision_id", "code", "error", "detail"}:
            return read_execution(value)
    return None
