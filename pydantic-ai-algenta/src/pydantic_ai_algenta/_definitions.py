"""Reading and changing a tool's definition."""

from dataclasses import replace
from typing import Any

from mcp import types
from pydantic_ai import ToolsetTool


def redefined(tool: ToolsetTool[Any], **changes: Any) -> ToolsetTool[Any]:
    """A copy of a tool, with these fields of its definition changed."""
    return replace(tool, tool_def=replace(tool.tool_def, **changes))


def as_mcp(tool: ToolsetTool[Any]) -> types.Tool:
    """A tool as the contract reads it."""
    definition = tool.tool_def
    return types.Tool(
        name=definition.name,
        description=definition.description,
        input_schema=definition.parameters_json_schema,
        annotations=(definition.metadata or {}).get("annotations"),
    )
