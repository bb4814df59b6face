"""The toolset's methods for a person's answer to a pending execution."""

import json
from collections.abc import Mapping
from typing import Any

from haystack.dataclasses import ChatMessage

from algenta_contract import Caller, PendingExecution
from algenta_contract.adapter import Gateway, Outcome, Request

from ._results import TOOL_KEY, checked
from ._settings import Connection

Stored = PendingExecution | Mapping[str, Any] | str
_EXECUTE = "execute_decision"


class Approvals:
    """Each method takes the `Caller` of the run that asked, if it had one."""

    _connection: Connection

    def approve(self, pending: Stored, *, by: str | None = None, caller: Caller | None = None) -> ChatMessage:
        """Execute a pending execution, once, if the rules still allow it. It works in any process.

        Args:
            pending: One of `result["algenta_pending"]`, or its JSON.
            by: Who approved it, for the record.
            caller: The caller of the run that asked.

        Returns:
            The message to add to the conversation. `extract_execution_outcome_from_tool_result` reads it.
        """
        return Gateway.wait(self.approve_async(pending, by=by, caller=caller))

    async def approve_async(
        self, pending: Stored, *, by: str | None = None, caller: Caller | None = None
    ) -> ChatMessage:
        """`approve`, for async callers."""
        gateway = self._connection.gateway(caller)
        request = Request.approving(_loaded(pending), by, gateway.caller)
        return _message(request, await gateway.call_async(request))

    def reject(
        self,
        pending: Stored,
        *,
        by: str | None = None,
        reason: str | None = None,
        caller: Caller | None = None,
    ) -> ChatMessage:
        """Record that a pending execution is rejected, and give the message to add to the conversation."""
        return Gateway.wait(self.reject_async(pending, by=by, reason=reason, caller=caller))

    async def reject_async(
        self,
        pending: Stored,
        *,
        by: str | None = None,
        reason: str | None = None,
        caller: Caller | None = None,
    ) -> ChatMessage:
        """`reject`, for async callers."""
        gateway = self._connection.gateway(caller)
        request = Request.approving(_loaded(pending), by, gateway.caller).changed(approved=False)
        outcome = await gateway.answer(request, reason)
        assert outcome is not None
        return _message(request, outcome)


def _loaded(pending: Stored) -> PendingExecution:
    return PendingExecution.model_validate(json.loads(pending) if isinstance(pending, str) else pending)


def _message(request: Request, outcome: Outcome) -> ChatMessage:
    """The call already has its result, and providers take no second one. So this is the user's word."""
    if getattr(outcome, "fixer", None) == "developer":
        checked(_EXECUTE, outcome)
    text = f"The approval of {request.arguments['decision_id']} was answered. The result:\n{outcome.text}"
    return ChatMessage.from_user(text, meta={TOOL_KEY: _EXECUTE})
