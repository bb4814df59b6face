"""Governed Algenta tools for Haystack agents and pipelines."""

from algenta_contract import (
    DEFAULT_PROFILE,
    EXECUTION_GATES,
    GATE_BYPASS_TOOLS,
    NEVER_MODEL_FACING_FIELDS,
    PROFILE_TOOLS,
    TOOL_PROFILES,
    ConfigurationError,
    ExecutionBlocked,
    ExecutionOutcome,
    ExecutionReceipt,
    ExecutionUnknown,
    Guardrails,
    ToolProfile,
)

from ._results import extract_execution_outcome_from_tool_result

# Saved pipelines name these three modules.
from .components import AlgentaDecisionExecutor, AlgentaToolCaller
from .hooks import AlgentaGovernanceHook, AlgentaToolDenied, build_algenta_governance_hooks
from .toolset import AlgentaToolset, create_algenta_tools

__all__ = [
    "DEFAULT_PROFILE",
    "EXECUTION_GATES",
    "GATE_BYPASS_TOOLS",
    "NEVER_MODEL_FACING_FIELDS",
    "PROFILE_TOOLS",
    "TOOL_PROFILES",
    "AlgentaDecisionExecutor",
    "AlgentaGovernanceHook",
    "AlgentaToolCaller",
    "AlgentaToolDenied",
    "AlgentaToolset",
    "ConfigurationError",
    "ExecutionBlocked",
    "ExecutionOutcome",
    "ExecutionReceipt",
    "ExecutionUnknown",
    "Guardrails",
    "ToolProfile",
    "build_algenta_governance_hooks",
    "create_algenta_tools",
    "extract_execution_outcome_from_tool_result",
]
