"""A model's arguments, read into the engine's form."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import msgspec
from mcp.types import Tool
from pydantic_core import ErrorDetails, SchemaValidator, ValidationError, from_json

from ..types import _json
from ..types._errors import CallRefused
from ._profile_tools import find_definition
from ._shapes import Json, build_validator

_MOST_PROBLEMS = 5
# Not the other tools: unwrapping would bring back the arguments that the rules have taken out of their calls.
_UNWRAPPED = frozenset({"query_data", "simulate", "recommend", "plan_decision"})


def read_arguments(tool: Tool, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A clean copy of the arguments for a tool as the engine lists it. Raises `CallRefused`."""
    required = tool.input_schema.get("required") or ()
    given = {name: value for name, value in arguments.items() if value is not None or name in required}
    try:
        plain = _json.copy_as_json(given)
    except (TypeError, ValueError, RecursionError) as error:
        raise CallRefused(f"The arguments cannot be written as JSON: {error}.") from None
    if tool.name in _UNWRAPPED and len(plain) == 1 and isinstance(plain.get("properties"), dict):
        plain = plain["properties"]  # The model copied the schema's own key.
    try:
        clean: Json = _get_validator(tool.name, msgspec.json.encode(tool.input_schema)).validate_python(plain)
    except ValidationError as error:
        problems = error.errors(include_url=False, include_input=False)[:_MOST_PROBLEMS]
        raise CallRefused(" ".join(map(_explain, problems))) from None
    return clean


@lru_cache(maxsize=512)
def _get_validator(name: str, listed: bytes) -> SchemaValidator:
    schema = {**from_json(listed), "type": "object"}
    ours = find_definition(Tool(name=name, input_schema=schema))
    if ours:
        schema = ours.arguments.schema
    # A rule fills in the webhook.
    schema = {**schema, "required": [key for key in schema.get("required") or () if key != "webhook_url"]}
    return SchemaValidator(build_validator(replace(ours.arguments, schema=schema) if ours else schema))


def _explain(problem: ErrorDetails) -> str:
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])[1:]
    if problem["type"] == "missing":
        return f"Missing required argument: {place}."
    if problem["type"] == "dict_type":
        return f"{place}: should be an object."
    reason = re.sub(r"^(Value error, |Input )| after validation", "", problem["msg"])
    return f"{place}: {reason}." if place else f"{reason.replace('unknown', 'Unknown', 1)}."
