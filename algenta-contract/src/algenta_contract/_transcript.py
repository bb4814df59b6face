"""How outcomes stand in a conversation. Users store these texts, so each form must stay readable."""

from typing import Any

from . import _json
from ._outcomes import ExecutionBlocked, ExecutionOutcome, ExecutionUnknown
from ._profiles import SIMULATE
from ._replies import read_execution

OUTCOME_UNKNOWN = "outcome unknown"


def unknown_message(tool: str, cause: object) -> str:
    """What the model is told of a write that got no answer."""
    advice = (
        "It was only a simulation, so you may run it again."
        if tool == SIMULATE
        else "It may have taken effect. Do not repeat this call; tell the user, who can check."
    )
    return f"{tool}: {OUTCOME_UNKNOWN}. {cause} {advice}"


def write_outcome(outcome: ExecutionOutcome) -> str:
    """The text that the model reads of an outcome."""
    if isinstance(outcome, ExecutionBlocked):
        fields = outcome.model_dump(exclude={"override_hint"})
        return _json.dump({"blocked": True, **fields, "advice": "Do not try again. Tell the user."})
    if isinstance(outcome, ExecutionUnknown):
        return _json.dump({"outcome_unknown": True, **outcome.model_dump()})
    return outcome.model_dump_json()


def read_outcome(content: Any) -> ExecutionOutcome | None:
    """The outcome in the content of an `execute_decision` result, as text or parsed."""
    try:
        payload = _json.parse(content) if isinstance(content, str) else content
        match payload:
            case {"outcome_unknown": True, "decision_id": str(decision_id), "message": str(message)}:
                return ExecutionUnknown(decision_id=decision_id, message=message)
        return read_execution(payload)
    except ValueError:
        return None
