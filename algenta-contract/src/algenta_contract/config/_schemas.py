"""The application's own JSON Schemas, in the form in which a model is offered them."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from ..types._errors import ConfigurationError

_UNSUPPORTED = {"allOf", "if", "not", "contains", "dependentSchemas", "propertyNames", "$dynamicRef"}
_LEFT_OUT = ("$ref", "$defs", "title", "discriminator")
_TEXT = {"type": "string"}


def describe_model(model: type[BaseModel], subject: str) -> Any:
    """A model's schema, inlined. Pydantic reads a set of models, but fails when it writes one out again."""
    schema = inline_schema(model.model_json_schema(), subject)
    if _has_set_of_objects(schema):
        raise ConfigurationError(f"A set of models in {subject} cannot be stored. Use a list.")
    return schema


def _has_set_of_objects(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return isinstance(schema, list) and any(map(_has_set_of_objects, schema))
    is_one = schema.get("uniqueItems") is True and "'type': 'object'" in str(schema.get("items"))
    return is_one or any(map(_has_set_of_objects, schema.values()))


def inline_schema(schema: Any, subject: str, definitions: Mapping[str, Any] | None = None) -> Any:
    """The schema with no `$ref`, which not every provider follows. Its objects take only what they describe.

    Args:
        subject: Names the schema in an error.
    """
    if not isinstance(schema, Mapping):
        return schema
    definitions = schema.get("$defs", {}) if definitions is None else definitions
    own = {key: value for key, value in schema.items() if key not in _LEFT_OUT}
    if "$ref" in schema:
        if (name := schema["$ref"].removeprefix("#/$defs/")) not in definitions:
            raise ConfigurationError(f"A $ref in {subject} must name one of its $defs, and not its own.")
        others = {key: value for key, value in definitions.items() if key != name}
        return inline_schema({**definitions[name], **own}, subject, others)
    if keys := own.keys() & _UNSUPPORTED:
        raise ConfigurationError(f"{subject} cannot use {min(keys)}. Describe each field under properties.")
    for key in own.keys() & {"properties", "patternProperties"}:
        own[key] = {name: inline_schema(rule, subject, definitions) for name, rule in own[key].items()}
    for key in own.keys() & {"anyOf", "oneOf", "prefixItems"}:
        own[key] = [inline_schema(rule, subject, definitions) for rule in own[key]]
    for key in own.keys() & {"items", "additionalProperties"}:
        own[key] = inline_schema(own[key], subject, definitions)
    if _TEXT in own.get("anyOf", ()) and any(map(_is_bounded_number, own["anyOf"])):
        # Pydantic writes a Decimal as a number or any text, and its bounds hold only for the number.
        own["anyOf"].remove(_TEXT)
        own |= own.pop("anyOf")[0] if len(own["anyOf"]) == 1 else {}
    is_object = "properties" in own or own.get("type") == "object"
    return {"additionalProperties": False} | own if is_object else own


def _is_bounded_number(schema: Any) -> bool:
    bounds = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
    return isinstance(schema, dict) and schema.get("type") == "number" and bool(schema.keys() & bounds)
