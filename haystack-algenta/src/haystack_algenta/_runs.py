"""What an agent run has of its own: its callers, its orders' outcomes, and the run that it is a tool of."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary, ref

from haystack.components.agents import State

from algenta_contract import Caller, ConfigurationError
from algenta_contract.adapter import LEFT_RUNNING, PENDING_KEY, Outcome, Pending, Request, Run

from ._results import find_orders

CALLER_KEY = "algenta"

_MOST_EARLIER_ORDERS = 20
_HOLD_NOTHING_BACK = ("delivered", "blocked", "expired", "cancelled")
_GONE = object()
"""Stands for the caller of a tool's call that has ended."""


@dataclass
class AgentRun:
    """One run of an Agent. It lives as long as that run's State.

    Attributes:
        parent: The run that this one is a tool of.
        run: What the rules know of the run. A sub-agent shares its parent's, and so its limits.
        inherited: The parent's callers when this run began.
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
    outcomes: list[Outcome] = field(default_factory=list)
    delegated: dict[str, str] = field(default_factory=dict)
    confirmed: dict[tuple[str | None, str], list[tuple[Any, Outcome | None]]] = field(default_factory=dict)

    @property
    def data(self) -> dict[str, Any]:
        """The State's values, for as long as the Agent or a traceback holds it."""
        return state.data if (state := self.state()) else {}

    @property
    def callers(self) -> dict[str, Any]:
        """Those of its `hook_context`, or else the inherited ones."""
        return _read_callers(self.data.get("hook_context")) or self.inherited

    def build_request(self, tool: str, arguments: dict[str, Any], *, places_order: bool) -> Request:
        """A call of the present step. Haystack has no id for a conversation, so its orders stand for it."""
        if places_order:
            self.run.earlier_orders = tuple(self._find_binding_orders())[-_MOST_EARLIER_ORDERS:]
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
        if self.parent and outcome.order:
            self.parent.delegated[outcome.order.id] = outcome.order.status
        (self.parent or self.run).record(outcome)

    def _find_binding_orders(self) -> list[str]:
        """The orders in this and the enclosing conversations that can hold another back, rejections last."""
        orders: dict[str, str] = dict.fromkeys(self.run.earlier_orders, "")
        run: AgentRun | None = self
        while run:
            orders |= find_orders(run.data.get("messages", ()))
            run = run.parent
        binding = [order for order, status in orders.items() if status not in _HOLD_NOTHING_BACK]
        return sorted(binding, key=lambda order: orders[order] == "rejected")


_runs: WeakKeyDictionary[State, AgentRun] = WeakKeyDictionary()
_calling: ContextVar[Sequence[object]] = ContextVar("algenta_calling", default=())
"""The State of the run that the present code is a tool of, or `_GONE`, or nothing."""
_begun: ContextVar[tuple[ref[State], ...]] = ContextVar("algenta_begun", default=())
"""The runs that began in this context, the latest first. Some have ended, so nothing inherits from these."""


def get_run(state: State) -> AgentRun:
    """The run that a State belongs to. Without our hooks, it is first known at its first write."""
    if (run := _runs.get(state)) is None:
        parent = _get_calling_run()
        run = _runs[state] = AgentRun(ref(state), parent, parent.run if parent else Run(), find_callers(None))
    return run


def begin_run(state: State) -> AgentRun:
    """The run of a new State, which `find_asking_state` can find from now on."""
    _begun.set((ref(state), *(earlier for earlier in _begun.get() if earlier())))
    return get_run(state)


def find_asking_state(context: object, call_id: str | None) -> State | None:
    """The State of the run whose `ConfirmationHook` asks about a call. That hook shows a strategy none."""
    for begun in _begun.get():
        if (state := begun()) and state.data["hook_context"] is context:
            calls = (call for last in state.data["messages"][-1:] for call in last.tool_calls)
            if any(call.id == call_id for call in calls):
                return state
    return None


@contextmanager
def calling(state: State) -> Iterator[None]:
    """Enclose one call of a tool. An Agent or a tool of ours that runs inside it acts for this State's run.

    A task that the tool leaves behind has a copy of the variable, so its list is changed when the call ends.
    Cancelling does not end a call: a plain function goes on in its thread, and must keep its caller.
    """
    during_call: list[object] = [state]
    afterwards = [_GONE] if get_run(state).callers else []
    token = _calling.set(during_call)
    try:
        yield
        during_call[:] = afterwards
    except Exception:
        during_call[:] = afterwards
        raise
    finally:
        _calling.reset(token)


def _get_calling_run() -> AgentRun | None:
    return next((get_run(state) for state in _calling.get() if isinstance(state, State)), None)


def find_callers(context: Mapping[str, Any] | None) -> dict[str, Any]:
    """The callers of a `hook_context`, or else the enclosing run's."""
    if own := _read_callers(context):
        return own
    if parent := _get_calling_run():
        return parent.callers
    return {CALLER_KEY: _GONE} if _calling.get() else {}


def _read_callers(context: Mapping[str, Any] | None) -> dict[str, Any]:
    """The entries that are named `algenta` or `algenta_PREFIX`. A Caller anywhere else would be ignored."""
    own = {}
    for key, value in (context or {}).items():
        if str(key).partition("_")[0] == CALLER_KEY:
            own[key] = value
        elif isinstance(value, Caller):
            raise ConfigurationError(f"hook_context has a Caller under {key!r}. Put it under {CALLER_KEY!r}.")
    return own


def pick_caller(callers: Mapping[str, Any], prefix: str | None) -> Caller | None:
    """The caller for one toolset. One with a prefix looks under `algenta_PREFIX` first."""
    key = f"{CALLER_KEY}_{prefix}" if prefix and f"{CALLER_KEY}_{prefix}" in callers else CALLER_KEY
    if callers.get(key) is _GONE:
        raise ConfigurationError(LEFT_RUNNING)
    if key in callers and not isinstance(callers[key], Caller):
        kind = type(callers[key]).__name__
        raise ConfigurationError(f"hook_context[{key!r}] must be a Caller(...), not {kind}.")
    return callers.get(key)
