"""One write, as the ledger keeps it. Databases hold these fields by name, so none may be renamed."""

from datetime import UTC, datetime
from typing import Any

import msgspec

from . import _json
from ._outcomes import ExecutionReceipt
from ._pending import PendingExecution

_BOOKKEEPING = ("sent_at", "scope", "owner", "claims", "deadline", "answer", "fingerprint", "earlier")


class LedgerEntry(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A write and what became of it. It holds no key and no webhook URL.

    Attributes:
        id: The entry's own id.
        tool: The tool that was called.
        outcome: The audit log's word. It is `unknown` from just before the send until an answer comes.
        decision_id: The decision that was logged or executed.
        run_id: The simulation that was made, or that backs the decision.
        user: Who asked.
        request_id: In which request or conversation.
        agent_run: The agent's run that made the call.
        call_id: The model's id for the call, where the framework gives it.
        trace_id: The OpenTelemetry trace, in hex.
        approved_by: Who approved the execution.
        rejected_by: Who rejected it.
        action: The decision's action.
        rationale: The reason that was logged with it.
        inputs: The simulation's arguments.
        numbers: The simulation's or the decision's numbers, under `log_decision`'s names.
        simulations: How many simulations the run had made.
        destination: The webhook's name, or its host if the call gave a URL.
        metadata: What was added to the webhook's payload.
        gate: The gate that denied it.
        receipt: The receipt of an execution.
        pending: What the approver was shown.
        message: Why it was denied, rejected, failed or is unknown.
    """

    id: str
    sent_at: float  # Unix time. Temporal's sandbox lets a workflow read no datetime field.
    tool: str
    outcome: str
    decision_id: str | None = None
    run_id: str | None = None
    user: str | None = None
    request_id: str | None = None
    agent_run: str | None = None
    call_id: str | None = None
    trace_id: str | None = None
    approved_by: str | None = None
    rejected_by: str | None = None
    action: str | None = None
    rationale: str | None = None
    inputs: dict[str, Any] | None = None
    numbers: dict[str, float] = {}
    simulations: int = 0
    destination: str | None = None
    metadata: dict[str, Any] = {}
    gate: str | None = None
    receipt: ExecutionReceipt | None = None
    pending: PendingExecution | None = None
    message: str | None = None

    # A digest of the engine and key that the write used, and of those of the toolset that made it.
    scope: str = ""
    owner: str = ""
    # Names that no other entry can hold at the same time.
    claims: tuple[str, ...] = ()
    # While the write is under way: when its sender will have given up, in Unix time.
    deadline: float | None = None
    # The outcome as plain data, for a repeat of the call.
    answer: dict[str, Any] | None = None
    # A digest of the arguments that were sent.
    fingerprint: str = ""
    # An execution that the engine's record showed before this one was sent.
    earlier: ExecutionReceipt | None = None

    @property
    def time(self) -> datetime:
        """When the write was sent, in UTC."""
        return datetime.fromtimestamp(self.sent_at, UTC)

    def to_dict(self) -> dict[str, Any]:
        """The documented attributes, as JSON values."""
        fields = {"time": self.time, **msgspec.structs.asdict(self)}
        return dict(_json.to_plain({name: fields[name] for name in fields if name not in _BOOKKEEPING}))
