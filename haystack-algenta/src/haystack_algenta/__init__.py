"""Governed Algenta tools for Haystack agents and pipelines."""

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

from ._reply import AlgentaReply
from ._results import extract_execution_outcome_from_tool_result
from .components import AlgentaDecisionExecutor, AlgentaToolCaller

# Saved pipelines name these modules.
from .confirmation import AlgentaConfirmationStrategy
from .hooks import AlgentaCallerHook, AlgentaGovernanceHook, AlgentaToolDenied, build_algenta_governance_hooks
from .toolset import AlgentaToolset, create_algenta_tools

__all__ = [
    "DEFAULT_PROFILE",
    "EXECUTION_GATES",
    "GATE_BYPASS_TOOLS",
    "NEVER_MODEL_FACING_FIELDS",
    "PROFILE_TOOLS",
    "TOOL_PROFILES",
    "AlgentaCallerHook",
    "AlgentaConfirmationStrategy",
    "AlgentaDecisionExecutor",
    "AlgentaGovernanceHook",
    "AlgentaReply",
    "AlgentaToolCaller",
    "AlgentaToolDenied",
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
    "build_algenta_governance_hooks",
    "create_algenta_tools",
    "extract_execution_outcome_from_tool_result",
]
