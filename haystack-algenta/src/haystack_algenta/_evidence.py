"""An Agent's conversation, as the contract's evidence check reads it."""

from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

from haystack.components.agents import State
from haystack.dataclasses import ChatMessage

from algenta_contract.adapter import LOG_DECISION, Evidence, PastCall, Result, find_evidence

# A step's results join the conversation only when all its calls are done. Until then, they stand here.
_this_step: WeakKeyDictionary[State, tuple[ChatMessage, list[PastCall]]] = WeakKeyDictionary()


class LogAttempt:
    """One `log_decision` call. Haystack runs the calls that take the State one at a time."""

    def __init__(self, arguments: dict[str, Any], state: State | None) -> None:
        self._arguments = arguments
        self._step: list[PastCall] = []
        self.evidence: Evidence | None = None
        if isinstance(state, State) and (messages := state.data.get("messages")):
            if state not in _this_step or _this_step[state][0] is not messages[-1]:
                _this_step[state] = messages[-1], []
            self._step = _this_step[state][1]
            self.evidence = find_evidence(arguments.get("run_id"), [*_past_calls(messages), *self._step])

    def ended(self, result: Result) -> Result:
        """Let the step's later calls see how this one ended."""
        ok = result.status == "ok"
        self._step.append(
            PastCall(LOG_DECISION, self._arguments, "succeeded" if ok else "failed", result.message)
        )
        return result


def _past_calls(messages: list[ChatMessage]) -> Iterator[PastCall]:
    for message in messages:
        for result in message.tool_call_results:
            call = result.origin
            yield PastCall(
                call.tool_name, call.arguments, "failed" if result.error else "succeeded", result.result
            )
