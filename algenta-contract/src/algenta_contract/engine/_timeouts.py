"""How long a call may take."""

from collections.abc import Mapping
from typing import Any

from ..config._endpoint import Endpoint

_CONNECT_DATA_EXTRA = 60.0  # The MCP server gives it 120 s, where other tools get 60.
_DEFAULT_POLL = 30.0
_LONGEST_POLL = 3600.0  # A model writes this number.


def call_timeout(endpoint: Endpoint, tool_name: str, arguments: Mapping[str, Any]) -> float:
    """Seconds for one call, resends included: the read timeout, plus what the server adds for this tool."""
    if tool_name == "connect_data":
        return endpoint.read_timeout + _CONNECT_DATA_EXTRA
    if tool_name == "poll_job":
        asked = arguments.get("timeout_seconds")
        wait = asked if isinstance(asked, int | float) and asked > 0 else _DEFAULT_POLL
        return endpoint.read_timeout + min(wait, _LONGEST_POLL)
    return endpoint.read_timeout
