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

from algenta_contract import ConfigurationError, LedgerEntry, PendingExecution
from algenta_contract.adapter import EXECUTE_DECISION, LEFT_RUNNING, PENDING_KEY, Outcome, Request, Run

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
    """One toolset's part in an agent run. Code that runs, or is started, while it is entered can find it.

    Attributes:
        identify: Gives the run's caller and credentials.
        is_loaded: The run uses the toolset. If not, an override may have put another in its place.
        entries: How often it is entered. A task or a thread can outlive the run, and then finds none.
    """

    toolset: "EngineToolset"
    ctx: RunContext[Any]
    state: RunState
    identify: Callable[[], Awaitable[Identity]]
    is_loaded: bool
    entries: int = 0

    def __enter__(self) -> None:
        self.entries += 1
        _runs.set((*_runs.get(), self))

    def __exit__(self, *error: object) -> None:
        self.entries -= 1
        runs = list(_runs.get())
        if self in runs:  # A generator can be closed from another context.
            runs.remove(self)
        _runs.set(tuple(runs))


_runs: ContextVar[tuple[OpenRun, ...]] = ContextVar("algenta_runs", default=())
"""The runs that enclose the present code, or did when it was started, outermost first."""


def find_enclosing(toolset: "EngineToolset", run_id: str | None) -> OpenRun | None:
    """The nearest other run with a toolset on this engine. Raises if that had a caller, and has ended.

    Of a run's several toolsets, it prefers one that says who is calling, then one in use, then the same id.
    """
    others = (run for run in _runs.get() if run.toolset.engine == toolset.engine and run.ctx.run_id != run_id)
    runs = [run for run in others if run.entries or run.toolset.has_identity]
    nearest = max(
        (run for run in runs if run.ctx.run_id == runs[-1].ctx.run_id),
        key=lambda run: (run.toolset.has_identity, run.is_loaded, run.toolset.id == toolset.id),
        default=None,
    )
    if nearest is None or nearest.entries:
        return nearest
    if not toolset.has_identity:
        raise ConfigurationError(LEFT_RUNNING)
    return None


def join_run(toolset: "EngineToolset", ctx: RunContext[Any], *, is_loaded: bool = True) -> OpenRun:
    """A toolset's part in a run. A toolset that is built anew in each step takes over the last one's."""
    enclosing = find_enclosing(toolset, ctx.run_id)
    identify = partial(toolset.identify, ctx, enclosing)
    late_runs = _LateRuns.of(ctx.tool_manager) if ctx.tool_manager else []
    for run in (*late_runs, *(run for run in _runs.get() if run.entries and run.ctx.run_id == ctx.run_id)):
        if run.ctx.agent is not ctx.agent:
            raise ConfigurationError("A sub-agent needs a run_id of its own, to act for the enclosing run.")
        if _role_of(run.toolset) == _role_of(toolset):
            run.identify, run.is_loaded = identify, is_loaded
            return run
    run = OpenRun(toolset, ctx, enclosing.state if enclosing else RunState.of(ctx), identify, is_loaded)
    late_runs.append(run)
    return run


def _role_of(toolset: "EngineToolset") -> object:
    """What tells a toolset from the others of its run."""
    return toolset.id, toolset.engine, toolset.has_identity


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
