"""The tools as the model is offered them."""

from collections.abc import Sequence
from typing import Any

from mcp.types import Tool, ToolAnnotations

from ..types._profiles import is_read
from ._dataset_hints import Dataset, describe_datasets, list_ids
from ._profile_tools import DEFINITIONS, find_definition
from ._shapes import OPEN_OBJECT, SCALAR, Json, list_of, to_json_schema

_PLACES = {name: place for place, name in enumerate(DEFINITIONS)}
_FEW_DATASETS = 10
_TYPING = {"type", "anyOf", "allOf", "$ref", "enum", "const"}
_FLAT = [*SCALAR["anyOf"], OPEN_OBJECT]
# Providers want a type on every node, so "anything" is spelt out, down to a list of lists.
_ANYTHING = {"anyOf": [*_FLAT, list_of({"anyOf": [*_FLAT, list_of(SCALAR)]})]}


def define(listed: Sequence[Tool], datasets: Sequence[Dataset] = ()) -> list[Tool]:
    """The tools as a model reads them, before the rules narrow them: the seven, then the rest by name."""
    ordered = sorted(listed, key=lambda tool: (_PLACES.get(tool.name, len(_PLACES)), tool.name))
    return [_define_one(tool, datasets) for tool in ordered]


def _define_one(tool: Tool, datasets: Sequence[Dataset]) -> Tool:
    update: Json = {}
    schema = tool.input_schema
    if ours := find_definition(tool):
        schema = to_json_schema(ours.arguments)
        update = {"description": ours.description, "output_schema": to_json_schema(ours.returns)}
        if tool.name == "query_data" and datasets:
            update["description"] += f" {describe_datasets(datasets)}"
            if len(datasets) <= _FEW_DATASETS:  # A small model invents an id, unless it reads them here.
                schema["properties"].get("dataset_id", {})["description"] = f"One of: {list_ids(datasets)}"
    if tool.name in DEFINITIONS:
        hints = {"read_only_hint": is_read(tool), "idempotent_hint": is_read(tool)}
        update["annotations"] = (tool.annotations or ToolAnnotations()).model_copy(update=hints)
    schema = _make_portable({"type": "object", **schema})
    schema.setdefault("properties", {})  # Not as the first key, which small models copy into their calls.
    return tool.model_copy(update={**update, "input_schema": schema})


def _make_portable(schema: Any) -> Any:
    """A copy that admits the same calls after a framework has rewritten it for a provider."""
    if not isinstance(schema, dict):
        return schema
    node = {"anyOf" if key == "oneOf" and "anyOf" not in schema else key: v for key, v in schema.items()}
    if not node.keys() & _TYPING:
        node |= {"type": "object"} if "properties" in node else _ANYTHING
    if node.get("type") == "array" and "prefixItems" not in node:
        node.setdefault("items", {})
    if node.get("type") == "object" and "properties" not in node:
        node.setdefault("additionalProperties", True)  # Or Pydantic AI closes it for OpenAI.
    for key, value in node.items():
        if key in ("properties", "$defs") and isinstance(value, dict):
            node[key] = {name: _make_portable(child) for name, child in value.items()}
        elif key in ("anyOf", "allOf") and isinstance(value, list):
            node[key] = [_make_portable(child) for child in value]
        elif key == "items" or (key == "additionalProperties" and value):
            node[key] = _make_portable(value)
        else:
            node[key] = to_json_schema(value)
    return node
