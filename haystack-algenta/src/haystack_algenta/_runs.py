"""What an Agent's run has of its own: its callers, and what it has written."""

import uuid
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar, Token
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary, ref

from haystack.components.agents import State

from algenta_contract import Caller, ConfigurationError, ExecutionOutcome
from algenta_contract.adapter import Outcome, Pending, Run

CALLER_KEY, PENDING_KEY = "algenta", "algenta_pending"
CALLERS_IN_STATE = "algenta_callers"


@dataclass
class AgentRun:
    """One for each State. An Agent that runs as another's tool shares that one's `run` and callers.

    Attributes:
        executions: How the executions since the last hook ended on the wire, whatever the messages say.
    """

    state: ref[State]
    parent: "AgentRun | None"
    run: Run
    callers: dict[str, Any]
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    executions: list[ExecutionOutcome] = field(default_factory=list)

    def saw(self, outcome: Outcome) -> None:
        """Remember an outcome, here and in the enclosing runs. A pending execution ends them."""
        if isinstance(outcome, Pending) and outcome.execution and (state := self.state()):
            waiting = state.data[PENDING_KEY] = state.data.get(PENDING_KEY) or []
            if all(other.id != outcome.execution.id for other in waiting):
                waiting.append(outcome.execution)
            state.set("stop_run", PENDING_KEY)
        elif execution := getattr(outcome, "execution", None):
            self.executions.append(execution)
        (self.parent or self.run).saw(outcome)


_runs: WeakKeyDictionary[State, AgentRun] = WeakKeyDictionary()
# Haystack copies the context for each tool call, so an Agent that is a tool finds the run that called it.
_entered: ContextVar[tuple[AgentRun, list[Token[Any]]] | None] = ContextVar("algenta_run", default=None)


def run_of(state: State) -> AgentRun:
    """The run that a State belongs to."""
    if (known := _runs.get(state)) is None:
        parent, callers = _enclosing(), callers_in(state.data.get("hook_context"))
        known = _runs[state] = AgentRun(ref(state), parent, parent.run if parent else Run(), callers)
    return known


def enter(state: State) -> AgentRun:
    """Make a run the one that encloses whatever its tools run."""
    forget_last_run()
    tokens: list[Token[Any]] = []
    tokens.append(_entered.set((run := run_of(state), tokens)))
    return run


def forget_last_run() -> None:
    """Call this as a run starts. One that was entered in this very context, not a parent of it, is over."""
    if entered := _entered.get():
        with suppress(ValueError, RuntimeError):
            _entered.reset(entered[1][0])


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


def _enclosing() -> AgentRun | None:
    entered = _entered.get()
    return entered[0] if entered and entered[0].state() else None
