"""An outcome in Haystack's terms: an envelope, a message's text, or an exception."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from haystack.dataclasses import ChatMessage, ToolCallResult
from haystack_integrations.tools.mcp import MCPConnectionError, MCPInvocationError
from mcp.types import CallToolResult

from algenta_contract import AlgentaError, ConfigurationError, ExecutionOutcome
from algenta_contract.adapter import (
    EXECUTE_DECISION,
    PENDING_KEY,
    TOOL_KEY,
    Blocked,
    Data,
    Executed,
    Failed,
    Outcome,
    Pending,
    Refused,
    Sender,
    read_outcome,
    read_status,
)

ORDERS_KEY = "algenta/orders"
"""Where a message's `meta` has the states of the orders that a sub-agent placed, of which no text tells."""


def raise_for_developer(outcome: Outcome) -> None:
    """Raise a failure that only the developer can fix, as an error that an Agent keeps from its model."""
    if isinstance(outcome, Refused) and outcome.recoverable_by == "developer":
        raise ConfigurationError(outcome.text) from outcome.cause
    if isinstance(outcome, Failed) and outcome.recoverable_by == "developer":
        raise MCPConnectionError(outcome.text, operation="call_tool")


@contextmanager
def connecting() -> Iterator[None]:
    """Raise a failure to list the tools as Haystack's own error."""
    try:
        yield
    except ConfigurationError:
        raise
    except AlgentaError as error:
        raise MCPConnectionError(str(error), operation="connect") from None


def require_result(tool: str, outcome: Outcome) -> Data | Executed | Blocked | Pending:
    """Raise unless the call has a result, a receipt or a denial, or waits for approval."""
    if isinstance(outcome, Data | Executed | Blocked | Pending):
        return outcome
    raise_for_developer(outcome)
    raise MCPInvocationError(outcome.text, tool)


def build_answer_message(order_id: str, outcome: Outcome) -> ChatMessage:
    """Tell how a pending order ended. Providers take no second result for a call, so the user says it."""
    text = f"The approval of order {order_id} was answered. The result:\n{outcome.text}"
    return ChatMessage.from_user(text, meta={TOOL_KEY: EXECUTE_DECISION})


def _read_answer(message: ChatMessage) -> str:
    """The outcome's text in a message from `build_answer_message`."""
    return (message.text or "").partition("\n")[2]


def find_orders(messages: Iterable[ChatMessage]) -> dict[str, str]:
    """Each order that the messages tell of, with the last state that they give it."""
    found: list[tuple[str, str] | None] = []
    for message in messages:
        found += message.meta.get(ORDERS_KEY, {}).items()
        if TOOL_KEY in message.meta:
            found.append(read_status(_read_answer(message), EXECUTE_DECISION))
        for call in message.tool_call_results:
            if isinstance(call.result, str):
                found.append(read_status(call.result, call.origin.tool_name))
    return dict(filter(None, found))


def build_envelope(tool: str, outcome: Outcome) -> str:
    """The serialized MCP envelope, as `MCPToolset` returns it."""
    result = outcome.envelope or Sender.result(outcome.text, is_error=isinstance(outcome, Blocked))
    meta = {**(result.get("_meta") or {}), TOOL_KEY: tool}
    if isinstance(outcome, Blocked):
        meta["decision_id"] = outcome.execution.decision_id
    elif isinstance(outcome, Pending):
        meta[PENDING_KEY] = outcome.execution
    return CallToolResult.model_validate({**result, "_meta": meta}).model_dump_json(by_alias=True)


def parse_payload(outcome: Data | Executed | Blocked | Pending) -> Any:
    """The parsed payload, which is what a mapping's `source` picks from."""
    if isinstance(outcome, Data | Executed):
        return outcome.value
    return json.loads(replace(outcome, summary=None).text) if isinstance(outcome, Blocked) else outcome.text


def extract_execution_outcome_from_tool_result(
    raw: str | Mapping[str, Any] | ChatMessage | ToolCallResult | Exception | None,
) -> ExecutionOutcome | None:
    """Read the typed outcome of a declared action or of `execute_decision`, under any prefix.

    ```python
    outcomes = filter(None, map(extract_execution_outcome_from_tool_result, result["messages"]))
    ```

    Args:
        raw: What `Tool.invoke()` returned or raised, a message of an Agent or from `approve()`, a
            `ToolCallResult`, or its text. The text does not name its tool, so prefer the message.

    Returns:
        An `ExecutionReceipt`, `ExecutionBlocked` or `ExecutionUnknown`. `None` for anything else.
    """
    if isinstance(raw, ChatMessage):
        if TOOL_KEY in raw.meta:
            return read_outcome(_read_answer(raw))
        raw = raw.tool_call_result
    if isinstance(raw, ToolCallResult):
        return read_outcome(raw.result, raw.origin.tool_name, raw.origin.arguments.get("decision_id"))
    return read_outcome(str(raw) if isinstance(raw, Exception) else raw)
