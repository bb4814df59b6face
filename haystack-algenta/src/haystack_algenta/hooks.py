"""The hooks: one offers each caller its own tools, and one turns a denial into an exception."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from haystack import default_to_dict
from haystack.components.agents import State
from haystack.dataclasses import ChatMessage

from algenta_contract import (
    AlgentaError,
    ExecutionBlocked,
    ExecutionReceipt,
    ExecutionUnknown,
    PendingExecution,
)
from algenta_contract.adapter import EXECUTE_DECISION, PENDING_KEY, Blocked, Gateway

from ._binding import bind_tools
from ._results import ORDERS_KEY, build_answer_message, connecting, find_orders
from ._runs import begin_run, get_run
from ._settings import read_saved
from ._tools import AlgentaTool
from .toolset import RunTools


class AlgentaToolDenied(AlgentaError):
    """A gate denied an order, and the Agent was stopped.

    ```python
    try:
        agent.run(messages=messages)
    except AlgentaToolDenied as denied:
        print(denied.gate, denied.blocked.message)
    ```

    Attributes:
        gate: The gate's name.
        blocked: The denial. If a step had several, this is the first.
        messages: The conversation so far, with every result of the denied step.
        receipts: The receipts of orders that ran in the same step.
        unknowns: The orders of the same step whose answer was lost.
        pending: The orders of the same step that wait for approval.
        tool: The action that was denied, or `execute_decision`.
    """

    def __init__(
        self,
        blocked: ExecutionBlocked,
        messages: Sequence[ChatMessage] = (),
        receipts: Sequence[ExecutionReceipt] = (),
        unknowns: Sequence[ExecutionUnknown] = (),
        pending: Sequence[PendingExecution] = (),
        tool: str = EXECUTE_DECISION,
    ) -> None:
        super().__init__(blocked)
        self.gate, self.blocked = blocked.gate, blocked
        self.messages, self.receipts, self.unknowns = list(messages), list(receipts), list(unknowns)
        self.pending, self.tool = list(pending), tool

    def __str__(self) -> str:
        return f"The {self.gate} gate denied {self.tool}: {self.blocked.message}"


class _Saved:
    """A hook that has no settings to save."""

    def to_dict(self) -> dict[str, Any]:
        """Save the hook."""
        return default_to_dict(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Load the hook."""
        return cls(**read_saved(data, "init_parameters", set()))


class AlgentaCallerHook(_Saved):
    """A `before_run` hook that starts an agent run for its `Caller`.

    It offers the model that caller's tools, destinations and data sets, and hands the caller down to any
    Agent that this one runs as a tool. If a pending order of the conversation has been answered since, it
    tells the model.

    ```python
    Agent(chat_generator=model, tools=toolset, hooks={"before_run": [AlgentaCallerHook()]})
    ```
    """

    allowed_hook_points = ("before_run",)

    def run(self, state: State) -> None:
        """Start the agent run."""
        for tools, gateway in _start(state):
            with connecting():
                tools.offer(gateway.tools())
            if waiting := _find_pending(state):
                state.set("messages", Gateway.wait(_recall(gateway, waiting)))

    async def run_async(self, state: State) -> None:
        """`run`, for async agents."""
        for tools, gateway in _start(state):
            with connecting():
                tools.offer(await gateway.tools_async())
            state.set("messages", await _recall(gateway, _find_pending(state)))


def _start(state: State) -> list[tuple[RunTools, Gateway]]:
    """Begin the run. Gives each of our toolsets that the Agent was given itself, and its caller's gateway."""
    run = begin_run(state)
    bind_tools(state)
    toolsets = [tool.offered_by for tool in run.data["tools"] if isinstance(tool, AlgentaTool)]
    return [(tools, tools.source._gateway_among(run.callers)) for tools in toolsets if tools]


def _find_pending(state: State) -> list[str]:
    return [order for order, status in find_orders(state.data["messages"]).items() if status == "pending"]


async def _recall(gateway: Gateway, orders: list[str]) -> list[ChatMessage]:
    """A message for each of these orders that no longer waits."""
    messages = []
    for order in orders:
        if (outcome := await gateway.recall(order)) and outcome.status != "pending":
            messages.append(build_answer_message(order, outcome))
    return messages


class AlgentaGovernanceHook(_Saved):
    """An `after_tool` hook that raises `AlgentaToolDenied` when the step that just ran met a denial.

    ```python
    hooks = {"before_run": [AlgentaCallerHook()], "after_tool": [AlgentaGovernanceHook()]}
    ```
    """

    allowed_hook_points = ("after_tool",)

    def run(self, state: State) -> None:
        """Raise at a denial, and note the sub-agents' orders in the step's last message.

        It reads what came over the wire, because another hook may have rewritten the messages.
        """
        run = get_run(state)
        outcomes, run.outcomes = run.outcomes, []
        messages = state.data.get("messages") or []
        if run.delegated and messages and messages[-1].tool_call_result:
            messages[-1].meta[ORDERS_KEY], run.delegated = run.delegated, {}
        if denial := next((outcome for outcome in outcomes if isinstance(outcome, Blocked)), None):
            executions = [getattr(outcome, "execution", None) for outcome in outcomes]
            raise AlgentaToolDenied(
                denial.execution,
                messages,
                receipts=[one for one in executions if isinstance(one, ExecutionReceipt)],
                unknowns=[one for one in executions if isinstance(one, ExecutionUnknown)],
                pending=state.data.get(PENDING_KEY, ()),
                tool=denial.order.tool if denial.order else EXECUTE_DECISION,
            )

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
