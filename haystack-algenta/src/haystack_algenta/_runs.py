"""What an agent run has of its own: its callers, how its orders have ended, and the run that it is a tool of.

Haystack passes nothing from an Agent to one that it runs as a tool, except a copy of its context variables.
So our `before_run` hook notes each run in one. No hook runs when an Agent raises, so that note can outlive
its run, and is believed only while `AgentRun.may_be_calling_us` holds.
"""

import asyncio
import threading
import uuid
from collections.abc import Awaitable, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary, ref

from haystack.components.agents import State

from algenta_contract import Caller, ConfigurationError
from algenta_contract.adapter import PENDING_KEY, Outcome, Pending, Request, Run

from ._results import orders_in
from ._tool import AlgentaTool

CALLER_KEY = "algenta"
RUN_KEY = "algenta_run"
"""Where the State has its run's id, by which a read finds its callers without a copy of `hook_context`."""

_MOST_EARLIER_ORDERS = 20
_HOLD_NOTHING_BACK = ("delivered", "blocked", "expired", "cancelled")


@dataclass
class AgentRun:
    """One for each State. An Agent that runs as another's tool shares that one's `run` and callers.

    Attributes:
        worker: The thread in which `Agent.run` waits, or the task in which `run_async` does.
        is_writing: One of our writes is under way. It can run the application's own functions.
        outcomes: How the orders since the last hook ended on the wire, whatever the messages say.
        delegated: The state of each order that its sub-agents have placed since then.
        confirmed: For a step and a tool, the arguments of each call that was put to a person at a
            `ConfirmationHook`, with the outcome that they were shown. An edited call has none.
    """

    state: ref[State]
    parent: "AgentRun | None"
    run: Run
    inherited: dict[str, Any]
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    worker: object = None
    is_writing: bool = False
    outcomes: list[Outcome] = field(default_factory=list)
    delegated: dict[str, str] = field(default_factory=dict)
    confirmed: dict[tuple[str | None, str], list[tuple[Any, Outcome | None]]] = field(default_factory=dict)

    @property
    def data(self) -> dict[str, Any]:
        """The State's values, for as long as the Agent or a traceback holds it."""
        return state.data if (state := self.state()) else {}

    @property
    def callers(self) -> dict[str, Any]:
        """Those of its `hook_context`, or else those that the enclosing run had when this one began."""
        return _own_callers(self.data.get("hook_context")) or self.inherited

    @property
    def awaited_tools(self) -> set[str]:
        """The tools that the model has called, and whose results are not in yet."""
        last = self.data.get("messages", ())[-1:]
        return {call.tool_name for message in last for call in message.tool_calls}

    def may_be_calling_us(self) -> bool:
        """Whether the present code can be one of this run's tools.

        Haystack gives each tool a thread or a task, so code in the run's own worker comes after the run.
        Our tools say when they are under way. Another's tool is taken to be, until its result is in.

        That leaves one wrong yes. The run raised while it awaited another's tool, the exception still exists,
        and the present code runs in a new task or thread with a copy of that run's context.
        """
        if self.worker in _present_workers():
            return False
        ours = {tool.name for tool in self.data.get("tools", ()) if isinstance(tool, AlgentaTool)}
        return self.is_writing or bool(self.awaited_tools - ours)

    def request(self, tool: str, arguments: dict[str, Any], *, places_order: bool) -> Request:
        """A call of the present step. Haystack has no id for a conversation, so its orders stand for it."""
        if places_order:
            self.run.earlier_orders = tuple(self._find_binding_orders())[-_MOST_EARLIER_ORDERS:]
        return Request(tool, arguments, run=self.run, step=f"{self.id}:{self.data.get('step_count')}")

    async def write(self, call: Awaitable[Outcome]) -> Outcome:
        """Await one of our writes. Haystack runs those one at a time."""
        self.is_writing = True
        try:
            return await call
        finally:
            self.is_writing = False

    def record(self, outcome: Outcome) -> None:
        """Remember an outcome, here and in the enclosing runs. A pending order ends them."""
        if isinstance(outcome, Pending) and outcome.execution and (state := self.state()):
            waiting = state.data[PENDING_KEY] = state.data.get(PENDING_KEY) or []
            if all(other.id != outcome.execution.id for other in waiting):
                waiting.append(outcome.execution)
            state.set("stop_run", PENDING_KEY)
        elif getattr(outcome, "execution", None):
            self.outcomes.append(outcome)
        if self.parent and outcome.order:
            self.parent.delegated[outcome.order.id] = outcome.order.status
        (self.parent or self.run).record(outcome)

    def _find_binding_orders(self) -> list[str]:
        """The orders in this and the enclosing conversations that can hold another back, rejections last."""
        orders: dict[str, str] = dict.fromkeys(self.run.earlier_orders, "")
        run: AgentRun | None = self
        while run:
            orders, run = orders | orders_in(run.data.get("messages", ())), run.parent
        binding = [order for order, status in orders.items() if status not in _HOLD_NOTHING_BACK]
        return sorted(binding, key=lambda order: orders[order] == "rejected")


runs_by_id: WeakValueDictionary[str, AgentRun] = WeakValueDictionary()
_runs: WeakKeyDictionary[State, AgentRun] = WeakKeyDictionary()
_begun: ContextVar[tuple[AgentRun, ...]] = ContextVar("algenta_runs", default=())
"""The runs that began in this context or in one that it was copied from, the latest first."""


def run_of(state: State) -> AgentRun:
    """The run that a State belongs to."""
    if (known := _runs.get(state)) is None:
        parent = _enclosing()
        known = AgentRun(
            ref(state), parent, parent.run if parent else Run(), parent.callers if parent else {}
        )
        _runs[state] = runs_by_id[known.id] = known
    return known


def begin(state: State, worker: object) -> AgentRun:
    """Make a run the one that encloses whatever its tools run."""
    forget_ended_runs()
    run = run_of(state)
    run.worker = worker
    _begun.set((run, *_begun.get()))
    # Haystack would copy all of `hook_context` for each read. It can hold a socket, or lack our callers.
    if state.data.get("hook_context", {}).keys() != run.callers.keys():
        state.data[RUN_KEY] = run.id
    return run


def forget_ended_runs() -> None:
    """Call this where an Agent starts. Its tools have other workers, where an ended run could seem alive."""
    alive = (run for run in _begun.get() if run.data)
    _begun.set(tuple(run for run in alive if not run.awaited_tools or run.may_be_calling_us()))


def run_with(context: object) -> AgentRun | None:
    """The run that has this very `hook_context`, if its Agent has our `before_run` hook."""
    return next((run for run in _begun.get() if run.data.get("hook_context") is context), None)


def _enclosing() -> AgentRun | None:
    """The run that the present code is a tool of."""
    return next(filter(AgentRun.may_be_calling_us, _begun.get()), None)


def _present_workers() -> Iterator[object]:
    yield threading.current_thread()
    with suppress(RuntimeError):  # This thread has no event loop.
        yield asyncio.current_task()


def callers_in(context: Mapping[str, Any] | None) -> dict[str, Any]:
    """The callers of a `hook_context`, or else the enclosing run's."""
    return _own_callers(context) or (parent.callers if (parent := _enclosing()) else {})


def _own_callers(context: Mapping[str, Any] | None) -> dict[str, Any]:
    own = {}
    for key, value in (context or {}).items():
        if str(key).partition("_")[0] == CALLER_KEY:
            own[key] = value
        elif isinstance(value, Caller):
            raise ConfigurationError(f"hook_context has a Caller under {key!r}. Put it under {CALLER_KEY!r}.")
    return own


def caller_in(callers: Mapping[str, Any], prefix: str | None) -> Caller | None:
    """The caller for one toolset. One with a prefix looks under `algenta_PREFIX` first."""
    key = f"{CALLER_KEY}_{prefix}" if prefix and f"{CALLER_KEY}_{prefix}" in callers else CALLER_KEY
    if key in callers and not isinstance(callers[key], Caller):
        kind = type(callers[key]).__name__
        raise ConfigurationError(f"hook_context[{key!r}] must be a Caller(...), not {kind}.")
    return callers.get(key)
