"""One call, as the ledger keeps it. Databases hold these fields by name, so none may be renamed."""

import math
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_jsonable_python

from ._outcomes import ExecutionReceipt
from ._pending import PendingExecution
from ._profiles import LOG_DECISION


def internal(default: Any = None) -> Any:
    """A field that is stored, but is the ledger's own business. It stays out of the repr."""
    return Field(default=default, repr=False)


class Evidence(BaseModel):
    """A decision and the simulation behind it, as the engine gave them.

    ```python
    print(order.evidence.recommendation, order.evidence.numbers["risk_p5"])
    ```
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    decision_id: str | None = None
    """The engine's id for the decision."""
    run_id: str | None = None
    """The engine's id for the simulation."""
    action: str | None = None
    """The decision's action."""
    rationale: str | None = None
    """The reason that was logged with it."""
    inputs: dict[str, Any] | None = None
    """What was simulated, if the ledger saw it."""
    numbers: dict[str, float] = {}
    """`expected_value`, `confidence`, `risk_p5`, `risk_p95` and `risk_pol`, as far as they are known."""
    recommendation: str | None = None
    """The engine's verdict on the simulation: `proceed`, `pause` or `reject`."""
    simulations: int = 0
    """How many simulations led to the decision."""

    simulated_at: float | None = internal()
    # The entry that logged the decision. It tells two decisions apart if the engine gave them one id.
    log_id: str | None = internal()
    # A digest of all that the application itself logged. A model's rationale makes no other order.
    details: str | None = internal()

    @property
    def has_gated_numbers(self) -> bool:
        """Whether both of the gates that check a number would have one."""
        return self.numbers.keys() >= {"confidence", "risk_p5"}

    def simulated(self, default: datetime) -> datetime:
        """When the simulation was made, or else when the decision was logged, if either is known."""
        return datetime.fromtimestamp(self.simulated_at, UTC) if self.simulated_at else default

    def could_be(self, row: "Evidence") -> bool:
        """Whether the engine's words and numbers for a decision are these, as far as it gives them."""
        return (row.action or "").strip() == (self.action or "").strip() and all(
            math.isclose(row.numbers[name], self.numbers[name], rel_tol=0.001, abs_tol=0.01)
            for name in row.numbers.keys() & self.numbers.keys()
        )

    def as_basis(self) -> dict[str, Any]:
        """What a decision takes over from its simulation, apart from the numbers."""
        return {name: getattr(self, name) for name in ("inputs", "recommendation", "simulated_at")}


class LedgerEntry(Evidence):
    """A call that wrote to the engine, and what became of it. It holds no key and no webhook URL.

    An execution's entry is a view of its `Order`, and has the same id.

    ```python
    for entry in toolset.ledger.find(limit=3):
        print(entry.time, entry.tool, entry.outcome)
    ```
    """

    id: str
    """The entry's own id."""
    tool: str
    """The engine's tool that was called."""
    outcome: str
    """How it ended. It is `unknown` from just before the send until an answer comes."""
    tenant: str | None = None
    """The name in the `Caller`."""
    user: str | None = None
    """Who asked."""
    request_id: str | None = None
    """In which request or conversation."""
    agent_run: str | None = None
    """The agent run that made the call."""
    call_id: str | None = None
    """The model's id for the call, where the framework gives it."""
    trace_id: str | None = None
    """The OpenTelemetry trace, in hex."""
    approved_by: str | None = None
    """Who approved the order."""
    rejected_by: str | None = None
    """Who rejected it."""
    arguments: dict[str, Any] = {}
    """The order's arguments."""
    amount: float | None = None
    """The order's amount."""
    destination: str | None = None
    """The webhook's name, or its host if the call gave a URL."""
    metadata: dict[str, Any] = {}
    """What was added to the webhook's payload."""
    gate: str | None = None
    """The gate that denied it."""
    receipt: ExecutionReceipt | None = None
    """The receipt of an execution."""
    pending: PendingExecution | None = None
    """What the approver was shown."""
    message: str | None = None
    """Why it was denied, rejected, failed or is unknown."""

    sent_at: float = internal(0.0)
    organization: str = internal("")
    # A digest of the address and key of the toolset that made the call, whichever Caller it acted for.
    owner: str = internal("")
    # Names one call of a framework, and `result` is the text that a repeat of that call gets.
    call_key: str | None = internal()
    result: str | None = internal()
    # While the call is under way: when its sender will have given up, in Unix time.
    lease_expires_at: float | None = internal()
    # A digest of the entry of the simulation that this decision has used up.
    simulation_key: str | None = internal()

    @property
    def time(self) -> datetime:
        """When the call was sent, in UTC."""
        return datetime.fromtimestamp(self.sent_at, UTC)

    def as_evidence(self) -> Evidence:
        """What an order takes over from the entry of its decision."""
        fields = {name: getattr(self, name) for name in Evidence.model_fields}
        if self.tool == LOG_DECISION:
            fields["log_id"] = self.id
        return Evidence(**fields)

    def to_dict(self) -> dict[str, Any]:
        """The documented attributes, as JSON values."""
        return {"time": to_jsonable_python(self.time), **public_fields(self)}


def public_fields(record: BaseModel) -> dict[str, Any]:
    """A record's fields as JSON values, without the internal ones."""
    shown = [name for name, field in type(record).model_fields.items() if field.repr]
    values = {name: getattr(record, name) for name in shown}
    return {name: v if isinstance(v, str) else to_jsonable_python(v) for name, v in values.items()}
