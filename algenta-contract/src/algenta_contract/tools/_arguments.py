"""A model's arguments, read into the engine's form."""

import json
from collections.abc import Mapping
from typing import Any

from mcp.types import Tool
from pydantic_core import from_json, to_jsonable_python

from .._errors import CallRefused


def read_arguments(tool: Tool, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A clean copy of the arguments for a tool as the engine lists it. Raises `CallRefused`."""
    wanted = {name: value for name, value in arguments.items() if value is not None}
    try:
        text = json.dumps(wanted, allow_nan=False, ensure_ascii=False, default=to_jsonable_python)
        clean: dict[str, Any] = from_json(text.encode())
    except (TypeError, ValueError, RecursionError) as error:
        raise CallRefused(f"The arguments cannot be written as JSON: {error}.") from None
    _drop_nulls(clean, tool.input_schema)
    required = set(tool.input_schema.get("required", ())) - {"webhook_url"}  # A rule fills that in.
    if missing := sorted(required - clean.keys()):
        raise CallRefused(f"Missing required argument: {', '.join(missing)}.")
    return clean


def is_complaint(tool: str, code: str | None, message: str) -> bool:
    """Whether an error is the MCP server's complaint about the arguments, made before it asked the engine."""
    return code in ("invalid_argument", "invalid_arguments", "validation_error")


def _drop_nulls(value: Any, schema: Any) -> None:
    """Follow the schema down. What it does not describe is the user's own data, where null has meaning."""
    if not isinstance(schema, Mapping):
        return
    if isinstance(value, list) and isinstance(items := schema.get("items"), dict) and "properties" in items:
        for item in value:
            _drop_nulls(item, items)
    elif isinstance(value, dict):
        for name in value.keys() & schema.get("properties", ()):
            if value[name] is None and name not in schema.get("required", ()):
                del value[name]
            else:
                _drop_nulls(value[name], schema["properties"][name])
