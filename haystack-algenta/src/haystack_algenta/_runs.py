"""What an agent run has of its own: its callers, and how its orders have ended."""

import asyncio
import threading
import uuid
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary, ref

from haystack.components.agents import State

from algenta_contract import Caller, ConfigurationError
from algenta_contract.adapter import PENDING_KEY, Outcome, Pending, Request, Run

from ._results import orders_in

CALLER_KEY, CALLERS_IN_STATE = "algenta", "algenta_callers"
_MOST_EARLIER_ORDERS = 20


@dataclass
class AgentRun:
    """One for each State. An Agent that runs as another's tool shares that one's `run` and callers.

    Attributes:
        outcomes: How the orders since the last hook ended on the wire, whatever the messages say.
        confirmed: For a step and a tool, the arguments of each call that was put to a person at a
            `ConfirmationHook`, with the outcome that they were shown. An edited call has none.
    """

    state: ref[State]
    parent: "AgentRun | None"
    run: Run
    callers: dict[str, Any]
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    outcomes: list[Outcome] = field(default_factory=list)
    confirmed: dict[tuple[str | None, str], list[tuple[Any, Outcome | None]]] = field(default_factory=dict)

    @property
    def data(self) -> dict[str, Any]:
        """The State's values, for as long as the Agent or a traceback holds it."""
        return state.data if (state := self.state()) else {}

    def request(self, tool: str, arguments: dict[str, Any], *, places_order: bool) -> Request:
        """A call of the present step. Haystack has no id for a conversation, so its orders stand for it."""
        if places_order:
            mentioned = dict.fromkeys((*self.run.earlier_orders, *orders_in(self.data.get("messages", ()))))
            self.run.earlier_orders = tuple(mentioned)[-_MOST_EARLIER_ORDERS:]
        return Request(tool, arguments, run=self.run, step=f"{self.id}:{self.data.get('step_count')}")

    def record(self, outcome: Outcome) -> None:
        """Remember an outcome, here and in the enclosing runs. A pending order ends them."""
        if isinstance(outcome, Pending) and outcome.execution and (state := self.state()):
            waiting = state.data[PENDING_KEY] = state.data.get(PENDING_KEY) or []
            if all(other.id != outcome.execution.id for other in waiting):
                waiting.append(outcome.execution)
            state.set("stop_run", PENDING_KEY)
        elif getattr(outcome, "execution", None):
            self.outcomes.append(outcome)
        (self.parent or self.run).record(outcome)


_runs: WeakKeyDictionary[State, AgentRun] = WeakKeyDictionary()
_entered: ContextVar[tuple[AgentRun, object] | None] = ContextVar("algenta_run", default=None)
"""The last run that began in this context or one that it was copied from, and where its Agent runs."""


def run_of(state: State) -> AgentRun:
    """The run that a State belongs to."""
    if (known := _runs.get(state)) is None:
        parent, callers = _enclosing(), callers_in(state.data.get("hook_context"))
        known = _runs[state] = AgentRun(ref(state), parent, parent.run if parent else Run(), callers)
    return known


def enter(state: State) -> AgentRun:
    """Make a run the one that encloses whatever its tools run."""
    _entered.set((run := run_of(state), _present_worker()))
    return run


def forget_ended_run() -> None:
    """Call this where an Agent starts. Its tools get a copy of this context, where no run may linger."""
    if _enclosing() is None:
        _entered.set(None)


def entered_run() -> AgentRun | None:
    """The run whose hook is calling, if its Agent has our `before_run` hook."""
    return entered[0] if (entered := _entered.get()) else None


def _enclosing() -> AgentRun | None:
    """The run that the present code is a tool of.

    Haystack runs no hook when a run raises, so the variable can outlive its run. A run encloses this code
    only if it is waiting for its tools, and this is not where its Agent runs: each tool gets a thread or a
    task.
    """
    run, worker = _entered.get() or (None, None)
    if run is None or worker == _present_worker():
        return None
    waits_for_tools = any(message.tool_calls for message in run.data.get("messages", ())[-1:])
    return run if waits_for_tools else None


def _present_worker() -> object:
    try:
        return asyncio.current_task()
    except RuntimeError:
        return threading.current_thread()


def callers_in(context: Mapping[str, Any] | None) -> dict[str, Any]:
    """The callers of a `hook_context`, or else the enclosing run's."""
    own = {key: value for key, value in (context or {}).items() if f"{key}_".startswith(f"{CALLER_KEY}_")}
    for key, value in (context or {}).items():
        if isinstance(value, Caller) and key not in own:
            raise ConfigurationError(f"hook_context has a Caller under {key!r}. Put it under {CALLER_KEY!r}.")
    return own or (parent.callers if (parent := _enclosing()) else {})


def caller_in(context: Mapping[str, Any] | None, prefix: str | None) -> Caller | None:
    """The caller for one toolset. One with a prefix looks under `algenta_PREFIX` first."""
    callers = callers_in(context)
    for key in (f"{CALLER_KEY}_{prefix}", CALLER_KEY)[not prefix :]:
        if key in callers:
            if not isinstance(caller := callers[key], Caller):
                raise ConfigurationError(
                    f"hook_context[{key!r}] must be a Caller(...), not {type(caller).__name__}."
                )
            return caller
    return None
