"""A call, and each way in which it can end."""

import uuid
from collections.abc import Awaitable, Callable
from typing import Any, Literal, Self

import msgspec
from msgspec.structs import replace

from ..config._caller import NOBODY, Caller, name_of
from . import _json
from ._entry import LedgerEntry
from ._outcomes import ExecutionBlocked, ExecutionReceipt, ExecutionUnknown
from ._pending import PendingExecution
from ._profiles import EXECUTE_DECISION, SIMULATE
from ._transcript import write_outcome

Fixer = Literal["model", "developer"] | None
"""Who can make a call work, if anyone: the model with other arguments, or the developer."""


class Run(msgspec.Struct):
    """What one run of an agent has written. It is plain data, so a durable workflow can hold it.

    Attributes:
        user: The framework's own id for the user, for when the `Caller` has none.
        conversation_id: The framework's own, for when the `Caller` has no `request_id`.
        unanswered: The run was not told how one of its executions ended.
    """

    id: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)
    user: str | None = None
    conversation_id: str | None = None
    entries: list[LedgerEntry] = []
    unanswered: bool = False

    def saw(self, outcome: "Outcome") -> None:
        """Remember how a call ended."""
        if outcome.entry is not None:
            self.entries.append(outcome.entry)
        self.unanswered |= isinstance(outcome, Unknown) and outcome.execution is not None

    @property
    def simulations(self) -> int:
        """How many simulations it has made."""
        return len({entry.id for entry in self.entries if entry.tool == SIMULATE and entry.outcome == "ok"})


class Request(msgspec.Struct, frozen=True):
    """One call of one tool.

    Attributes:
        call_id: The model's id for the call.
        step: Names the step of the agent that calls. With it, a repeat of the call gets the recorded outcome.
        approved: The application says that a person approved this call.
        approval: What that person was shown, if the application has kept it.
        resumed: An earlier try at this call may have been sent, by a worker that is gone.
        meta: For the MCP request's `_meta`.
        dropped: Set on the path: the arguments that the caller may not give.
        claims: Set by rules: names that the ledger must grant before the call is sent.
        destination: Set by a rule: the webhook's name.
    """

    tool: str
    arguments: dict[str, Any]
    call_id: str | None = None
    caller: Caller = NOBODY
    run: Run = msgspec.field(default_factory=Run)
    step: str | None = None
    approved: bool = False
    approved_by: str | None = None
    approval: PendingExecution | None = None
    resumed: bool = False
    meta: dict[str, Any] = {}
    dropped: tuple[str, ...] = ()
    claims: tuple[str, ...] = ()
    destination: str | None = None

    @property
    def user(self) -> str | None:
        """Who is asking. An approval may come with the approver's `Caller`."""
        return (self.approval and self.approval.user) or self.caller.user or self.run.user

    @property
    def request_id(self) -> str | None:
        """The request or conversation that the call belongs to."""
        own = self.caller.request_id
        return own or (self.approval and self.approval.request_id) or self.run.conversation_id

    @classmethod
    def approving(cls, pending: PendingExecution, by: str | None, caller: Caller) -> Self:
        """The call that a pending execution stands for."""
        arguments = {
            "decision_id": pending.decision_id,
            "metadata": {k: v for k, v in pending.metadata.items() if k not in caller.metadata} or None,
            **(
                {"webhook_url": url} if (url := pending.webhook_url) else {"destination": pending.destination}
            ),
        }
        return cls(
            EXECUTE_DECISION,
            arguments,
            None,
            caller,
            approved=True,
            approved_by=name_of(by, "by"),
            approval=pending,
        )

    def changed(self, **changes: Any) -> Self:
        """A copy with other fields."""
        return replace(self, **changes)

    def sending(self, /, **arguments: Any) -> Self:
        """A copy with these arguments set, or removed where they are `None`."""
        merged = {**self.arguments, **arguments}
        return replace(self, arguments={name: value for name, value in merged.items() if value is not None})

    def to_plain(self) -> dict[str, Any]:
        """All but the arguments and the caller, which may hold a key, as JSON values."""
        fields = msgspec.structs.asdict(self)
        return dict(_json.to_plain({k: v for k, v in fields.items() if k not in ("arguments", "caller")}))

    @classmethod
    def from_plain(cls, data: dict[str, Any], arguments: dict[str, Any]) -> "Request":
        """The reverse of `to_plain`."""
        request: Request = _json.from_plain({**data, "arguments": {}}, cls)
        return replace(request, arguments=arguments)


class _Outcome(msgspec.Struct, frozen=True, tag=True, kw_only=True, omit_defaults=True):
    """Each kind has `text`, which is what the model is told, and `word`, which is the audit log's.

    Attributes:
        entry: The ledger's entry, if the call has one.
        envelope: The engine's MCP result, where it is passed on as it came.
    """

    entry: LedgerEntry | None = None
    envelope: dict[str, Any] | None = None

    def to_plain(self) -> dict[str, Any]:
        """All but the envelope, as JSON values."""
        return dict(_json.to_plain(replace(self, envelope=None)))

    @staticmethod
    def from_plain(data: dict[str, Any]) -> "Outcome":
        """The reverse of `to_plain`."""
        outcome: Outcome = _json.from_plain(data, Outcome)
        return outcome


class Data(_Outcome, frozen=True):
    """The engine answered with a result."""

    text: str
    word = "ok"

    @property
    def value(self) -> Any:
        """The result, parsed if it is JSON of a depth that can be."""
        try:
            return _json.parse(self.text)
        except ValueError:
            return self.text


class Executed(_Outcome, frozen=True):
    """The engine called the webhook."""

    value: dict[str, Any]

    @property
    def execution(self) -> ExecutionReceipt:
        """The receipt."""
        return ExecutionReceipt.from_payload(self.value)

    @property
    def text(self) -> str:
        """The receipt as JSON."""
        return write_outcome(self.execution)

    @property
    def word(self) -> str:
        """`delivered` or `failed`."""
        return "delivered" if self.execution.is_delivered() else "failed"


class Blocked(_Outcome, frozen=True):
    """A gate denied the execution."""

    execution: ExecutionBlocked
    word = "blocked"

    @property
    def text(self) -> str:
        """The denial, without how to lift the gate."""
        return write_outcome(self.execution)


class Unknown(_Outcome, frozen=True):
    """A write was sent, and nothing says whether it took effect."""

    message: str
    execution: ExecutionUnknown | None = None
    word = "unknown"
    fixer = None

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
        return cls(message, ExecutionUnknown(decision_id=str(decision_id).strip(), message=message))

    @property
    def text(self) -> str:
        """For an execution, JSON that can be read back from a history."""
        return write_outcome(self.execution) if self.execution else self.message


class Pending(_Outcome, frozen=True):
    """The call waits for an approval: ours, with the `execution` to show, or a wrapped toolset's."""

    execution: PendingExecution | None = None
    word = "pending"
    text = "This was not executed yet. It waits for a person's approval. Do not call it again."


class Refused(_Outcome, frozen=True):
    """A rule stopped the call, and nothing was sent."""

    text: str
    fixer: Fixer = "model"
    word = "refused"

    @classmethod
    def of(cls, request: Request, reason: str, fixer: Fixer = "model") -> Self:
        """A refusal that says why."""
        return cls(f"{request.tool} was not sent. {reason}", fixer)


class Failed(_Outcome, frozen=True):
    """The call had no effect, for any other reason."""

    text: str
    fixer: Fixer = None
    word = "error"


Outcome = Data | Executed | Blocked | Unknown | Pending | Refused | Failed
Send = Callable[[Request], Awaitable[Outcome]]
