"""A call, and each way in which it can end."""

import uuid
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from . import _json
from ._entry import LedgerEntry
from ._order import Order
from ._outcomes import ExecutionBlocked, ExecutionOutcome, ExecutionReceipt, ExecutionUnknown
from ._pending import PendingExecution
from ._profiles import EXECUTE_DECISION, SIMULATE

RecoverableBy = Literal["model", "developer"] | None
"""Who can make a call work, if anyone: the model with other arguments, or the developer."""

RECORD_LINE = "\nRecord: "
"""Starts the last line of a declared action's result, from which a stored history gives the typed outcome."""


@dataclass
class Run:
    """One agent run. It is small, plain data, so a durable workflow can pass it with each call.

    Attributes:
        user: The framework's own id for the user, for when the `Caller` has none.
        conversation_id: The framework's own id for the conversation.
        earlier_orders: The orders that the conversation mentions, where the framework gives it no id.
            They can only hold an order back, so a forged one gains nothing.
        unanswered: The run was not told how one of its orders ended.
    """

    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    user: str | None = None
    conversation_id: str | None = None
    earlier_orders: tuple[str, ...] = ()
    unanswered: bool = False

    def record(self, outcome: "Outcome") -> None:
        """Remember how a call ended."""
        self.unanswered |= isinstance(outcome, Unknown) and outcome.execution is not None


@dataclass(frozen=True)
class Request:
    """One call of one tool.

    Attributes:
        call_id: The model's id for the call.
        step: Names the step of the agent that calls. With it, a repeat of the call gets the recorded outcome.
        approved: The application says that a person approved this call.
        shown: What that person saw, if the application has kept it.
        needs_approval: The application will ask a person, whatever `require_approval` says.
        resumed: An earlier attempt at this call may have been sent, by a worker that is gone.
        evidence: The entry of the simulation or decision that the call names, from a durable workflow
            whose workers may not share a ledger.
        previous_order: That workflow's latest order. A ledger that lacks it cannot judge the next.
        meta: For the MCP request's `_meta`.
        dropped: Set by the pipeline: the arguments that the caller may not give.
        questions: Set by the pipeline: `scopes_of_question` for an order's call, as it came.
        destination: Set by a rule: the webhook's name.
    """

    tool: str
    arguments: dict[str, Any]
    call_id: str | None = None
    run: Run = field(default_factory=Run)
    step: str | None = None
    approved: bool = False
    approved_by: str | None = None
    shown: PendingExecution | None = None
    needs_approval: bool = False
    resumed: bool = False
    evidence: LedgerEntry | None = None
    previous_order: str | None = None
    meta: dict[str, Any] = field(default_factory=dict)
    dropped: tuple[str, ...] = ()
    questions: tuple[str, ...] = ()
    destination: str | None = None

    def with_arguments(self, /, **arguments: Any) -> Self:
        """A copy with these arguments set, or removed where they are `None`."""
        merged = {**self.arguments, **arguments}
        return replace(self, arguments={name: value for name, value in merged.items() if value is not None})


@dataclass(frozen=True, kw_only=True)
class _Outcome:
    """Each kind has `text`, which is what the model is told, and `status`, which is the audit log's word.

    Attributes:
        entry: The ledger's entry, if the call has one.
        order: The order that the call placed or repeated.
        summary: For a declared action, the plain lines that say what was or was not ordered.
        envelope: The engine's MCP result, where it is passed on as it came.
        cause: The exception behind a failure that is the developer's. Its text is not for the model.
    """

    entry: LedgerEntry | None = None
    order: Annotated[Order | None, Field(exclude=True)] = None
    summary: str | None = None
    envelope: Annotated[dict[str, Any] | None, Field(exclude=True)] = None
    cause: Annotated[Any, Field(exclude=True)] = None

    def _describe(self, execution: ExecutionOutcome) -> str:
        record = write_outcome(execution)
        return f"{self.summary}{RECORD_LINE}{record}" if self.summary else record


@dataclass(frozen=True)
class Data(_Outcome):
    """The engine answered with a result."""

    text: str
    status: Literal["ok"] = "ok"

    @cached_property
    def value(self) -> Any:
        """The result, parsed if it is JSON of a depth that can be."""
        try:
            return _json.parse(self.text)
        except ValueError:
            return self.text


@dataclass(frozen=True)
class Executed(_Outcome):
    """The engine called the webhook. `value` is the receipt as it came."""

    value: dict[str, Any]
    status: Literal["delivered", "failed"]

    @classmethod
    def of(cls, payload: dict[str, Any]) -> Self:
        """The outcome that a receipt stands for."""
        return cls(payload, "delivered" if payload.get("execution_status") == "delivered" else "failed")

    @property
    def execution(self) -> ExecutionReceipt:
        """The typed receipt."""
        return ExecutionReceipt.from_payload(self.value)

    @property
    def text(self) -> str:
        """The receipt, in a form that can be read back from a history."""
        return self._describe(self.execution)


@dataclass(frozen=True)
class Blocked(_Outcome):
    """A gate denied the order."""

    execution: ExecutionBlocked
    status: Literal["blocked"] = "blocked"

    @property
    def text(self) -> str:
        """The denial, without how to lift the gate."""
        return self._describe(self.execution)


@dataclass(frozen=True)
class Unknown(_Outcome):
    """A write was sent, and nothing says whether it took effect."""

    message: str
    execution: ExecutionUnknown | None = None
    status: Literal["unknown"] = "unknown"
    recoverable_by: None = None

    @classmethod
    def of(cls, tool: str, decision_id: object, cause: str) -> Self:
        """The outcome of a write that got no answer."""
        advice = (
            "It was only a simulation, so you may run it again."
            if tool == SIMULATE
            else "It may have taken effect. Do not repeat this call; tell the user, who can check."
        )
        message = f"{tool}: outcome unknown. {cause} {advice}"
        if tool != EXECUTE_DECISION:
            return cls(message)
        return cls(message, ExecutionUnknown(decision_id=str(decision_id or "").strip(), message=message))

    @property
    def text(self) -> str:
        """For an order, a form that can be read back from a history."""
        return self._describe(self.execution) if self.execution else self.message


@dataclass(frozen=True)
class Pending(_Outcome):
    """The call waits for an approval: ours, with the `execution` to show, or a wrapped toolset's."""

    execution: PendingExecution | None = None
    status: Literal["pending"] = "pending"

    @property
    def text(self) -> str:
        """It names the order, so that a conversation that goes on can learn what became of it."""
        order = f"Order {self.execution.id} is pending. " if self.execution else ""
        return f"This was not executed yet. {order}It waits for a person's approval. Do not call it again."


@dataclass(frozen=True)
class Refused(_Outcome):
    """A rule, a person or the clock stopped the call, and nothing was sent."""

    text: str
    recoverable_by: RecoverableBy = "model"
    status: Literal["refused", "rejected", "expired", "cancelled"] = "refused"

    @classmethod
    def of(cls, tool: str, reason: str, recoverable_by: RecoverableBy = "model") -> Self:
        """A refusal that says why."""
        return cls(f"{tool} was not sent. {reason}", recoverable_by)


@dataclass(frozen=True)
class Failed(_Outcome):
    """The call had no effect, for any other reason. `http_status` is that of the engine's error, if any."""

    text: str
    recoverable_by: RecoverableBy = None
    http_status: int | None = None
    status: Literal["error"] = "error"


Outcome = Data | Executed | Blocked | Unknown | Pending | Refused | Failed


def write_outcome(outcome: ExecutionOutcome) -> str:
    """An outcome as JSON for the model. Users store these texts, so each form must stay readable."""
    if isinstance(outcome, ExecutionBlocked):
        fields = outcome.model_dump(exclude={"override_hint"}, exclude_none=True)
        return _json.dump({"blocked": True, **fields, "advice": "Do not try again. Tell the user."})
    if isinstance(outcome, ExecutionUnknown):
        return _json.dump({"outcome_unknown": True, **outcome.model_dump(exclude_none=True)})
    return outcome.model_dump_json(exclude_defaults=True)
