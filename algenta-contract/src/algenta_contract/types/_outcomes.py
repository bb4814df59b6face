"""The three ways in which an order ends."""

import re
from collections.abc import Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import Any, Final, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

EXECUTION_GATES: Final[Mapping[str, str]] = MappingProxyType(
    {"idempotency": "force", "confidence": "override_safety", "risk_floor": "override_safety"}
)
"""Each of the engine's known gates, and the flag with which an operator lifts it."""

_FLAG = re.compile(r"(?<![a-z])(force|override[\W_]?safety)(?![a-z])", re.IGNORECASE)
_CLAUSE_END = re.compile(r"(?<=[.;,!?])\s+|\n|\s+(?=[(\u2013\u2014]|-\s)")


def without_flags(text: str) -> str:
    """Drop each clause that names an override flag."""
    if not _FLAG.search(text):
        return text
    return " ".join(clause for clause in _CLAUSE_END.split(text) if not _FLAG.search(clause)).rstrip(",; ")


class ExecutionReceipt(BaseModel):
    """The engine called the webhook. Fields that it adds are kept as extra attributes.

    ```python
    if receipt.is_delivered() and not receipt.duplicate:
        print("Placed", receipt.order_id)
    ```
    """

    model_config = ConfigDict(frozen=True, extra="allow")

    order_id: str | None = None
    """The order that was sent."""
    decision_id: str | None = None
    """The decision that was executed."""
    webhook_url: str | None = None
    """Where it was sent, or `[redacted]` when the application set the URL."""
    execution_status: str | None = None
    """`delivered`, or `failed` when the webhook refused it or did not answer."""
    response_code: int | None = None
    """The webhook's HTTP status, if it answered."""
    executed_at: str | None = None
    """When it was sent, in ISO 8601."""
    policy_snapshot_id: str | None = None
    """The version of the policy that allowed it."""
    schema_snapshot_id: str | None = None
    """The version of the data's schema."""
    manifest_version: str | None = None
    """The version of the engine's manifest."""
    payload_summary: dict[str, Any] | None = None
    """A digest of what the webhook was sent."""
    safety_overridden: bool | None = None
    """Whether an operator lifted the safety gates."""
    read_back: bool = False
    """The reply was lost, and this was read from the engine's record, which lacks some of the fields."""
    duplicate: bool = False
    """The same order was asked for again. This is the first one's receipt, and nothing new was ordered."""

    def is_delivered(self) -> bool:
        """Whether the webhook accepted the decision."""
        return self.execution_status == "delivered"

    @classmethod
    def from_payload(cls, payload: Mapping[str, Any]) -> "Self | ExecutionReceipt":
        """Read a receipt, and never fail.

        A payload that does not fit a subclass gives a plain `ExecutionReceipt`. A value that does not
        fit its field leaves the field `None`, and is kept as `raw_<field>`.
        """
        if cls is not ExecutionReceipt:
            with suppress(Exception):  # A subclass's validator may raise anything.
                return cls.model_validate(payload)
            return ExecutionReceipt.from_payload(payload)
        try:
            return cls.model_validate(payload)
        except ValidationError as error:
            odd = {problem["loc"][0] for problem in error.errors()}
            return cls.model_validate({f"raw_{k}" if k in odd else k: v for k, v in payload.items()})


class ExecutionBlocked(BaseModel):
    """A gate denied the order. Nothing was sent to the webhook.

    ```python
    print(blocked.gate, blocked.message)
    ```
    """

    model_config = ConfigDict(frozen=True)

    gate: str
    """The gate's name: `recommendation`, one of `EXECUTION_GATES`, or one that a newer engine adds."""
    code: str
    """The engine's error code."""
    message: str
    """Why the gate denied it."""
    decision_id: str | None = None
    """The decision that was denied."""
    order_id: str | None = None
    """The order that was denied."""
    override_hint: str | None = Field(default=None, repr=False)
    """How an operator can lift the gate. It is left out of the repr, which a model could be shown."""


class ExecutionUnknown(BaseModel):
    """The order was sent, no answer came, and the engine's record does not say if it was delivered.

    ```python
    toolset.orders.close(unknown.order_id, delivered=True, by="grace")  # Once you have found it.
    ```
    """

    model_config = ConfigDict(frozen=True)

    decision_id: str
    """The decision to look up before anyone sends it again."""
    message: str
    """What happened to the answer."""
    order_id: str | None = None
    """The order, which a person can retry or close."""


ExecutionOutcome = ExecutionReceipt | ExecutionBlocked | ExecutionUnknown
"""Any of the three outcomes."""
