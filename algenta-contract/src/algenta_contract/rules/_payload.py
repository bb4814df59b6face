"""A model adds nothing to a webhook's payload that the application did not describe."""

from collections.abc import Mapping
from typing import Any

from mcp.types import Tool

from .. import _json
from .._calls import Refused, Request
from .._profiles import EXECUTE_DECISION, LOG_DECISION
from ._rule import Facts, Rule, Verdict, reshaped


class Payload(Rule):
    """Hides `metadata`, or holds it to a schema. Hides the webhook's timeout and the record's hashes."""

    def __init__(self, schema: Mapping[str, Any] | None) -> None:
        self._schema = schema and _closed({"type": "object", **schema})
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
        import referencing  # noqa: PLC0415

        metadata = request.arguments.get("metadata") or {}
        metadata = _json.parse_or_text(metadata) if isinstance(metadata, str) else metadata
        if isinstance(metadata, dict):
            needed = self._schema.get("required", ())
            metadata = {
                name: value for name, value in metadata.items() if value is not None or name in needed
            }
        # With an empty registry, a $ref is never fetched.
        validator = jsonschema.Draft202012Validator(self._schema, registry=referencing.Registry())
        if error := jsonschema.exceptions.best_match(validator.iter_errors(metadata)):
            return Refused.of(request, f"metadata{error.json_path[1:]} does not fit: {error.message[:300]}.")
        return request.sending(metadata=metadata or None)


class CallersMetadata(Rule):
    """Adds the `Caller`'s metadata, over the call's own."""

    def check(self, request: Request, facts: Facts) -> Verdict:
        if request.tool != EXECUTE_DECISION or not request.caller.metadata:
            return request
        return request.sending(metadata={**request.arguments.get("metadata", {}), **request.caller.metadata})


def _closed(schema: Any) -> Any:
    """JSON Schema lets through whatever it does not describe. Here that must be asked for."""
    if not isinstance(schema, Mapping):
        return schema
    inner: dict[str, Any] = {
        key: {name: _closed(rule) for name, rule in schema[key].items()}
        for key in ("properties", "$defs")
        if key in schema
    }
    inner |= {key: list(map(_closed, schema[key])) for key in ("anyOf", "oneOf") if key in schema}
    inner |= {"items": _closed(schema["items"])} if "items" in schema else {}
    return {**({"additionalProperties": False} if "properties" in schema else {}), **schema, **inner}
