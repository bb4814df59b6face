"""An outcome in Pydantic AI's terms."""

from typing import Any

from pydantic_ai import (
    ApprovalRequired,
    ModelRetry,
    ToolDenied,
    ToolFailed,
    ToolReturn,
    ToolReturnPart,
    UserError,
)

from algenta_contract import ExecutionReceipt
from algenta_contract.adapter import PENDING_KEY, Blocked, Data, Executed, Outcome, Pending

RECEIPT_KEY = "algenta_receipt"
"""Holds a declared action's receipt in its result's metadata. The model reads only a few plain lines."""


def signal(outcome: Outcome, receipt_model: type[ExecutionReceipt] = ExecutionReceipt) -> Any:
    """What the tool returns or raises."""
    match outcome:
        case Data():
            return outcome.value
        case Executed():
            receipt = receipt_model.from_payload(outcome.value)
            if outcome.summary:
                return ToolReturn(outcome.summary, metadata={RECEIPT_KEY: receipt})
            return receipt
        case Blocked():
            return ToolDenied(outcome.text)
        case Pending():
            raise ApprovalRequired({PENDING_KEY: outcome.execution})
    kind = {"model": ModelRetry, "developer": UserError, None: ToolFailed}[outcome.recoverable_by]
    raise kind(outcome.text) from outcome.cause


def correct_rejection(part: ToolReturnPart, outcome: Outcome, receipt_model: type[ExecutionReceipt]) -> None:
    """Put what really happened in place of a rejection that came too late. The framework asked no tool."""
    if not isinstance(outcome, Executed):
        part.outcome = "denied" if isinstance(outcome, Blocked) else "failed"
        part.content = outcome.text
    elif isinstance(result := signal(outcome, receipt_model), ToolReturn):
        part.outcome, part.content, part.metadata = "success", outcome.summary, result.metadata
    else:
        part.outcome, part.content = "success", result
