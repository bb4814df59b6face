"""The hook that turns a denial into an exception."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, Self

from haystack import default_from_dict, default_to_dict
from haystack.components.agents import State
from haystack.dataclasses import ChatMessage

from algenta_contract import AlgentaError, ExecutionBlocked, ExecutionReceipt, ExecutionUnknown

from ._results import extract_execution_outcome_from_tool_result


class AlgentaToolDenied(AlgentaError):
    """A gate denied `execute_decision`, and the Agent was stopped.

    Attributes:
        gate: The gate's name.
        blocked: The denial. If a step had several, this is the first.
        messages: The conversation so far, with every result of the denied step.
        receipts: The receipts of executions that ran in the same step.
        unknowns: The executions of the same step whose answer was lost.
    """

    def __init__(
        self,
        blocked: ExecutionBlocked,
        messages: Sequence[ChatMessage] = (),
        receipts: Sequence[ExecutionReceipt] = (),
        unknowns: Sequence[ExecutionUnknown] = (),
    ) -> None:
        super().__init__(blocked)
        self.gate, self.blocked = blocked.gate, blocked
        self.messages, self.receipts, self.unknowns = list(messages), list(receipts), list(unknowns)

    def __str__(self) -> str:
        return f"The {self.gate} gate denied execute_decision: {self.blocked.message}"


class AlgentaGovernanceHook:
    """An `after_tool` hook that raises `AlgentaToolDenied` when the step that just ran met a denial."""

    allowed_hook_points = ("after_tool",)

    def run(self, state: State) -> None:
        """Read the step's results, and no earlier ones."""
        messages = state.data.get("messages") or []  # `state.get` would copy the whole history.
        step = list(takewhile(lambda message: message.tool_call_result, reversed(messages)))
        outcomes = [extract_execution_outcome_from_tool_result(message) for message in reversed(step)]
        if blocked := next((o for o in outcomes if isinstance(o, ExecutionBlocked)), None):
            receipts = [o for o in outcomes if isinstance(o, ExecutionReceipt)]
            unknowns = [o for o in outcomes if isinstance(o, ExecutionUnknown)]
            raise AlgentaToolDenied(blocked, messages, receipts, unknowns)

    async def run_async(self, state: State) -> None:
        """`run`, for async agents."""
        self.run(state)

    def to_dict(self) -> dict[str, Any]:
        """Save the hook."""
        return default_to_dict(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Load the hook."""
        return default_from_dict(cls, data)


def build_algenta_governance_hooks() -> dict[Any, list[Any]]:
    """The value for `Agent(hooks=...)` that stops the Agent with `AlgentaToolDenied` at a denial."""
    return {"after_tool": [AlgentaGovernanceHook()]}
