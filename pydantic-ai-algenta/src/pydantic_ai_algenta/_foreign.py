"""The rules applied to a toolset that the user passes as `wrapped=`, which brings its own transport."""

from dataclasses import replace
from typing import Any

from fastmcp.exceptions import ToolError
from mcp import types
from pydantic_ai import (
    AbstractToolset,
    ApprovalRequired,
    CallDeferred,
    ModelRetry,
    RunContext,
    ToolFailed,
    ToolsetTool,
    UserError,
)
from pydantic_core import to_json

from algenta_contract import ConfigurationError
from algenta_contract.adapter import Call, Evidence, Fault, Policy, Redactor, Result, text_envelope


def offer(policy: Policy, tools: dict[str, ToolsetTool[Any]]) -> dict[str, ToolsetTool[Any]]:
    """The wrapped toolset's tools that the policy allows, with their schemas as offered."""
    try:
        offered = policy.offer([as_mcp(tool) for tool in tools.values()])
    except ConfigurationError as error:
        raise UserError(str(error)) from None
    return {
        name: replace(
            tools[name],
            tool_def=replace(
                tools[name].tool_def, description=spec.description, parameters_json_schema=spec.input_schema
            ),
        )
        for name, spec in offered.items()
    }


def as_mcp(tool: ToolsetTool[Any]) -> types.Tool:
    """A tool as the contract reads it."""
    definition = tool.tool_def
    return types.Tool(
        name=definition.name,
        description=definition.description,
        input_schema=definition.parameters_json_schema,
        annotations=(definition.metadata or {}).get("annotations"),
    )


async def call(
    policy: Policy,
    wrapped: AbstractToolset[Any],
    name: str,
    arguments: dict[str, Any],
    ctx: RunContext[Any],
    tool: ToolsetTool[Any],
    evidence: Evidence | None,
) -> Result:
    """Govern one call to the wrapped toolset."""
    with Call(policy, name, arguments, address="The engine", redactor=Redactor(policy.secrets)) as governed:
        _, sent = governed.admit({name: as_mcp(tool)} if policy.allows(name) else {}, evidence)
        try:
            value = await wrapped.call_tool(name, sent, ctx, tool)
        except (ModelRetry, ToolFailed, ToolError) as error:
            governed.settle(text_envelope(str(error), is_error=True))
        except (ApprovalRequired, CallDeferred, UserError):
            raise
        except Exception as error:
            raise Fault(f"The wrapped toolset raised {type(error).__name__}.", may_have_acted=True) from None
        else:
            governed.settle(text_envelope(value if isinstance(value, str) else to_json(value).decode()))
    return governed.result
