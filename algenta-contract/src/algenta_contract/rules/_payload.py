"""A model adds nothing to a webhook's payload that the application did not describe."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from mcp.types import Tool
from pydantic import BaseModel
from pydantic_core import SchemaValidator, ValidationError

from ..config._models import read_model
from ..config._schemas import describe_model, inline_schema
from ..types import _json
from ..types._calls import Refused, Request
from ..types._profiles import EXECUTE_DECISION, LOG_DECISION
from ._rule import Rule, Verdict, reshape

# jsonschema passes any text for these formats, unless other packages happen to be installed.
_FORMATS = {"date-time": "datetime", "time": "time", "duration": "timedelta", "uri": "url"}


class Payload(Rule):
    """Hides `metadata`, or holds it to a schema. Hides the webhook's timeout and the record's hashes."""

    def __init__(self, described: type[BaseModel] | Mapping[str, Any] | None) -> None:
        self._model = described if isinstance(described, type) else None
        schema = describe_model(described, "metadata_schema") if isinstance(described, type) else described
        self._schema = schema and inline_schema({"type": "object", **schema}, "metadata_schema")
        self.hidden = {
            EXECUTE_DECISION: ["timeout_seconds"] if schema else ["timeout_seconds", "metadata"],
            LOG_DECISION: ["request_hash", "result_hash"],
        }

    def offer(self, tool: Tool) -> Tool:
        if tool.name != EXECUTE_DECISION or not self._schema:
            return tool
        required = ["metadata"] if "required" in self._schema else []
        return reshape(tool, required=required, metadata=self._schema)

    def check(self, request: Request) -> Verdict:
        if request.tool != EXECUTE_DECISION or not self._schema:
            return request
        metadata = request.arguments.get("metadata") or {}
        metadata = _json.parse_or_text(metadata) if isinstance(metadata, str) else metadata
        if isinstance(metadata, dict):
            needed = self._schema.get("required", ())
            metadata = {
                name: value for name, value in metadata.items() if value is not None or name in needed
            }
        if self._model:
            try:
                metadata = read_model(self._model, metadata).model_dump(mode="json", by_alias=True)
            except ValueError as error:
                return Refused.of(request.tool, f"metadata does not fit. {error}")
        elif problem := _find_problem(self._schema, metadata):
            return Refused.of(request.tool, problem)
        return request.with_arguments(metadata=metadata or None)


def _find_problem(schema: Mapping[str, Any], metadata: Any) -> str | None:
    import jsonschema  # noqa: PLC0415  Slow to import.

    formats = jsonschema.FormatChecker()
    for name, kind in _FORMATS.items():
        formats.checks(name, ValidationError)(partial(_fits_format, kind))
    validator = jsonschema.Draft202012Validator(schema, format_checker=formats)
    error = jsonschema.exceptions.best_match(validator.iter_errors(metadata))
    return error and f"metadata{error.json_path[1:]} does not fit: {error.message[:300]}."


def _fits_format(kind: str, value: object) -> bool:
    return not isinstance(value, str) or SchemaValidator({"type": kind}).validate_python(value) is not None
