"""An outcome in Pydantic AI's terms."""

from typing import Any

from pydantic_ai import ApprovalRequired, ModelRetry, ToolDenied, ToolFailed, UserError

from algenta_contract import ExecutionReceipt
from algenta_contract.adapter import Blocked, Data, Executed, Outcome, Pending

PENDING_KEY = "algenta_pending"


def signal(outcome: Outcome, receipt_model: type[ExecutionReceipt] = ExecutionReceipt) -> Any:
    """What the tool returns or raises."""
    match outcome:
        case Data():
            return outcome.value
        case Executed():
            return receipt_model.from_payload(outcome.value)
        case Blocked():
            return ToolDenied(outcome.text)
        case Pending():
            raise ApprovalRequired({PENDING_KEY: outcome.execution})
    raise {"model": ModelRetry, "developer": UserError, None: ToolFailed}[outcome.fixer](outcome.text)
