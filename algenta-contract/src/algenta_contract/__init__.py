"""The rules that every Algenta adapter shares. Adapters build on `algenta_contract.adapter`."""

from importlib import import_module
from typing import TYPE_CHECKING

from .config._caller import Caller
from .config._declaring import Scenario, action
from .config._guardrails import Budget, Guardrails
from .config._signing import SignedOrder, verify_delivery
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
from .types._version import __version__

if TYPE_CHECKING:
    from ._orders import Ledger, Orders
    from .ops._check import CheckReport
else:

    def __getattr__(name):
        """These load the MCP SDK, which takes a second. A receiver and most of `algenta-ops` need none."""
        modules = {"CheckReport": ".ops._check", "Ledger": "._orders", "Orders": "._orders"}
        if name not in modules:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(modules[name], __name__), name)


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
