"""An agent run, and the runs that enclose it. An agent that a tool delegates to is part of that run."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic_ai import RunContext
from pydantic_ai.capabilities import CombinedCapability, WrapperCapability
from pydantic_ai.tool_manager import ToolManager

from algenta_contract import LedgerEntry, PendingExecution
from algenta_contract.adapter import EXECUTE_DECISION, PENDING_KEY, Outcome, Request, Run

if TYPE_CHECKING:
    from ._engine import EngineToolset

Identity = dict[str, Any]
"""The `caller` and the credentials that an agent run has of its own."""


@dataclass
class RunState:
    """What an agent run remembers, whatever becomes of its messages.

    Attributes:
        evidence: Its simulations and decisions by the id that a later call names them with.
        previous_order: Its latest order.
    """

    run: Run
    evidence: dict[str | None, LedgerEntry] = field(default_factory=dict)
    previous_order: str | None = None

    @classmethod
    def of(cls, ctx: RunContext[Any]) -> "RunState":
        """The state of a run that has done nothing yet."""
        run_id = ctx.run_id or Run().id  # Temporal's sandbox forbids making a random id.
        return cls(Run(run_id, ctx.user_id and str(ctx.user_id), ctx.conversation_id))

    def request(self, name: str, arguments: dict[str, Any], ctx: RunContext[Any]) -> Request:
        """The call that a context stands for."""
        given = ctx.tool_call_metadata if isinstance(ctx.tool_call_metadata, Mapping) else {}
        approver, shown = given.get("approved_by"), given.get(PENDING_KEY)
        run = self.run
        if ctx.user_id and str(ctx.user_id) != run.user:  # A nested run can name a user of its own.
            run = replace(run, user=str(ctx.user_id))
        step = f"{ctx.run_id}:{ctx.run_step}"
        pending = shown and PendingExecution.model_validate(shown)
        approval = ctx.tool_call_approved, approver and str(approver), pending
        return Request(name, arguments, ctx.tool_call_id, run, step, *approval)

    def for_another_worker(self, request: Request) -> Request:
        """The call with what a worker needs that has another ledger. It does not grow with the run."""
        named = request.arguments.get("decision_id") or request.arguments.get("run_id")
        evidence = self.evidence.get(str(named).strip())
        return replace(request, evidence=evidence, previous_order=self.previous_order)

    def record(self, outcome: Outcome, *, answered: bool) -> None:
        """Remember how a call ended. A run that answers an order goes on from the one that asked for it."""
        self.run.record(outcome)
        if (entry := outcome.entry) and entry.tool == EXECUTE_DECISION:
            self.previous_order = entry.id
            self.run.id = (answered and entry.agent_run) or self.run.id
        elif entry and entry.outcome == "ok":
            self.evidence[entry.decision_id or entry.run_id] = entry.model_copy(update={"result": None})


@dataclass(eq=False)
class OpenRun:
    """One toolset's part in an agent run. While it is entered, code in that context can find it.

    Attributes:
        identify: Gives the run's caller and credentials.
        entries: How often it is entered. A task can outlive the run, and must then find it closed.
    """

    toolset_id: str | None
    engine: str
    run_id: str | None
    state: RunState
    identify: Callable[[], Awaitable[Identity]]
    entries: int = 0

    def __enter__(self) -> None:
        self.entries += 1
        _open_runs.set((*(run for run in _find_open() if run is not self), self))

    def __exit__(self, *error: object) -> None:
        self.entries -= 1


_open_runs: ContextVar[tuple[OpenRun, ...]] = ContextVar("algenta_runs", default=())


def _find_open() -> list[OpenRun]:
    """The open runs of this context, outermost first. A closed one stays in the variable for a while."""
    return [run for run in _open_runs.get() if run.entries]


def find_enclosing(engine: str, toolset_id: str | None, run_id: str | None) -> OpenRun | None:
    """The nearest other run that has a toolset on this engine. Of several, it prefers the same id."""
    runs = [run for run in _find_open() if run.engine == engine and run.run_id != run_id]
    nearest = [run for run in runs if run.run_id == runs[-1].run_id]
    return max(nearest, key=lambda run: run.toolset_id == toolset_id, default=None)


def join_run(toolset: "EngineToolset", ctx: RunContext[Any]) -> OpenRun:
    """A toolset's part in a run. A toolset that is built anew in each step takes over the last one's."""
    enclosing = find_enclosing(toolset.engine, toolset.id, ctx.run_id)
    key = toolset.id, toolset.engine, ctx.run_id
    identify = partial(toolset.identify, ctx, enclosing)
    late_runs = _LateRuns.of(ctx.tool_manager) if ctx.tool_manager else []
    for run in (*late_runs, *_find_open()):
        if (run.toolset_id, run.engine, run.run_id) == key:
            run.identify = identify
            return run
    run = OpenRun(*key, enclosing.state if enclosing else RunState.of(ctx), identify)
    late_runs.append(run)
    return run


@dataclass
class _LateRuns(WrapperCapability[Any]):
    """Shows a run's tools and output functions the toolsets that were opened after the run began.

    Pydantic AI enters such a toolset in a task of its own, whose context no tool inherits. But it calls
    every tool through its tool manager's capability, and hands that on from step to step.
    """

    runs: list[OpenRun] = field(default_factory=list)

    @classmethod
    def of(cls, manager: ToolManager[Any]) -> list[OpenRun]:
        """The list for a manager's run. The first use puts this capability round the manager's own."""
        if not isinstance(manager.root_capability, cls):
            manager.root_capability = cls(manager.root_capability or CombinedCapability([]))
        return manager.root_capability.runs

    async def wrap_tool_execute(self, ctx: RunContext[Any], **call: Any) -> Any:
        return await self._within_runs(super().wrap_tool_execute(ctx, **call))

    async def wrap_output_process(self, ctx: RunContext[Any], **call: Any) -> Any:
        return await self._within_runs(super().wrap_output_process(ctx, **call))

    async def _within_runs(self, work: Awaitable[Any]) -> Any:
        with ExitStack() as stack:
            for run in self.runs:
                stack.enter_context(run)
            return await work
