"""The rules that every Algenta adapter shares. Adapters build on `algenta_contract.adapter`."""

from ._caller import Caller
from ._check import CheckReport
from ._entry import LedgerEntry
from ._errors import AlgentaError, ConfigurationError, LedgerError
from ._guardrails import Guardrails
from ._outcomes import EXECUTION_GATES, ExecutionBlocked, ExecutionOutcome, ExecutionReceipt, ExecutionUnknown
from ._pending import PendingExecution
from ._profiles import (
    DEFAULT_PROFILE,
    GATE_BYPASS_TOOLS,
    NEVER_MODEL_FACING_FIELDS,
    PROFILE_TOOLS,
    TOOL_PROFILES,
    ToolProfile,
)
from .ledger import Ledger

__version__ = "0.3.0"

__all__ = [
    "DEFAULT_PROFILE",
    "EXECUTION_GATES",
    "GATE_BYPASS_TOOLS",
    "NEVER_MODEL_FACING_FIELDS",
    "PROFILE_TOOLS",
    "TOOL_PROFILES",
    "AlgentaError",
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
]
