"""The Vercel AI protocol, with what it has no field for: typed outcomes, and what an approver should see."""

from collections.abc import AsyncIterator
from dataclasses import fields, replace
from typing import Any

from pydantic_ai import (
    AgentRunResultEvent,
    DeferredToolRequests,
    DeferredToolResults,
    FunctionToolResultEvent,
    ModelRequest,
)
from pydantic_ai.output import OutputDataT
from pydantic_ai.tools import AgentDepsT
from pydantic_ai.ui import NativeEvent
from pydantic_ai.ui.vercel_ai import VercelAIAdapter, VercelAIEventStream
from pydantic_ai.ui.vercel_ai.response_types import BaseChunk, DataChunk, ToolApprovalRequestChunk

from algenta_contract import ExecutionBlocked, ExecutionReceipt, PendingExecution
from algenta_contract.adapter import PENDING_KEY

from ._history import execution_outcomes

__all__ = ["AlgentaVercelAdapter"]


class AlgentaVercelAdapter(VercelAIAdapter[AgentDepsT, OutputDataT]):
    """Use it in place of `VercelAIAdapter`, with `sdk_version=6` or later for approvals.

    ```python
    return await AlgentaVercelAdapter.dispatch_request(request, agent=agent, sdk_version=6)
    ```

    The agent run's `user_id` is recorded as whoever approved or rejected. The client gets three more data
    parts, each with its tool call's id as `id`:

    - `data-algenta-receipt`: an `ExecutionReceipt`.
    - `data-algenta-denial`: an `ExecutionBlocked`, without `override_hint`.
    - `data-algenta-pending`: a `PendingExecution`, with its readable lines as `text`.
    """

    _answerer: str | None = None

    def build_event_stream(self) -> VercelAIEventStream[AgentDepsT, OutputDataT]:
        """The framework's stream, with the three data parts."""
        stock: Any = super().build_event_stream()
        return _Stream(**{field.name: getattr(stock, field.name) for field in fields(stock) if field.init})

    def run_stream_native(self, *, user_id: str | None = None, **options: Any) -> AsyncIterator[NativeEvent]:
        """Run the agent, with this user as the one who gave the request's answers."""
        self._answerer = user_id
        return super().run_stream_native(user_id=user_id, **options)

    @property
    def deferred_tool_results(self) -> DeferredToolResults | None:
        """The request's approvals and rejections, in the name of the run's user."""
        if (results := super().deferred_tool_results) is None or not self._answerer:
            return results
        # A tool reads only the metadata. With it, the approver is on record before anything is sent.
        metadata = {call_id: {"approved_by": self._answerer} for call_id in results.approvals}
        return replace(results, metadata=metadata, answered_by=dict.fromkeys(metadata, self._answerer))


class _Stream(VercelAIEventStream[AgentDepsT, OutputDataT]):
    async def handle_function_tool_result(self, event: FunctionToolResultEvent) -> AsyncIterator[BaseChunk]:
        async for chunk in super().handle_function_tool_result(event):
            yield chunk
        for outcome in execution_outcomes([ModelRequest([event.part])]):
            if isinstance(outcome, ExecutionReceipt | ExecutionBlocked):
                kind = "receipt" if isinstance(outcome, ExecutionReceipt) else "denial"
                data = outcome.model_dump(mode="json", exclude={"override_hint"})
                yield DataChunk(type=f"data-algenta-{kind}", id=event.part.tool_call_id, data=data)

    async def handle_run_result(self, event: AgentRunResultEvent[Any]) -> AsyncIterator[BaseChunk]:
        output = event.result.output
        metadata = output.metadata if isinstance(output, DeferredToolRequests) else {}
        async for chunk in super().handle_run_result(event):
            # First, so that a client never offers its buttons without the lines.
            if isinstance(chunk, ToolApprovalRequestChunk) and (
                shown := metadata.get(chunk.tool_call_id, {}).get(PENDING_KEY)
            ):
                pending = PendingExecution.model_validate(shown)
                data = {**pending.model_dump(mode="json"), "text": str(pending)}
                yield DataChunk(type="data-algenta-pending", id=chunk.tool_call_id, data=data)
            yield chunk
