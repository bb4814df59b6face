"""What an approver is shown."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict

from . import _json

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


def numbers_text(numbers: Mapping[str, Any]) -> str:
    """A decision's numbers, in a person's words."""
    known = {label: numbers[name] for name, label in _LABELS.items() if numbers.get(name) is not None}
    return ", ".join(f"{label} {value:,.10g}" for label, value in known.items())


class PendingExecution(BaseModel):
    """An execution that waits for a person. It holds no secret, and `str()` gives a few readable lines.

    Store it with `model_dump_json()`, and load it with `model_validate_json()`. An edited one is refused.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    id: str
    """The id of its ledger entry."""
    decision_id: str
    """The decision that would be executed."""
    action: str | None = None
    """The action, in the words of whoever logged it."""
    rationale: str | None = None
    """Their reason."""
    run_id: str | None = None
    """The simulation behind the numbers."""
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
    """How many simulations the run made. Many can mean that the model tried until one passed."""
    destination: str
    """The webhook's name, or its host if the model wrote the URL."""
    webhook_url: str | None = None
    """The URL, only if the model wrote it."""
    metadata: dict[str, Any] = {}
    """What would be added to the webhook's payload."""
    user: str | None = None
    """Who asked."""
    request_id: str | None = None
    """In which request."""
    seal: str = ""
    """Ties these values to the key and the webhook."""

    def __str__(self) -> str:
        lines = {
            "Decision": self.decision_id,
            "Action": self.action,
            "Rationale": self.rationale and _shortened(self.rationale),
            "Numbers": numbers_text(vars(self)) or "none were logged",
            "Simulated": self.inputs or "not seen by this ledger",
            "Simulations": f"{self.simulations} in this run",
            "Destination": self.webhook_url or self.destination,
            "Metadata": self.metadata,
            "Asked by": self.user,
        }
        return "\n".join(f"{name + ':':<13}{printable(value)}" for name, value in lines.items() if value)


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}... ({len(text):,} characters)"
