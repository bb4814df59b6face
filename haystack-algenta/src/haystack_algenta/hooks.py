"""The hooks: one offers each caller its own tools, and one turns a denial into an exception."""

from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeGuard

from haystack import default_from_dict, default_to_dict
from haystack.components.agents import State
from haystack.dataclasses import ChatMessage

from algenta_contract import (
    AlgentaError,
    Caller,
    ConfigurationError,
    ExecutionBlocked,
    ExecutionReceipt,
    ExecutionUnknown,
    PendingExecution,
)
from algenta_contract.adapter import Gateway

from ._runs import CALLERS_IN_STATE, PENDING_KEY, caller_in, enter, run_of
from ._tool import AlgentaTool


class AlgentaToolDenied(AlgentaError):
    """A gate denied `execute_decision`, and the Agent was stopped.

    Attributes:
        gate: The gate's name.
        blocked: The denial. If a step had several, this is the first.
        messages: The conversation so far, with every result of the denied step.
        receipts: The receipts of executions that ran in the same step.
        unknowns: The executions of the same step whose answer was lost.
        pending: The executions of the same step that wait for approval.
    """

    def __init__(
        self,
        blocked: ExecutionBlocked,
        messages: Sequence[ChatMessage] = (),
        receipts: Sequence[ExecutionReceipt] = (),
        unknowns: Sequence[ExecutionUnknown] = (),
        pending: Sequence[PendingExecution] = (),
    ) -> None:
        super().__init__(blocked)
        self.gate, self.blocked = blocked.gate, blocked
        self.messages, self.receipts, self.unknowns = list(messages), list(receipts), list(unknowns)
        self.pending = list(pending)

    def __str__(self) -> str:
        return f"The {self.gate} gate denied execute_decision: {self.blocked.message}"


class _Saved:
    def to_dict(self) -> dict[str, Any]:
        """Save the hook."""
        return default_to_dict(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Load the hook."""
        return default_from_dict(cls, data)


class AlgentaCallerHook(_Saved):
    """A `before_run` hook that offers the model the tools, destinations and data sets of the run's `Caller`.

    Without it a caller still governs each call, but the model is offered the toolset's own tools.
    It also hands the caller down to any Agent that this one runs as a tool.
    """

    allowed_hook_points = ("before_run",)

    def run(self, state: State) -> None:
        """Fit the run's tools to its caller."""
        if callers := enter(state).callers:
            Gateway.wait(_fit(state, callers))
        _spare_a_copy(state)

    async def run_async(self, state: State) -> None:
        """`run`, for async agents."""
        await _fit(state, enter(state).callers)
        _spare_a_copy(state)


async def _fit(state: State, callers: dict[str, Any]) -> None:
    loose = {tool.name: tool for tool in state.data.get("tools", ()) if isinstance(tool, AlgentaTool)}
    for tools in [tool.offered_by for tool in loose.values() if tool.offered_by]:
        loose = {name: tool for name, tool in loose.items() if name not in tools}
        if _narrows(caller := caller_in(callers, tools.source.prefix)):
            await tools.act_for(caller)
    if any(name.endswith("query_data") for name in loose) and any(map(_narrows, callers.values())):
        raise ConfigurationError(
            "query_data would tell this Caller of the toolset's own data sets. Give the Agent the "
            "AlgentaToolset itself, not a list of its tools or a SearchableToolset around it."
        )


def _narrows(caller: object) -> TypeGuard[Caller]:
    return isinstance(caller, Caller) and bool(caller.api_key or caller.guardrails)


def _spare_a_copy(state: State) -> None:
    """Haystack would copy all of `hook_context` for each read, and that can hold a socket."""
    if (state.data.get("hook_context") or {}).keys() - (callers := run_of(state).callers).keys():
        state.data[CALLERS_IN_STATE] = callers


class AlgentaGovernanceHook(_Saved):
    """An `after_tool` hook that raises `AlgentaToolDenied` when the step that just ran met a denial."""

    allowed_hook_points = ("after_tool",)

    def run(self, state: State) -> None:
        """Read what came over the wire in this step. Another hook may have rewritten the messages."""
        run = run_of(state)
        outcomes, run.executions = run.executions, []
        if blocked := next((o for o in outcomes if isinstance(o, ExecutionBlocked)), None):
            receipts = [o for o in outcomes if isinstance(o, ExecutionReceipt)]
            unknowns = [o for o in outcomes if isinstance(o, ExecutionUnknown)]
            pending = state.data.get(PENDING_KEY, ())
            raise AlgentaToolDenied(blocked, state.data.get("messages") or [], receipts, unknowns, pending)

    async def run_async(self, state: State) -> None:
        """`run`, for async agents."""
        self.run(state)


def build_algenta_governance_hooks(hooks: Mapping[Any, Sequence[Any]] | None = None) -> dict[Any, list[Any]]:
    """The value for `Agent(hooks=...)` that stops the Agent with `AlgentaToolDenied` at a denial.

    Args:
        hooks: Your own hooks, by hook point. They run before these.
    """
    joined = {point: list(own) for point, own in (hooks or {}).items()}
    joined.setdefault("before_run", []).append(AlgentaCallerHook())
    joined.setdefault("after_tool", []).append(AlgentaGovernanceHook())
    return joined
