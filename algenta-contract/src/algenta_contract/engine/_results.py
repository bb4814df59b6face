"""The flaws in a result that are no reason to refuse all of it, as the SDK would."""

import logging
from typing import Any

from mcp.types.methods import validate_server_result
from pydantic import ValidationError

_log = logging.getLogger("algenta.transport")


def tolerated(method: str, version: str | None, result: dict[str, Any]) -> dict[str, Any]:
    """The result, with the defaults of fields that 2026-07-28 added, and without malformed tools."""
    result.setdefault("resultType", "complete")
    if method != "tools/list" or version is None:
        return result
    result |= {"ttlMs": 0, "cacheScope": "private"}  # Unused: our cache is private, and has its own time.
    if isinstance(tools := result.get("tools"), list) and not _is_valid(result, version):
        result["tools"] = []
        for tool in tools:
            if _is_valid(result | {"tools": [tool]}, version):
                result["tools"].append(tool)
            else:
                name = tool.get("name") if isinstance(tool, dict) else None
                _log.warning("The tool %.100r is left out, because its definition is not valid MCP.", name)
    return result


def _is_valid(page: dict[str, Any], version: str) -> bool:
    try:
        validate_server_result("tools/list", version, page)
    except ValidationError:
        return False
    return True
