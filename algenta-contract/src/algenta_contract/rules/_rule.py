"""What a rule is that judges a call by itself."""

from collections.abc import Iterable, Mapping
from typing import Any

from mcp.types import Tool

from ..types._calls import Refused, Request

Verdict = Request | Refused


class Rule:
    """One limit on what a model is offered and what is sent for it. A rule does no I/O.

    Attributes:
        hidden: For each tool, the arguments that the model is not shown, and that are dropped from its calls.
    """

    hidden: Mapping[str, Iterable[str]] = {}

    def offer(self, tool: Tool) -> Tool | None:
        """The tool as the model may have it, or `None` to withhold it."""
        return tool

    def check(self, request: Request) -> Verdict:
        """The request as it may be sent, or why it may not."""
        return request


def reshape(tool: Tool, *, without: Iterable[str] = (), required: Iterable[str] = (), **added: Any) -> Tool:
    """A copy of a tool with arguments removed, made required or added."""
    gone, schema = set(without), tool.input_schema
    properties = {name: rule for name, rule in schema.get("properties", {}).items() if name not in gone}
    needed = [name for name in dict.fromkeys([*schema.get("required", ()), *required]) if name not in gone]
    rest = {key: value for key, value in schema.items() if key != "required"}
    schema = {**rest, "properties": {**properties, **added}, **({"required": needed} if needed else {})}
    return tool.model_copy(update={"input_schema": schema})
