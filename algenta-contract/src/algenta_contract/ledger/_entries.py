"""How a write becomes an entry, and what its outcome adds."""

import time
import uuid
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from ..rules import Facts
from ..telemetry._tracing import trace_id
from ..types import _json
from ..types._calls import Blocked, Data, Executed, Failed, Outcome, Pending, Refused, Request, Unknown
from ..types._entry import LedgerEntry
from ..types._outcomes import ExecutionReceipt
from ..types._profiles import EXECUTE_DECISION, LOG_DECISION, NUMBERS, PROFILE_WRITES, SIMULATE
from ..types._secrets import REDACTED, Redactor

CALL, FLIGHT = "call:", "flight:"
"""The claims of one call of a framework, and of a decision while it is being executed."""


def opened(request: Request, facts: Facts, owner: str, timeout: float) -> LedgerEntry:
    """The entry of a write that is about to be sent."""
    tool, arguments, basis = request.tool, request.arguments, facts.basis
    known: dict[str, Any] = {}
    if tool == SIMULATE:
        known = {"inputs": arguments}
    elif tool == LOG_DECISION:
        known = _decision_in(arguments)
        known |= {"inputs": basis and basis.inputs, "simulations": request.run.simulations}
    elif tool == EXECUTE_DECISION:
        copied = ("run_id", "action", "rationale", "inputs", "numbers", "simulations")
        known = {name: getattr(basis, name) for name in copied} if basis else {}
        known |= {"metadata": arguments.get("metadata", {}), "earlier": basis and basis.receipt}
    return LedgerEntry(
        id=request.approval.id if request.approval else uuid.uuid4().hex,
        sent_at=time.time(),
        tool=tool,
        outcome="unknown",
        decision_id=arguments.get("decision_id"),
        user=request.user,
        request_id=request.request_id,
        agent_run=facts.agent_run,
        call_id=request.call_id,
        trace_id=trace_id(),
        approved_by=request.approved_by,
        destination=request.destination,
        pending=request.approval and request.approval.model_copy(update={"webhook_url": None}),
        scope=facts.scope,
        owner=owner,
        claims=request.claims,
        deadline=time.time() + timeout,
        fingerprint=_json.digest(arguments) if tool == EXECUTE_DECISION else "",
        **known,
    )


def closed(entry: LedgerEntry, outcome: Outcome, webhook_url: str | None = None) -> LedgerEntry:
    """The entry once its write has ended. It keeps only the claims of what may have happened."""
    claims = tuple(claim for claim in entry.claims if not claim.startswith(FLIGHT))
    of_the_call = tuple(claim for claim in claims if claim.startswith(CALL))
    if isinstance(outcome, Executed):
        outcome = Executed({**outcome.value, "webhook_url": REDACTED})
    elif isinstance(outcome, Pending) and outcome.execution:
        outcome = Pending(outcome.execution.model_copy(update={"webhook_url": None}))
    elif isinstance(outcome, Data) and entry.tool not in PROFILE_WRITES:
        outcome = Data('{"note":"This call was already made."}')  # Its result may be a new key.
    answer = outcome.to_plain()
    if webhook_url:
        outcome = Data.from_plain(answer := Redactor((), [webhook_url]).data(answer))
    learnt: dict[str, Any] = {}
    match outcome:
        case Data(value=dict(result)) if entry.tool == SIMULATE:
            numbers = _numbers({name: result.get(source) for name, source in NUMBERS.items()})
            learnt = {"run_id": _text(result.get("run_id")), "numbers": numbers}
        case Data(value=dict(result)) if entry.tool == LOG_DECISION:
            learnt = {"decision_id": _text(result.get("decision_id"))}
        case Executed():
            learnt = {"receipt": outcome.execution, "message": None}
        case Blocked(execution=denial):
            learnt = {"gate": denial.gate, "message": denial.message, "claims": of_the_call}
        case Pending(execution=pending):
            learnt = {"pending": pending, "claims": of_the_call if pending else ()}
        case Unknown():
            learnt = {"message": outcome.message}
        case Refused() | Failed():
            learnt = {"message": outcome.text, "claims": ()}
    ended = {"outcome": outcome.word, "deadline": None, "answer": answer, "claims": claims, "message": None}
    return replace(entry, **ended | learnt)


def recalled(entry: LedgerEntry) -> Outcome:
    """The outcome that an entry has recorded."""
    cause = "Its sender stopped before an answer came."
    outcome = (
        Data.from_plain(entry.answer) if entry.answer else Unknown.of(entry.tool, entry.decision_id, cause)
    )
    return replace(outcome, entry=entry)


def entry_of_record(record: Mapping[str, Any]) -> LedgerEntry:
    """The engine's record of a decision, in the form of an entry. It is not stored."""
    receipt = receipt_in(record)
    return LedgerEntry(
        id="",
        sent_at=time.time(),
        tool=LOG_DECISION,
        outcome="ok",
        receipt=ExecutionReceipt.from_payload(receipt) if receipt else None,
        **_decision_in(record),
    )


def receipt_in(record: Mapping[str, Any]) -> dict[str, Any] | None:
    """The receipt that the engine's record of a decision amounts to. A null status proves nothing."""
    if record.get("execution_status") not in ("delivered", "failed"):
        return None
    return {
        "decision_id": _text(record.get("id")),
        "webhook_url": REDACTED,
        "execution_status": record["execution_status"],
        "response_code": record.get("execution_response_code"),
        "executed_at": record.get("executed_at"),
        "read_back": True,
    }


def _decision_in(fields: Mapping[str, Any]) -> dict[str, Any]:
    texts = {"run_id": "run_id", "action": "chosen_action", "rationale": "rationale"}
    return {name: _text(fields.get(source)) for name, source in texts.items()} | {"numbers": _numbers(fields)}


def _numbers(fields: Mapping[str, Any]) -> dict[str, float]:
    return {name: v for name in NUMBERS if type(v := fields.get(name, "")) in (int, float) and abs(v) < 1e308}


def _text(value: object) -> str | None:
    return None if value is None else str(value)
