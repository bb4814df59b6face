"""All of the contract's I/O."""

from ._connection import connection_to
from ._faults import of_mcp_error
from ._loop import interrupt_with_this_thread, run, run_async
from ._pool import close_idle_connections

__all__ = [
    "close_idle_connections",
    "connection_to",
    "interrupt_with_this_thread",
    "of_mcp_error",
    "run",
    "run_async",
]
