"""JSON Schemas that carry their own repairs, and the pydantic validator for any JSON Schema."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic_core import core_schema as core

from ..types._profiles import NEVER_MODEL_FACING_FIELDS, NUMBERS
from ..types._values import check_number, is_blank, parse_json_text, put

Json = dict[str, Any]
Step = Callable[[Any], Any]

# A rule may hide these from the model, so no message suggests them.
_HIDDEN = ("url", "webhook_url", "metadata", "timeout_seconds", "request_hash", "result_hash")
_UNNAMED = NEVER_MODEL_FACING_FIELDS.union(_HIDDEN, NUMBERS)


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
    """A string with a description."""
    return {**TEXT, "description": description}


def one_of(*values: str, **aliases: str) -> Shape:
    """An enum, and other words for its values."""
    return Shape({**TEXT, "enum": list(values)}, aliases=aliases)


def list_of(items: Any, **more: Any) -> Json:
    """An array."""
    return {"type": "array", "items": items, **more}


def or_null(schema: Json) -> Json:
    """A value that a model can leave out in OpenAI's strict mode too, which requires every property.

    Gemini's client refuses a list of types. Ollama's drops `anyOf` from a tool's own arguments, though not
    from within an array, so an argument that has a plain value for "none", such as 0 or "", uses that.
    """
    return {"anyOf": [schema, {"type": "null"}]}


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


def build_validator(node: Any) -> core.CoreSchema:
    """Validation that repairs slips with one meaning. What the schema gives no single type passes as is."""
    own = isinstance(node, Shape)
    shape = node if own else Shape(node if isinstance(node, dict) else {})
    schema, steps, required = shape.schema, [shape.repair], shape.schema.get("required") or ()
    bounds: Json = {"ge": schema.get("minimum"), "le": schema.get("maximum")}
    inner: core.CoreSchema
    match schema:
        case {"anyOf": [kind, {"type": "null"}]}:
            inner = core.nullable_schema(build_validator(kind))
        case {"type": "string", "enum": [*values]} if values:
            inner = core.literal_schema(values)
            steps.append(partial(_respell, values, shape.aliases))
        case {"type": "string"}:
            inner = core.str_schema(min_length=schema.get("minLength"), coerce_numbers_to_str=True)
        case {"type": "integer"}:
            whole: Json = {key: int(bound) for key, bound in bounds.items() if bound is not None}
            inner = core.int_schema(**whole)
            steps.append(check_number)
        case {"type": "number"}:
            number = core.float_schema(allow_inf_nan=False, **bounds)
            inner = core.no_info_wrap_validator_function(_keep_integer, number)
        case {"type": "boolean"}:
            inner = core.bool_schema()
        case {"type": "array"}:
            inner = core.list_schema(build_validator(schema.get("items")), min_length=schema.get("minItems"))
            steps = [parse_json_text, *steps, _wrap_in_list]
        case {"type": "object"}:
            properties = {**(schema.get("properties") or {}), **shape.unlisted}
            children = {name: build_validator(child) for name, child in properties.items()}
            fields = {key: core.typed_dict_field(children[key], required=key in required) for key in children}
            inner = core.typed_dict_schema(fields, extra_behavior="allow")
            steps = [parse_json_text, *steps, partial(_tidy_keys, shape, properties, own)]
        case _:
            inner = core.any_schema()
    for step in filter(None, reversed(steps)):
        inner = core.no_info_before_validator_function(step, inner)
    return core.no_info_after_validator_function(shape.finish, inner) if shape.finish else inner


def _respell(values: list[Any], aliases: Mapping[str, str], word: Any) -> Any:
    """The value of an enum that a word means, whatever its case and spacing."""
    if not isinstance(word, str) or word in values:
        return word
    return {**aliases, **{_fold(value): value for value in values}}.get(_fold(word), word)


def _fold(word: Any) -> str:
    return re.sub(r"[\s_-]+", "_", str(word).strip().lower())


def _keep_integer(value: Any, validate: Step) -> Any:
    number = validate(check_number(value))
    return value if isinstance(value, int) else number


def _wrap_in_list(value: Any) -> Any:
    """One item stands for a list of one. Text with a comma may be one item or several."""
    unclear = isinstance(value, str) and ("," in value or value.lstrip().startswith("["))
    return value if isinstance(value, list) or value is None or unclear else [value]


def _tidy_keys(shape: Shape, properties: Json, own: bool, value: Any) -> Any:
    """An object with each key under its own name, and without the keys that stand for "not given".

    In our own objects that is any null or empty text. In the engine's an empty text may be meant,
    and what the schema does not describe may be the user's data.
    """
    if not isinstance(value, dict):
        return value
    schema = shape.schema
    closed = own or (schema.get("additionalProperties") is False and "patternProperties" not in schema)
    given: Json = {}
    for key, item in value.items():
        name = key if key in properties else shape.aliases.get(key, key)
        if name in properties:
            keeps_blank = properties[name] is SCALAR if own else _admits_blank(properties[name])
            absent = item is None or (is_blank(item) and not keeps_blank)
            if not absent or (not own and name in (schema.get("required") or ())):
                put(given, name, item)
        elif not closed:
            given[name] = item
        elif properties and not is_blank(item):
            known = ", ".join(name for name in schema["properties"] if name not in _UNNAMED)
            raise ValueError(f"unknown argument {key[:40]!r}. Known ones include {known}")
    return given


def _admits_blank(schema: Any) -> bool:
    match schema:
        case {"type": "string"}:
            return "" in schema.get("enum", [""]) and not schema.get("minLength")
        case {"type": str()}:
            return False
    return True
