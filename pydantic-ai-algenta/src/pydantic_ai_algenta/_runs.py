"""An agent run, and the runs that enclose it. An agent that a tool delegates to is part of that run."""

from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic_ai import RunContext

from algenta_contract import LedgerEntry, PendingExecution
from algenta_contract.adapter import EXECUTE_DECISION, PENDING_KEY, Outcome, Request, Run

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
        by, shown = given.get("approved_by"), given.get(PENDING_KEY)
        approval = ctx.tool_call_approved, by and str(by), shown and PendingExecution.model_validate(shown)
        step = f"{ctx.run_id}:{ctx.run_step}"
        return Request(name, arguments, ctx.tool_call_id, self.run, step, *approval)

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


@dataclass
class OpenRun:
    """One toolset's part in an agent run that is under way."""

    toolset_id: str
    engine: str
    run_id: str | None
    state: RunState
    identify: Callable[[], Awaitable[Identity]]
    is_open: bool = False

    def open(self) -> None:
        """Let the tools of this run find it. They run in copies of the present context."""
        self.is_open = True
        _open_runs.set((*(run for run in _open_runs.get() if run.is_open and run is not self), self))


_open_runs: ContextVar[tuple[OpenRun, ...]] = ContextVar("algenta_runs", default=())


def find_enclosing(engine: str, toolset_id: str | None, run_id: str | None) -> OpenRun | None:
    """The nearest other run that has a toolset on this engine. Of several, it prefers the same id."""
    runs = [run for run in _open_runs.get() if run.is_open and run.engine == engine and run.run_id != run_id]
    nearest = [run for run in runs if run.run_id == runs[-1].run_id]
    return max(nearest, key=lambda run: run.toolset_id == toolset_id, default=None)
