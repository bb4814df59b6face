"""The model's arguments as they are sent."""

import json
import re
from collections.abc import Mapping
from typing import Any

from pydantic_core import from_json, to_jsonable_python

from ._errors import CallRefused
from ._profiles import NEVER_MODEL_FACING_FIELDS

# The engine's MCP server pastes these into a REST path unescaped.
_ROUTE_IDS = frozenset(
    f"{noun}_id"
    for noun in (
        *("binding", "capability", "connector", "dataset", "decision", "deployment", "job", "key"),
        *("registration", "repository", "run", "snapshot", "source", "trigger", "user"),
    )
)
_LEAVES_ROUTE = re.compile(r"[/\\?#%]|^\.+$")
_FLAGS = {flag.replace("_", ""): flag for flag in NEVER_MODEL_FACING_FIELDS}


def flag_named(argument: object) -> str | None:
    """The override flag that an argument's name spells, in any case or style."""
    return _FLAGS.get(re.sub(r"[\W_]", "", str(argument)).lower())


def as_sent(arguments: Mapping[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """A clean copy of the arguments: JSON only, with no override flag, idle null or unsafe id."""
    wanted = {k: v for k, v in arguments.items() if v is not None and not flag_named(k)}
    try:
        text = json.dumps(wanted, allow_nan=False, ensure_ascii=False, default=to_jsonable_python)
        clean: dict[str, Any] = from_json(text.encode())
    except (TypeError, ValueError, RecursionError) as error:
        raise CallRefused(f"The arguments cannot be written as JSON: {error}.") from None
    _drop_nulls(clean, schema)
    for name in _ROUTE_IDS & clean.keys():
        value = clean.pop(name)
        if value := _checked_id(name, value):
            clean[name] = value
    if missing := [name for name in schema.get("required", ()) if name not in clean]:
        raise CallRefused(f"Missing required argument: {', '.join(missing)}.")
    return clean


def _checked_id(name: str, value: object) -> str:
    text = str(value).strip()
    if type(value) not in (str, int) or not text.isprintable() or _LEAVES_ROUTE.search(text):
        raise CallRefused(f"{name} must be an id as the engine gave it, without / \\ ? # or %.")
    return text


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
