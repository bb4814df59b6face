"""The rules applied to a toolset that the user passes as `wrapped=`, which brings its own transport."""

from typing import Any

from fastmcp.exceptions import ToolError
from mcp.shared.exceptions import MCPError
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
from algenta_contract.adapter import (
    EXECUTE_DECISION,
    LOG_DECISION,
    Evidence,
    Fault,
    Policy,
    Result,
    dump,
    is_read,
    of_mcp_error,
    text_envelope,
)

from ._definitions import as_mcp, redefined
from ._durable import ADDRESS, OuterCall, tool_error_in


def offer(policy: Policy, tools: dict[str, ToolsetTool[Any]]) -> dict[str, ToolsetTool[Any]]:
    """The wrapped toolset's tools that the policy allows, with their schemas as offered."""
    if prefixed := [name for name in tools if name.endswith((f"_{EXECUTE_DECISION}", f"_{LOG_DECISION}"))]:
        raise UserError(
            f"The rules cannot follow {prefixed[0]!r}. Prefix the AlgentaToolset, not what it wraps."
        )
    try:
        offered = policy.offer([as_mcp(tool) for tool in tools.values()])
    except ConfigurationError as error:
        raise UserError(str(error)) from None
    return {
        name: redefined(tools[name], description=spec.description, parameters_json_schema=spec.input_schema)
        for name, spec in offered.items()
    }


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
    with OuterCall(policy, name, arguments) as governed:
        spec, sent = governed.admit({name: as_mcp(tool)} if policy.allows(name) else {}, evidence)
        try:
            value = await wrapped.call_tool(name, sent, ctx, tool)
        except (ApprovalRequired, CallDeferred):
            governed.skip_audit()
            raise
        except UserError:
            raise
        except Exception as error:
            if isinstance(cause := error.__cause__ or error, MCPError):
                raise of_mcp_error(cause, ADDRESS) from None
            text = (
                str(error) if isinstance(error, ModelRetry | ToolFailed | ToolError) else tool_error_in(error)
            )
            if text is None:
                raise Fault(
                    f"The wrapped toolset raised {type(error).__name__}.", may_have_acted=True
                ) from None
            if isinstance(error, ModelRetry) and is_read(spec) and not text.startswith("{"):
                text = dump({"error": text})  # The engine's form for a complaint about the arguments.
            governed.settle(text_envelope(text, is_error=True))
        else:
            governed.settle(text_envelope(value if isinstance(value, str) else to_json(value).decode()))
    return governed.result
