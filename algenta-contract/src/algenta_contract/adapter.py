"""What an adapter needs beyond the public names. Applications do not import this."""

from ._calls import Blocked, Data, Executed, Outcome, Pending, Refused, Request, Run
from ._gateway import Gateway
from ._profiles import is_read
from ._senders import Sender
from ._settings import Settings
from ._transcript import read_outcome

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
]
