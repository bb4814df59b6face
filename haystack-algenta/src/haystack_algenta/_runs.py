"""What an Agent's run has of its own: its callers, and what it has written."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from haystack.components.agents import State

from algenta_contract import Caller, ConfigurationError, ExecutionOutcome
from algenta_contract.adapter import Outcome, Pending, Run

CALLER_KEY, PENDING_KEY = "algenta", "algenta_pending"
CALLERS_IN_STATE = "algenta_callers"


@dataclass
class AgentRun:
    """One for each State.

    Attributes:
        executions: How the executions since the last hook ended on the wire, whatever its messages say.
    """

    run: Run = field(default_factory=Run)
    executions: list[ExecutionOutcome] = field(default_factory=list)

    def saw(self, outcome: Outcome, state: State) -> None:
        """Remember an outcome. A pending execution ends the run after this step."""
        self.run.saw(outcome)
        if isinstance(outcome, Pending) and outcome.execution:
            waiting = state.data.setdefault(PENDING_KEY, [])
            if all(other.id != outcome.execution.id for other in waiting):
                waiting.append(outcome.execution)
            state.set("stop_run", PENDING_KEY)
        elif execution := getattr(outcome, "execution", None):
            self.executions.append(execution)


_runs: WeakKeyDictionary[State, AgentRun] = WeakKeyDictionary()


def run_of(state: State) -> AgentRun:
    """The run that a State belongs to."""
    return _runs.setdefault(state, AgentRun())


def caller_in(context: Mapping[str, Any] | None, prefix: str | None) -> Caller | None:
    """The caller in a `hook_context`. A toolset with a prefix looks under `algenta_PREFIX` first."""
    for key in (f"{CALLER_KEY}_{prefix}", CALLER_KEY)[not prefix :]:
        if key in (context or {}):
            if not isinstance(caller := (context or {})[key], Caller):
                raise ConfigurationError(
                    f"hook_context[{key!r}] must be a Caller(...), not {type(caller).__name__}."
                )
            return caller
    return None
