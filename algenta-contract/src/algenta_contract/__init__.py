"""The rules that every Algenta adapter shares. Adapters build on `algenta_contract.adapter`."""

from .config._caller import Caller
from .config._guardrails import Guardrails
from .ledger import Ledger
from .ops._check import CheckReport
from .types._entry import LedgerEntry
from .types._errors import AlgentaError, ConfigurationError, LedgerError
from .types._outcomes import (
    EXECUTION_GATES,
    ExecutionBlocked,
    ExecutionOutcome,
    ExecutionReceipt,
    ExecutionUnknown,
)
from .types._pending import PendingExecution
from .types._profiles import (
    DEFAULT_PROFILE,
    GATE_BYPASS_TOOLS,
    NEVER_MODEL_FACING_FIELDS,
    PROFILE_TOOLS,
    TOOL_PROFILES,
    ToolProfile,
)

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
