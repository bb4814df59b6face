"""JSON Schemas that carry their own repairs, and the pydantic validator for any JSON Schema."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import core_schema as core
from pydantic_core import from_json

from ..types._profiles import NEVER_MODEL_FACING_FIELDS, NUMBERS

Json = dict[str, Any]
Step = Callable[[Any], Any]

# A rule may hide these from the model, so no message suggests them.
_UNNAMED = NEVER_MODEL_FACING_FIELDS | {
    *("url", "webhook_url", "metadata", "timeout_seconds", "request_hash", "result_hash"),
    *NUMBERS,
}


@dataclass
class Shape:
    """A node of one of our own schemas: what a model is offered, and what else is accepted.

    Attributes:
        schema: The JSON Schema, whose children may be shapes.
        unlisted: Properties that are accepted and not offered, such as the engine's own spelling.
        aliases: Other words for a property's name, or for a value of an enum.
        repair: Puts a value into the offered form, before validation.
        finish: Puts a valid value into the engine's form, or raises `ValueError`.
    """

    schema: Json
    unlisted: Json = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)
    repair: Step | None = None
    finish: Step | None = None


TEXT, NUMBER = {"type": "string"}, {"type": "number"}
OPEN_OBJECT = {"type": "object", "additionalProperties": True}
SCALAR = {"anyOf": [TEXT, NUMBER, {"type": "boolean"}]}


def text(description: str) -> Json:
    return {**TEXT, "description": description}


def one_of(*values: str, **aliases: str) -> Shape:
    return Shape({**TEXT, "enum": list(values)}, aliases=aliases)


def list_of(items: Any, **more: Any) -> Json:
    return {"type": "array", "items": items, **more}


def record(properties: Json, *required: str, **steps: Any) -> Shape:
    """An object that has no other properties."""
    schema = {"type": "object", "properties": properties}
    return Shape({**schema, "required": list(required)} if required else schema, **steps)


def to_json_schema(node: Any) -> Any:
    """A fresh, plain JSON Schema."""
    if isinstance(node, Shape):
        return to_json_schema(node.schema)
    if isinstance(node, dict):
        return {key: to_json_schema(value) for key, value in node.items()}
    return [to_json_schema(item) for item in node] if isinstance(node, list) else node


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def parse_json_text(value: Any) -> Any:
    """The object or list that a text spells in JSON. Any other value is returned as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return from_json(value, allow_inf_nan=False)
    return value


def build_validator(node: Any) -> core.CoreSchema:
    """Validation that repairs slips with one meaning. What the schema gives no single type passes as is."""
    own = isinstance(node, Shape)
    shape = node if own else Shape(node if isinstance(node, dict) else {})
    schema, steps = shape.schema, [shape.repair]
    bounds: Json = {"ge": schema.get("minimum"), "le": schema.get("maximum")}
    inner: core.CoreSchema
    match schema:
        case {"type": "string", "enum": [*values]} if values:
            inner = core.literal_schema(values)
            steps.append(_spelling(values, shape.aliases))
        case {"type": "string"}:
            inner = core.str_schema(min_length=schema.get("minLength"), coerce_numbers_to_str=True)
        case {"type": "integer"}:
            whole: Json = {key: int(bound) for key, bound in bounds.items() if bound is not None}
            inner = core.int_schema(**whole)
            steps.append(_no_boolean)
        case {"type": "number"}:
            number = core.float_schema(allow_inf_nan=False, **bounds)
            inner = core.no_info_wrap_validator_function(_keeping_integers, number)
            steps.append(_no_boolean)
        case {"type": "boolean"}:
            inner = core.bool_schema()
        case {"type": "array"}:
            inner = core.list_schema(build_validator(schema.get("items")), min_length=schema.get("minItems"))
            steps = [parse_json_text, *steps, _listed]
        case {"type": "object"}:
            properties = {**(schema.get("properties") or {}), **shape.unlisted}
            required = schema.get("required") or ()
            fields = {
                name: core.typed_dict_field(build_validator(child), required=name in required)
                for name, child in properties.items()
            }
            inner = core.typed_dict_schema(fields, extra_behavior="allow")
            tidy = _own_keys(shape, properties) if own else _listed_keys(schema, properties)
            steps = [parse_json_text, *steps, tidy]
        case _:
            inner = core.any_schema()
    for step in filter(None, reversed(steps)):
        inner = core.no_info_before_validator_function(step, inner)
    return core.no_info_after_validator_function(shape.finish, inner) if shape.finish else inner


def _spelling(values: list[Any], aliases: Mapping[str, str]) -> Step:
    def fold(word: Any) -> str:
        return re.sub(r"[\s_-]+", "_", str(word).strip().lower())

    known = {**aliases, **{fold(value): value for value in values}}
    return lambda word: known.get(fold(word), word) if isinstance(word, str) and word not in values else word


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


def _keeping_integers(value: Any, validate: Step) -> Any:
    number = validate(value)
    return value if isinstance(value, int) else number


def _listed(value: Any) -> Any:
    """One item stands for a list of one. Text with a comma may be one item or several."""
    unclear = isinstance(value, str) and ("," in value or value.lstrip().startswith("["))
    return value if isinstance(value, list) or value is None or unclear else [value]


def _own_keys(shape: Shape, properties: Json) -> Step:
    """In our own objects an empty text means "not given", except where any value may stand."""

    def tidy(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        given: Json = {}
        for key, item in value.items():
            name = key if key in properties else shape.aliases.get(key, key)
            if item is None or (is_blank(item) and properties.get(name) is not SCALAR):
                continue
            if given.setdefault(name, item) != item:
                raise ValueError(f"{name} is given twice, with different values")
        return _without_strays(given, properties, shape.schema["properties"])

    return tidy


def _listed_keys(schema: Json, properties: Json) -> Step:
    """In the engine's objects an empty text may be meant, and what is not described is the user's data."""
    optional = properties.keys() - set(schema.get("required") or ())
    never_blank = {name for name in optional if not _admits_blank(properties[name])}
    closed = schema.get("additionalProperties") is False and "patternProperties" not in schema

    def tidy(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        given = {
            name: item
            for name, item in value.items()
            if not (item is None and name in optional) and not (name in never_blank and is_blank(item))
        }
        return _without_strays(given, properties, properties) if closed else given

    return tidy


def _admits_blank(schema: Any) -> bool:
    match schema:
        case {"type": "string"}:
            return "" in schema.get("enum", [""]) and not schema.get("minLength")
        case {"type": str()}:
            return False
    return True


def _without_strays(given: Json, accepted: Json, named: Json) -> Json:
    """Drop a key that cannot change the meaning: it is empty, or the object takes nothing at all."""
    if given.keys() <= accepted.keys():
        return given
    strays = [name for name, item in given.items() if name not in accepted and not is_blank(item)]
    if strays and accepted:
        fitting = ", ".join(name for name in named if name not in _UNNAMED)
        unknown = ", ".join(repr(name[:40]) for name in strays[:5])
        raise ValueError(f"unknown argument {unknown}. Known ones include {fitting}")
    return {name: item for name, item in given.items() if name in accepted}
