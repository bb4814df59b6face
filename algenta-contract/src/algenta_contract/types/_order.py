"""The order. Databases hold these fields by name, so none may be renamed.

`ledger/_states.py` has the table of its moves, and says why nothing is sent twice.
"""

import uuid
from datetime import datetime, timedelta
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from . import _json
from ._entry import Evidence, LedgerEntry, internal, public_fields
from ._outcomes import ExecutionBlocked, ExecutionReceipt
from ._pending import Moment, PendingExecution
from ._profiles import EXECUTE_DECISION
from ._secrets import REDACTED

OrderStatus = Literal[
    "pending", "sending", "delivered", "failed", "blocked", "unknown", "rejected", "expired", "cancelled"
]
"""The state of an order."""

ENTRY_OUTCOMES = {"sending": "unknown", "cancelled": "error"}
"""The states for which the list of calls has another word."""
_LONGEST_LINE = 200
STOPPED = "Its sender stopped before an answer came."


def new_order_id() -> str:
    """A random id, short enough for a person to copy."""
    return f"ord_{uuid.uuid4().hex[-20:]}"


class OrderEvent(BaseModel):
    """One move of an order.

    ```python
    for event in order.events:
        print(event.time, event.status, event.by)
    ```
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    time: Moment
    """When, in UTC."""
    status: OrderStatus
    """The state that the order moved to."""
    by: str | None = None
    """The person who asked, answered or stepped in. `None` where the engine or the clock moved it."""
    reason: str | None = None
    """Why."""


class Order(BaseModel):
    """One order: its terms, which never change, and what has become of it. It holds no secret.

    ```python
    for order in toolset.orders.find(status="pending"):
        print(order.id, order.action, order.arguments, order.amount)
    ```
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    id: str
    """The order's id. A receiver can use it as an idempotency key."""
    organization: str
    """The engine's id for the organisation that the key belongs to."""
    tenant: str | None = None
    """The name in the `Caller`."""
    user: str | None = None
    """Who asked."""
    request_id: str | None = None
    """The `request_id` of their `Caller`."""
    conversation_id: str | None = None
    """The framework's id for the conversation, if it has one."""
    action: str | None = None
    """The declared action's name. Without one, the words of whoever logged the decision."""
    arguments: dict[str, Any] = {}
    """The action's validated arguments. Without a declared action, the call's `metadata`."""
    amount: float | None = None
    """What it counts against a `Budget`."""
    metadata: dict[str, Any] = {}
    """The `Caller`'s metadata, which goes to the webhook too."""
    destination: str
    """The webhook's name, or its host if the call gave a URL."""
    evidence: Evidence = Evidence.model_construct()
    """The simulation and the decision that the gates check."""
    created_at: Moment
    """When it was asked for."""
    expires_at: Moment
    """When its evidence becomes too old to be sent on."""

    events: tuple[OrderEvent, ...] = ()
    """Each move, oldest first."""
    receipt: ExecutionReceipt | None = None
    """The receipt, once it is `delivered` or `failed`."""
    denial: ExecutionBlocked | None = None
    """The gate's denial, while it is `blocked`."""
    approved_by: str | None = None
    """Who approved it."""
    rejected_by: str | None = None
    """Who rejected it."""
    rejections: tuple[str, ...] = ()
    """What a person had rejected before in the same agent run, request or conversation."""
    duplicate: bool = False
    """`orders.place()` was asked for this order again, and ordered nothing new."""

    # More terms.
    owner: str = internal("")
    agent_run: str | None = internal()
    call_id: str | None = internal()
    trace_id: str | None = internal()
    declared: bool = internal(False)
    twin_key: str = internal("")
    scenario_key: str | None = internal()
    webhook_digest: str | None = internal()
    webhook_url: str | None = internal()  # Only one that the model wrote, which is no secret.
    webhook_timeout: float | None = internal()
    signed: bool = internal(False)
    allow_self_approval: bool = internal(True)
    # The budget that it was asked for under. An operator who retries it has no guardrails.
    budget_limit: float | None = internal()
    budget_seconds: float | None = internal()
    # How many seconds after its last move a rule still counts it. `None` is for ever.
    counts_for: float | None = internal()
    # What ledger format 1 had in place of `webhook_digest`.
    seal: dict[str, Any] | None = internal()

    # More state. Scopes name agent runs, requests, conversations, steps and calls.
    placed_in: tuple[str, ...] = internal(())
    asked_in: tuple[str, ...] = internal(())
    lease_expires_at: Moment | None = internal()
    # An execution that the engine's record showed before the latest send.
    earlier_receipt: ExecutionReceipt | None = internal()
    # A person had it sent again although an earlier send may have acted.
    retried_in_doubt: bool = internal(False)

    @property
    def status(self) -> OrderStatus:
        """Its state."""
        return self.events[-1].status

    @property
    def decision_id(self) -> str | None:
        """The engine's id for the decision."""
        return self.evidence.decision_id

    @property
    def may_have_acted(self) -> bool:
        """Whether nobody knows if the webhook acted. It can act and then time out, or fail with a 5xx."""
        if self.status != "failed":
            return self.status in ("sending", "unknown")
        code = self.receipt and self.receipt.response_code
        return not code or code == 408 or code >= 500 or self.retried_in_doubt

    @property
    def payload(self) -> dict[str, Any]:
        """What is added to the webhook's payload, apart from the signature."""
        terms = {"id": self.id, "action": self.action, "arguments": self.arguments, "amount": self.amount}
        return {**({"order": terms} if self.declared else self.arguments), **self.metadata}

    @property
    def tool(self) -> str:
        """The tool with which it was asked for."""
        return self.action if self.declared and self.action else EXECUTE_DECISION

    def describe(self) -> str:
        """What is ordered, on one line. Long arguments are cut."""
        arguments = ", ".join(f"{name}={_json.dump(value)}" for name, value in self.arguments.items())
        action = self.action or self.decision_id or ""
        text = f"{action}({arguments})" if arguments or self.declared else action
        return text if len(text) <= _LONGEST_LINE else f"{text[: _LONGEST_LINE - 3]}..."

    def describe_rejection(self) -> str:
        """Who rejected it, and why."""
        reason = self.events[-1].reason
        return f"{self.rejected_by or 'A person'} rejected it" + (f": {reason}" if reason else ".")

    def to_pending(self) -> PendingExecution:
        """What an approver is shown. It can go to a browser, so it leaves the `Caller`'s metadata out."""
        copied = ("id", "action", "arguments", "amount", "destination", "webhook_url", "tenant", "user")
        evidence = self.evidence
        return PendingExecution(
            **{name: getattr(self, name) for name in copied},
            **evidence.model_dump(include={"run_id", "rationale", "inputs", "recommendation", "simulations"}),
            **evidence.numbers,  # type: ignore[arg-type]
            decision_id=self.decision_id or "",
            metadata={} if self.declared else self.arguments,
            request_id=self.request_id or self.conversation_id,
            rejections=list(self.rejections),
            created_at=self.created_at,
            expires_at=self.expires_at,
        )

    def to_entry(self) -> LedgerEntry:
        """The order as one of the ledger's calls."""
        copied = ("id", "tenant", "user", "action", "arguments", "amount", "destination", "receipt")
        copied_too = ("approved_by", "rejected_by", "agent_run", "call_id", "trace_id", "organization")
        was_asked = any(event.status == "pending" for event in self.events)
        return LedgerEntry(
            **dict(self.evidence) | {name: getattr(self, name) for name in (*copied, *copied_too)},
            sent_at=self.created_at.timestamp(),
            tool=EXECUTE_DECISION,
            outcome=ENTRY_OUTCOMES.get(self.status, self.status),
            request_id=self.request_id or self.conversation_id,
            metadata=self.payload,
            gate=self.denial.gate if self.denial else None,
            pending=self.to_pending().model_copy(update={"webhook_url": None}) if was_asked else None,
            message=self.events[-1].reason,
        )

    def to_dict(self) -> dict[str, Any]:
        """The documented attributes, as JSON values."""
        derived = {"status": self.status, "decision_id": self.decision_id}
        return {"id": self.id, **derived, **public_fields(self), "evidence": public_fields(self.evidence)}

    def changed(self, **fields: Any) -> Self:
        """A copy with other values. The store refuses one whose terms differ."""
        return self.model_copy(update=fields)

    def moved(
        self, status: OrderStatus, time: datetime, by: str | None = None, reason: str | None = None
    ) -> Self:
        """A copy with one more event. The store refuses a move that its table lacks."""
        event = OrderEvent(time=time, status=status, by=by, reason=reason)
        return self.changed(events=(*self.events, event), lease_expires_at=None, receipt=None, denial=None)

    def leased(self, now: datetime, seconds: float, by: str | None) -> Self:
        """A copy that one sender may send, within so many seconds."""
        return self.moved("sending", now, by).changed(lease_expires_at=now + timedelta(seconds=seconds))

    def with_receipt(
        self, receipt: ExecutionReceipt, now: datetime, by: str | None = None, reason: str | None = None
    ) -> Self:
        """A copy that is `delivered` or `failed`, as the receipt says."""
        moved = self.moved("delivered" if receipt.is_delivered() else "failed", now, by, reason)
        return moved.changed(
            receipt=receipt.model_copy(update={"order_id": self.id, "webhook_url": REDACTED})
        )

    def as_of(self, now: datetime) -> Self:
        """The order after the two moves that time makes. They need no writer, who may be dead."""
        if self.lease_expires_at and self.lease_expires_at <= now:
            return self.moved("unknown", self.lease_expires_at, reason=STOPPED)
        if self.status == "pending" and self.expires_at <= now:
            return self.moved("expired", self.expires_at, reason="Nobody answered in time.")
        return self


def twin_key(user: str | None, destination: str | None, subject: str | Evidence, arguments: Any) -> str:
    """What two orders of one tenant share if they are the same order.

    Args:
        subject: The declared action's name, or else the evidence. Then the action's words count, in any
            case and spacing, with what was simulated. A decision that was logged elsewhere has only its id.
    """
    what: Any = subject
    if isinstance(subject, Evidence):
        # The same scenario is simulated whatever the number of draws, and the order of its variables.
        inputs = _json.canonical(subject.inputs or {})
        variables = sorted(inputs.get("variables", ()), key=_json.digest)
        formula = "".join(inputs.get("objective_function", "").split())
        words = " ".join((subject.action or "").casefold().split())
        is_ours = subject.log_id or subject.inputs
        what = [words, variables, formula, subject.details] if is_ours else [subject.decision_id]
    return _json.digest(user, destination, what, _json.canonical(arguments))
