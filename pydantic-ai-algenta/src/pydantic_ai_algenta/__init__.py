"""Governed Algenta tools for Pydantic AI agents."""

from algenta_contract import (
    DEFAULT_PROFILE,
    EXECUTION_GATES,
    GATE_BYPASS_TOOLS,
    NEVER_MODEL_FACING_FIELDS,
    PROFILE_TOOLS,
    TOOL_PROFILES,
    Caller,
    CheckReport,
    ConfigurationError,
    ExecutionBlocked,
    ExecutionOutcome,
    ExecutionReceipt,
    ExecutionUnknown,
    Guardrails,
    Ledger,
    LedgerEntry,
    LedgerError,
    PendingExecution,
    ToolProfile,
    __version__,
)

from ._capability import Algenta
from ._history import execution_outcomes
from ._operator import operator_client
from ._toolset import AlgentaToolset

__all__ = [
    "DEFAULT_PROFILE",
    "EXECUTION_GATES",
    "GATE_BYPASS_TOOLS",
    "NEVER_MODEL_FACING_FIELDS",
    "PROFILE_TOOLS",
    "TOOL_PROFILES",
    "Algenta",
    "AlgentaToolset",
    "Caller",
    "CheckReport",
    "ConfigurationError",
    "ExecutionBlocked",
    "ExecutionOutcome",
    "ExecutionReceipt",
    "ExecutionUnknown",
    "Guardrails",
    "Ledger",
    "LedgerEntry",
    "LedgerError",
    "PendingExecution",
    "ToolProfile",
    "__version__",
    "execution_outcomes",
    "operator_client",
]
