"""Speaking MCP to an engine over HTTP."""

from ..config._endpoint import (
    API_KEY_VARIABLE,
    BASE_URL_VARIABLE,
    DEFAULT_CONNECT_TIMEOUT,
    DEFAULT_MAX_CONNECTIONS,
    DEFAULT_MAX_REPLY_BYTES,
    DEFAULT_READ_TIMEOUT,
    Endpoint,
    resolve_endpoint,
    url_holds_a_secret,
)
from ._connection import ServerFacts, connection_to
from ._faults import of_mcp_error
from ._loop import interrupt_with_this_thread, run, run_async
from ._pool import close_idle_connections
from ._timeouts import call_timeout

__all__ = [
    "API_KEY_VARIABLE",
    "BASE_URL_VARIABLE",
    "DEFAULT_CONNECT_TIMEOUT",
    "DEFAULT_MAX_CONNECTIONS",
    "DEFAULT_MAX_REPLY_BYTES",
    "DEFAULT_READ_TIMEOUT",
    "Endpoint",
    "ServerFacts",
    "call_timeout",
    "close_idle_connections",
    "connection_to",
    "interrupt_with_this_thread",
    "of_mcp_error",
    "resolve_endpoint",
    "run",
    "run_async",
    "url_holds_a_secret",
]
