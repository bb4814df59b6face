"""What an approver is shown."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, PlainSerializer
from pydantic_core import to_jsonable_python

from . import _json

PENDING_KEY = "algenta_pending"
"""The key under which each framework hands a `PendingExecution` to the application."""

Moment = Annotated[datetime, PlainSerializer(to_jsonable_python, str)]
"""A time that `model_dump()` gives as text, because Haystack's snapshots store that dump as JSON."""

_LONGEST_SHOWN = 600
_LABELS = {
    "expected_value": "expected value",
    "confidence": "confidence",
    "risk_p5": "worst 5%",
    "risk_p95": "best 5%",
    "risk_pol": "chance of loss",
}


def printable(value: object) -> str:
    """A value on one line, with nothing in it that a terminal would obey."""
    text = value if isinstance(value, str) else _json.dump(value)
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def format_numbers(numbers: Mapping[str, Any]) -> str:
    """A decision's numbers, in a person's words."""
    known = {label: numbers[name] for name, label in _LABELS.items() if numbers.get(name) is not None}
    return ", ".join(f"{label} {value:,.10g}" for label, value in known.items())


class PendingExecution(BaseModel):
    """An order that waits for a person, as that person should see it. `str()` gives readable lines.

    It holds no secret, so it can go to a browser. What an approval sends comes from the ledger, and
    a copy that was edited approves nothing.

    ```python
    Guardrails(require_approval=lambda order: order.amount is None or order.amount > 500)
    ```
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    id: str
    """The order's id."""
    decision_id: str
    """The decision that would be executed."""
    action: str | None = None
    """The declared action's name. Without one, the words of whoever logged the decision."""
    arguments: dict[str, Any] = {}
    """The action's validated arguments. Without a declared action, the call's `metadata`."""
    amount: float | None = None
    """What it counts against a `Budget`."""
    rationale: str | None = None
    """The reason that was logged."""
    run_id: str | None = None
    """The simulation behind the numbers."""
    recommendation: str | None = None
    """The engine's verdict on the simulation."""
    expected_value: float | None = None
    """The mean outcome."""
    confidence: float | None = None
    """The engine's confidence, from 0 to 1."""
    risk_p5: float | None = None
    """The outcome that only 5% of scenarios fall below."""
    risk_p95: float | None = None
    """The outcome that only 5% of scenarios exceed."""
    risk_pol: float | None = None
    """The probability of a loss."""
    inputs: dict[str, Any] | None = None
    """What was simulated, if the ledger saw it."""
    simulations: int = 0
    """How many simulations led to it. Many can mean that the model tried until one passed."""
    destination: str
    """The webhook's name, or its host if the model wrote the URL."""
    webhook_url: str | None = None
    """The URL, only if the model wrote it."""
    metadata: dict[str, Any] = {}
    """The call's `metadata`. A `require_approval` function also gets the `Caller`'s here."""
    tenant: str | None = None
    """The name in the `Caller`."""
    user: str | None = None
    """Who asked."""
    request_id: str | None = None
    """In which request or conversation."""
    rejections: list[str] = []
    """What a person had rejected before in the same agent run, request or conversation."""
    created_at: Moment | None = None
    """When it was asked for."""
    expires_at: Moment | None = None
    """When it can no longer be approved."""

    def __str__(self) -> str:
        lines = [
            ("Order", self.id),
            ("Action", self.action),
            ("Arguments", self.arguments or self.metadata),
            ("Amount", self.amount is not None and f"{self.amount:,.15g}"),
            ("Rationale", self.rationale and _shorten(self.rationale)),
            ("Verdict", self.recommendation),
            ("Numbers", format_numbers(vars(self)) or "none were logged"),
            ("Simulated", self.inputs or "not seen by this ledger"),
            ("Simulations", self.simulations),
            ("Decision", self.decision_id),
            ("Destination", self.webhook_url or self.destination),
            ("Tenant", self.tenant),
            ("Asked by", self.user),
            ("Asked at", self.created_at and f"{self.created_at:%Y-%m-%d %H:%M} UTC"),
            ("Expires at", self.expires_at and f"{self.expires_at:%Y-%m-%d %H:%M} UTC"),
            *(("Before this", _shorten(rejection)) for rejection in self.rejections),
        ]
        return "\n".join(f"{name + ':':<13}{printable(value)}" for name, value in lines if value)


def _shorten(text: str) -> str:
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}... ({len(text):,} characters)"
