"""The toolset's methods for an answer that goes back into the conversation."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from haystack.dataclasses import ChatMessage

from algenta_contract import Caller, PendingExecution
from algenta_contract.adapter import Answer, blocking

from ._results import build_answer_message, raise_for_developer
from ._settings import Connected

Stored = PendingExecution | Mapping[str, Any] | str


class Approvals(Connected):
    """Like `orders.approve()` and `orders.reject()`, but each gives a message for the model."""

    async def approve_async(
        self, pending: Stored, *, by: str | None = None, caller: Caller | None = None
    ) -> ChatMessage:
        """Send a pending order, once. It works in any process. `approve` is the form that blocks.

        Args:
            pending: One of `result["algenta_pending"]`, or its JSON. One that was edited approves nothing.
            by: Who approved it.
            caller: A caller with the order's key and webhook, if they are not the toolset's.

        Returns:
            The message to add to the conversation. `extract_execution_outcome_from_tool_result` reads it.
        """
        return await self._answer(pending, Answer.of("approve", by), caller)

    async def reject_async(
        self,
        pending: Stored,
        *,
        by: str | None = None,
        reason: str | None = None,
        caller: Caller | None = None,
    ) -> ChatMessage:
        """Reject a pending order, and give the message to add to the conversation. `reject` blocks."""
        return await self._answer(pending, Answer.of("reject", by, reason), caller)

    async def _answer(self, stored: Stored, answer: Answer, caller: Caller | None) -> ChatMessage:
        pending = PendingExecution.model_validate(json.loads(stored) if isinstance(stored, str) else stored)
        outcome = await self._gateway(caller).answer(pending.id, replace(answer, shown=pending))
        raise_for_developer(outcome)
        return build_answer_message(pending.id, outcome)

    approve = blocking(approve_async)
    reject = blocking(reject_async)
