"""A call's result in Haystack's terms: an envelope, a message's text, or an exception."""

from collections.abc import Mapping
from typing import Any

from haystack.dataclasses import ChatMessage, ToolCallResult
from haystack_integrations.tools.mcp import MCPConnectionError, MCPInvocationError

from algenta_contract import ExecutionOutcome
from algenta_contract.adapter import (
    EXECUTE_DECISION,
    Result,
    compact,
    dump,
    parse_or_text,
    read_outcome,
    text_of,
    write_outcome,
)

# Kept in an envelope's `_meta`, so that another tool's data is never read as an outcome.
_TOOL = "algenta/tool"


def checked(tool: str, result: Result) -> Result:
    """Raise unless the engine answered with a payload, a receipt or a denial."""
    if result.mender == "developer":
        raise MCPConnectionError(result.message, operation="call_tool")
    if result.status in ("unknown", "refused", "error"):
        raise MCPInvocationError(result.message, tool)
    return result


def envelope_of(tool: str, result: Result) -> str:
    """The serialized MCP envelope, as `MCPToolset` returns it."""
    return dump({**result.envelope, "_meta": {**(result.envelope.get("_meta") or {}), _TOOL: tool}})


def state_value_of(result: Result) -> Any:
    """The parsed payload, which is what a mapping's `source` picks from."""
    return parse_or_text(result.message) if result.status == "blocked" else result.payload


def text_for_model(envelope: str) -> str:
    """What the model reads of an envelope."""
    parsed = parse_or_text(envelope)
    outcome = _outcome_in(parsed)
    return write_outcome(outcome) if outcome else compact(text_of(parsed))


def extract_execution_outcome_from_tool_result(
    raw: str | Mapping[str, Any] | ChatMessage | ToolCallResult | Exception | None,
) -> ExecutionOutcome | None:
    """Read the typed outcome of `execute_decision`.

    Args:
        raw: What `Tool.invoke()` returned or raised, a message of an Agent, its `ToolCallResult`,
            or that result's text. The text alone does not say which tool it came from, so prefer the message.

    Returns:
        An `ExecutionReceipt`, `ExecutionBlocked` or `ExecutionUnknown`. `None` for anything else.
    """
    content: Any = raw.tool_call_result if isinstance(raw, ChatMessage) else raw
    if isinstance(content, ToolCallResult):
        if content.origin.tool_name != EXECUTE_DECISION:
            return None
        content = content.result
    try:
        return _outcome_in(parse_or_text(str(content)) if isinstance(content, str | Exception) else content)
    except (ValueError, LookupError, TypeError, AttributeError):  # It only looked like an envelope.
        return None


def _outcome_in(value: Any) -> ExecutionOutcome | None:
    if not isinstance(value, dict):
        return None
    if "execution_status" in value or not value.keys() & {"content", "structuredContent"}:
        return read_outcome(value) if value.keys() & {"decision_id", "code", "error", "detail"} else None
    if (value.get("_meta") or {}).get(_TOOL, EXECUTE_DECISION) != EXECUTE_DECISION:
        return None
    return read_outcome(text_of(value))
