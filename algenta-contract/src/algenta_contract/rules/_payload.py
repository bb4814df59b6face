"""A model adds nothing to a webhook's payload that the application did not describe."""

from collections.abc import Mapping
from typing import Any

from mcp.types import Tool

from ..types import _json
from ..types._calls import Refused, Request
from ..types._errors import ConfigurationError
from ..types._profiles import EXECUTE_DECISION, LOG_DECISION
from ._rule import Facts, Rule, Verdict, reshaped

_UNSUPPORTED = {"allOf", "if", "not", "contains", "dependentSchemas", "propertyNames", "$dynamicRef"}


class Payload(Rule):
    """Hides `metadata`, or holds it to a schema. Hides the webhook's timeout and the record's hashes."""

    def __init__(self, schema: Mapping[str, Any] | None) -> None:
        self._schema = schema and _closed({"type": "object", **schema}, schema.get("$defs", {}))
        self.hidden = {
            EXECUTE_DECISION: ["timeout_seconds"] if schema else ["timeout_seconds", "metadata"],
            LOG_DECISION: ["request_hash", "result_hash"],
        }

    def offer(self, tool: Tool) -> Tool:
        if tool.name != EXECUTE_DECISION or not self._schema:
            return tool
        return reshaped(tool, required=["metadata"] * ("required" in self._schema), metadata=self._schema)

    def check(self, request: Request, facts: Facts) -> Verdict:
        if request.tool != EXECUTE_DECISION or not self._schema:
            return request
        import jsonschema  # noqa: PLC0415  Slow to import.

        metadata = request.arguments.get("metadata") or {}
        metadata = _json.parse_or_text(metadata) if isinstance(metadata, str) else metadata
        if isinstance(metadata, dict):
            needed = self._schema.get("required", ())
            metadata = {
                name: value for name, value in metadata.items() if value is not None or name in needed
            }
        validator = jsonschema.Draft202012Validator(self._schema, format_checker=jsonschema.FormatChecker())
        if error := jsonschema.exceptions.best_match(validator.iter_errors(metadata)):
            return Refused.of(request, f"metadata{error.json_path[1:]} does not fit: {error.message[:300]}.")
        return request.sending(metadata=metadata or None)


class CallersMetadata(Rule):
    """Adds the `Caller`'s metadata, over the call's own."""

    def check(self, request: Request, facts: Facts) -> Verdict:
        if request.tool != EXECUTE_DECISION or not request.caller.metadata:
            return request
        return request.sending(metadata={**request.arguments.get("metadata", {}), **request.caller.metadata})


def _closed(schema: Any, definitions: Mapping[str, Any]) -> Any:
    """The schema with no `$ref`. By default its objects take only what they describe."""
    if not isinstance(schema, Mapping):
        return schema
    own = {key: value for key, value in schema.items() if key not in ("$ref", "$defs")}
    if "$ref" in schema:
        if (name := schema["$ref"].removeprefix("#/$defs/")) not in definitions:
            raise ConfigurationError("A $ref in metadata_schema must name one of its $defs, and not its own.")
        return _closed({**definitions[name], **own}, {k: v for k, v in definitions.items() if k != name})
    for key in own.keys() & _UNSUPPORTED:
        raise ConfigurationError(f"metadata_schema cannot use {key}. Describe each field under properties.")
    for key in own.keys() & {"properties", "patternProperties"}:
        own[key] = {name: _closed(rule, definitions) for name, rule in own[key].items()}
    for key in own.keys() & {"anyOf", "oneOf", "prefixItems"}:
        own[key] = [_closed(rule, definitions) for rule in own[key]]
    for key in own.keys() & {"items", "additionalProperties"}:
        own[key] = _closed(own[key], definitions)
    return (
        {"additionalProperties": False} | own if "properties" in own or own.get("type") == "object" else own
    )
