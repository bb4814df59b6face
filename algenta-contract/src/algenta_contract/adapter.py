"""What an adapter needs beyond the public names. Applications do not import this."""

from ._gateway import Gateway
from ._orders import blocking
from .config._caller import LEFT_RUNNING
from .config._declaring import DECLARATION, ActionFunction, declared_names
from .config._settings import Settings
from .engine._senders import Sender
from .engine._transcript import TOOL_KEY, read_outcome, read_status
from .ops._check import check
from .telemetry._tracing import under_tool_span
from .types._asks import Answer
from .types._calls import Blocked, Data, Executed, Failed, Outcome, Pending, Refused, Request, Run, Unknown
from .types._errors import CallPostponed, CallRefused, Fault
from .types._pending import PENDING_KEY
from .types._profiles import EXECUTE_DECISION, is_read

__all__ = [
    "DECLARATION",
    "EXECUTE_DECISION",
    "LEFT_RUNNING",
    "PENDING_KEY",
    "TOOL_KEY",
    "ActionFunction",
    "Answer",
    "Blocked",
    "CallPostponed",
    "CallRefused",
    "Data",
    "Executed",
    "Failed",
    "Fault",
    "Gateway",
    "Outcome",
    "Pending",
    "Refused",
    "Request",
    "Run",
    "Sender",
    "Settings",
    "Unknown",
    "blocking",
    "check",
    "declared_names",
    "is_read",
    "read_outcome",
    "read_status",
    "under_tool_span",
]
