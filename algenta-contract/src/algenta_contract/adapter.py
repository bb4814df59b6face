"""What an adapter needs beyond the public names. Applications do not import this."""

from ._gateway import Gateway
from .config._settings import Settings
from .engine._senders import Sender
from .telemetry._tracing import under_tool_span
from .types._calls import Blocked, Data, Executed, Outcome, Pending, Refused, Request, Run
from .types._profiles import is_read
from .types._transcript import read_outcome

__all__ = [
    "Blocked",
    "Data",
    "Executed",
    "Gateway",
    "Outcome",
    "Pending",
    "Refused",
    "Request",
    "Run",
    "Sender",
    "Settings",
    "is_read",
    "read_outcome",
    "under_tool_span",
]
