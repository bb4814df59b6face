"""What the rules are given about an order, and what they can rule."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

from . import _json
from ._calls import Blocked, Refused, Request
from ._entry import Evidence
from ._order import Order
from ._outcomes import ExecutionReceipt
from ._pending import PendingExecution
from ._values import read_time

Verb = Literal[
    "approve", "name approver", "reject", "withdraw", "retry", "close as delivered", "close as cancelled"
]


def scope(kind: str, name: object) -> str:
    """Names an agent run, a request, a conversation, a step, a call or a question."""
    return f"{kind}:{_json.digest(name)}"


def scopes_of_question(request: Request) -> tuple[str, ...]:
    """Name a call that waits for approval, so that the framework's answer to that call finds its order.

    The first has the arguments too, because providers use a call's id again, and an approver can edit a call.
    """
    call = request.run.conversation_id, request.call_id
    exact = *call, _json.canonical(request.arguments)
    return (scope("question", exact), scope("question", call)) if request.call_id else ()


@dataclass(frozen=True)
class DecisionRecord:
    """What the engine says of a decision. It is blank where the engine offers no records.

    Attributes:
        receipt: The latest execution, to the webhook of `webhook_digest`.
        problem: Why there is no decision to show.
    """

    evidence: Evidence | None = None
    receipt: ExecutionReceipt | None = None
    webhook_digest: str | None = None
    problem: str = ""

    def receipt_of(self, order: Order) -> ExecutionReceipt | None:
        """The receipt, if it is of the order's latest send: not to another webhook, and not there before."""
        ours, earlier = order.webhook_digest, order.earlier_receipt
        if self.receipt is None or (ours and self.webhook_digest and self.webhook_digest != ours):
            return None
        if self.evidence and order.evidence.action is not None and not order.evidence.could_be(self.evidence):
            return None
        return None if earlier and _could_be_one(earlier, self.receipt) else self.receipt


def _could_be_one(one: ExecutionReceipt, other: ExecutionReceipt) -> bool:
    """Whether two receipts could be of one send. A reply and the record may round its time differently."""
    first, second = (read_time(receipt.executed_at) for receipt in (one, other))
    at_once = first is None or second is None or abs(first - second) <= 1
    return at_once and one.execution_status == other.execution_status


@dataclass(frozen=True)
class Ask:
    """A call that asks for an order.

    Attributes:
        draft: The order's terms, as far as they are known yet. It has no event, and is not stored.
        lease_seconds: How long a send may take.
        by_model: A model wrote the call.
        record: The engine's record of the decision, once it has been read.
        simulation: The arguments of `simulate`, once a declared action has given its scenario.
        awaited: The orders that this call has already waited for.
        consulted: For each order's id, what `require_approval` said of it.
    """

    request: Request
    draft: Order
    lease_seconds: float
    by_model: bool = True
    record: DecisionRecord | None = None
    simulation: dict[str, Any] = field(default_factory=dict)
    awaited: frozenset[str] = frozenset()
    consulted: dict[str, bool] = field(default_factory=dict)

    @property
    def run(self) -> str:
        """Names the agent run."""
        return scope("run", self.request.run.id)

    @property
    def limited_scopes(self) -> list[str]:
        """The agent run and the request, for each of which `max_executions` counts."""
        return [self.run, *([scope("request", self.draft.request_id)] if self.draft.request_id else [])]

    @property
    def scopes(self) -> list[str]:
        """Those, and the conversation. A rejection or a doubt binds all three."""
        conversation = self.draft.conversation_id
        return [*self.limited_scopes, *([scope("conversation", conversation)] if conversation else [])]

    @property
    def step(self) -> str:
        """Names the step of the agent. A call that has none is a step of its own."""
        return scope("step", self.request.step or self.draft.id)

    @property
    def call(self) -> str:
        """Names this very call, also when a framework makes it again."""
        return scope("call", (self.step, self.request.call_id or self.draft.id))


@dataclass(frozen=True)
class Answer:
    """What a person says of an order. `shown` is what they saw of it, if the application says."""

    verb: Verb
    by: str | None = None
    reason: str | None = None
    shown: PendingExecution | None = None

    @classmethod
    def of(cls, verb: Verb, by: object, reason: object = None) -> Self:
        """An answer from the application's own values, such as a user's number. A blank name is none."""
        name, why = ("" if value is None else str(value).strip() for value in (by, reason))
        return cls(verb, name or None, why or None)


@dataclass(frozen=True)
class History:
    """All that the ledger knows that bears on one ask. Its size does not grow with the ledger's.

    Attributes:
        same_decision: The organisation's orders with this decision's id, newest first.
        alike: The tenant's orders with the same terms that could be twins, newest first.
        related: The rejected and the doubtful orders of the same agent run, request or conversation.
        executions: The most orders that `max_executions` counts in this agent run or this request.
        spent: The sum that the budget counts.
        paused: An operator has paused this tenant, or all.
        has_previous_order: The ledger has the order that the agent run placed last, if there is one.
    """

    same_decision: tuple[Order, ...] = ()
    alike: tuple[Order, ...] = ()
    related: tuple[Order, ...] = ()
    executions: int = 0
    spent: float = 0
    paused: bool = False
    has_previous_order: bool = True


@dataclass(frozen=True)
class Allow:
    """Store this order, which is now `sending`, and send it."""

    order: Order


@dataclass(frozen=True)
class Report:
    """Store this order, send nothing, and tell the caller how it stands.

    Attributes:
        repeated: How the call repeats an earlier one, if it does: as its `twin`, or by executing its
            `decision` again.
    """

    order: Order
    repeated: Literal["twin", "decision"] | None = None


@dataclass(frozen=True)
class Need:
    """The rules need one more fact, which takes I/O. It is fetched outside the lock, and they rule again.

    Attributes:
        what: The action's `scenario`, new `evidence` for it, the `same evidence` as this denied order's,
            what `require_approval` says of it (`approval`), the engine's `record` of its decision, or its
            `end` if it is under way.
    """

    what: Literal["scenario", "evidence", "same evidence", "approval", "record", "end"]
    order: Order


Ruling = Allow | Report | Need | Refused | Blocked
