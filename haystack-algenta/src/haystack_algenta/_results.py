"""An outcome in Haystack's terms: an envelope, a message's text, or an exception."""

import json
from collections.abc import Mapping
from typing import Any

from haystack.dataclasses import ChatMessage, ToolCallResult
from haystack_integrations.tools.mcp import MCPConnectionError, MCPInvocationError
from mcp.types import CallToolResult

from algenta_contract import ConfigurationError, ExecutionOutcome
from algenta_contract.adapter import (
    Blocked,
    Data,
    Executed,
    Outcome,
    Pending,
    Refused,
    Request,
    Sender,
    read_outcome,
)

TOOL_KEY = "algenta/tool"


def checked(tool: str, outcome: Outcome) -> Data | Executed | Blocked | Pending:
    """Raise unless the call has a result, a receipt or a denial, or waits for approval."""
    if isinstance(outcome, Data | Executed | Blocked | Pending):
        return outcome
    if outcome.fixer != "developer":
        raise MCPInvocationError(outcome.text, tool)
    if isinstance(outcome, Refused):
        raise ConfigurationError(outcome.text)
    raise MCPConnectionError(outcome.text, operation="call_tool")


def envelope_of(request: Request, outcome: Outcome) -> str:
    """The serialized MCP envelope, as `MCPToolset` returns it."""
    result = outcome.envelope or Sender.result(outcome.text, is_error=isinstance(outcome, Blocked))
    meta = {**(result.get("_meta") or {}), TOOL_KEY: request.tool}
    if isinstance(outcome, Blocked):
        meta["decision_id"] = outcome.execution.decision_id
    elif isinstance(outcome, Pending):
        meta["algenta_pending"] = outcome.execution
    return CallToolResult.model_validate({**result, "_meta": meta}).model_dump_json(by_alias=True)


def value_of(outcome: Data | Executed | Blocked | Pending) -> Any:
    """The parsed payload, which is what a mapping's `source` picks from."""
    if isinstance(outcome, Data | Executed):
        return outcome.value
    return json.loads(outcome.text) if isinstance(outcome, Blocked) else outcome.text


def extract_execution_outcome_from_tool_result(
    raw: str | Mapping[str, Any] | ChatMessage | ToolCallResult | Exception | None,
) -> ExecutionOutcome | None:
    """Read the typed outcome of `execute_decision`, under any prefix.

    Args:
        raw: What `Tool.invoke()` returned or raised, a message of an Agent or from `approve()`, a
            `ToolCallResult`, or its text. The text does not name its tool, so prefer the message.

    Returns:
        An `ExecutionReceipt`, `ExecutionBlocked` or `ExecutionUnknown`. `None` for anything else.
    """
    content: Any = raw.tool_call_result if isinstance(raw, ChatMessage) else raw
    if isinstance(raw, ChatMessage) and TOOL_KEY in raw.meta:
        return read_outcome((raw.text or "").partition("\n")[2])
    if isinstance(content, ToolCallResult):
        return read_outcome(
            content.result, content.origin.tool_name, content.origin.arguments.get("decision_id")
        )
    return read_outcome(str(content) if isinstance(content, Exception) else content)
