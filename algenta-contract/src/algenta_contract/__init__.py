"""The rules that every Algenta adapter shares. Adapters build on `algenta_contract.adapter`."""

from ._orders import Ledger, Orders
from .config._actions import Scenario, action
from .config._caller import Caller
from .config._guardrails import Budget, Guardrails
from .config._signing import SignedOrder, verify_delivery
from .ops._check import CheckReport
from .types._entry import Evidence, LedgerEntry
from .types._errors import AlgentaError, ConfigurationError, InvalidDelivery, LedgerError, OrderRefused
from .types._order import Order, OrderEvent, OrderStatus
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

__version__ = "0.4.0"

__all__ = [
    "DEFAULT_PROFILE",
    "EXECUTION_GATES",
    "GATE_BYPASS_TOOLS",
    "NEVER_MODEL_FACING_FIELDS",
    "PROFILE_TOOLS",
    "TOOL_PROFILES",
    "AlgentaError",
    "Budget",
    "Caller",
    "CheckReport",
    "ConfigurationError",
    "Evidence",
    "ExecutionBlocked",
    "ExecutionOutcome",
    "ExecutionReceipt",
    "ExecutionUnknown",
    "Guardrails",
    "InvalidDelivery",
    "Ledger",
    "LedgerEntry",
    "LedgerError",
    "Order",
    "OrderEvent",
    "OrderRefused",
    "OrderStatus",
    "Orders",
    "PendingExecution",
    "Scenario",
    "SignedOrder",
    "ToolProfile",
    "__version__",
    "action",
    "verify_delivery",
]
