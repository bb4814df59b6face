"""Text that the engine's MCP server pastes into a REST URL cannot change that URL."""

import re
from typing import Any
from urllib.parse import quote

from mcp.types import Tool

from ..types._errors import CallRefused

_ROUTE_IDS = frozenset(
    f"{noun}_id"
    for noun in (
        *("binding", "capability", "connector", "dataset", "decision", "deployment", "job", "key"),
        *("registration", "repository", "run", "snapshot", "source", "trigger", "user"),
    )
)
_LEAVES_ROUTE = re.compile(r"[/\\?#%]|^\.+$")


def with_safe_ids(tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments with each id trimmed. Raises `CallRefused` for one that could leave its route."""
    safe = dict(arguments)
    for name in _ROUTE_IDS & arguments.keys():
        text = str(value := safe.pop(name)).strip()
        blank = not text and name in tool.input_schema.get("required", ())
        if blank or type(value) not in (str, int) or not text.isprintable() or _LEAVES_ROUTE.search(text):
            raise CallRefused(f"{name} must be an id as the engine gave it, without / \\ ? # or %.")
        if text:
            safe[name] = text
    if tool.name == "list_jobs" and "status" in safe:
        safe["status"] = quote(str(safe["status"]), safe="")
    return safe
