"""An Agent's conversation, as the contract's evidence check reads it."""

from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

from haystack.components.agents import State
from haystack.dataclasses import ChatMessage

from algenta_contract.adapter import LOG_DECISION, Evidence, PastCall, find_evidence

# A step's results join the conversation only when all its calls are done. Until then, they stand here.
_this_step: WeakKeyDictionary[State, tuple[ChatMessage, list[PastCall]]] = WeakKeyDictionary()


def claim_evidence(arguments: dict[str, Any], state: State | None) -> Evidence | None:
    """The evidence for a `log_decision` call. Later calls of the same step cannot use it again."""
    if not isinstance(state, State) or not (messages := state.data.get("messages")):
        return None
    step, calls = _this_step.get(state, (None, []))
    if step is not messages[-1]:
        calls = []
        _this_step[state] = messages[-1], calls
    evidence = find_evidence(arguments.get("run_id"), [*_past_calls(messages), *calls])
    if "numbers" in evidence:
        calls.append(PastCall(LOG_DECISION, arguments, "unanswered"))
    return evidence


def _past_calls(messages: list[ChatMessage]) -> Iterator[PastCall]:
    for message in messages:
        for result in message.tool_call_results:
            call = result.origin
            yield PastCall(
                call.tool_name, call.arguments, "failed" if result.error else "succeeded", result.result
            )
