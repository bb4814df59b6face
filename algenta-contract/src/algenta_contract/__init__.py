"""The rules that every Algenta adapter shares. Adapters build on `algenta_contract.adapter`."""

from ._errors import AlgentaError, ConfigurationError
from ._guardrails import Guardrails
from ._outcomes import EXECUTION_GATES, ExecutionBlocked, ExecutionOutcome, ExecutionReceipt, ExecutionUnknown
from ._profiles import (
    DEFAULT_PROFILE,
    GATE_BYPASS_TOOLS,
    NEVER_MODEL_FACING_FIELDS,
    PROFILE_TOOLS,
    TOOL_PROFILES,
    ToolProfile,
)

__all__ = [
    "DEFAULT_PROFILE",
    "EXECUTION_GATES",
    "GATE_BYPASS_TOOLS",
    "NEVER_MODEL_FACING_FIELDS",
    "PROFILE_TOOLS",
    "TOOL_PROFILES",
    "AlgentaError",
    "ConfigurationError",
    "ExecutionBlocked",
    "ExecutionOutcome",
    "ExecutionReceipt",
    "ExecutionUnknown",
    "Guardrails",
    "ToolProfile",
]
