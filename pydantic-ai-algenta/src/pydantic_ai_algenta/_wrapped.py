"""A toolset that the user passes as `wrapped=`, as the sender at the end of the path."""

import asyncio
import uuid
from collections.abc import Sequence
from typing import Any, cast

from fastmcp.exceptions import ToolError
from mcp import types
from mcp.shared.exceptions import MCPError
from pydantic import ValidationError
from pydantic_ai import (
    AbstractToolset,
    ApprovalRequired,
    CallDeferred,
    ModelRetry,
    RenamedToolset,
    RunContext,
    ToolFailed,
    ToolsetTool,
    UserError,
    WrapperToolset,
)
from pydantic_core import to_json

from algenta_contract import ConfigurationError
from algenta_contract.adapter import CallPostponed, CallRefused, Sender, is_read


class Memo:
    """The last input of a conversion, and its result. Threads share it, so the two are set together."""

    entry: tuple[Any, Any] = None, None


def identity_of(toolset: AbstractToolset[Any]) -> object:
    """What tells a toolset's engine and key from another's: its URL and login, if it shows them."""
    while isinstance(toolset, WrapperToolset):
        if isinstance(toolset, RenamedToolset):
            raise ConfigurationError("The rules find tools by name, so wrapped= cannot be a renamed toolset.")
        toolset = toolset.wrapped
    transport: Any = getattr(getattr(toolset, "client", None), "transport", None)
    if hasattr(transport, "url") and getattr(transport, "auth", None) is None:
        return str(transport.url), getattr(transport, "headers", None)
    return toolset.id or uuid.uuid4().hex


def as_mcp(tool: ToolsetTool[Any]) -> types.Tool:
    """A tool as the rules read it."""
    definition = tool.tool_def
    return types.Tool(
        name=definition.name,
        description=definition.description,
        input_schema=definition.parameters_json_schema,
        annotations=(definition.metadata or {}).get("annotations"),
    )


def is_write(tool: ToolsetTool[Any]) -> bool:
    """Whether a call of the tool can change something, and so must not be sent twice."""
    return not is_read(as_mcp(tool))


class WrappedSender(Sender):
    """Lists and calls a toolset's tools in one run context.

    Args:
        like: The toolset's sender outside a run, whose identity and timeout this one takes.
        converted: Outlives this sender. The gateway keeps its offers while it gets the same list again.

    Attributes:
        tools: The toolset's own tools, once they are listed.
        deferral: The toolset's request for an approval or an external result, if it made one.
    """

    def __init__(
        self, toolset: AbstractToolset[Any], ctx: RunContext[Any], like: Sender, converted: Memo
    ) -> None:
        vars(self).update(vars(like))
        self._toolset, self._ctx, self._converted = toolset, ctx, converted
        self.tools: dict[str, ToolsetTool[Any]] = {}
        self.deferral: Exception | None = None

    async def list_tools(self, *, refresh: bool) -> Sequence[types.Tool]:
        """The toolset's tools. They are converted again only if they have changed."""
        if not self.tools:
            self.tools = await self._toolset.get_tools(self._ctx)
            for name in self.tools:
                if name.endswith(("_execute_decision", "_log_decision")):
                    raise ConfigurationError(
                        f"The rules cannot follow {name!r}. Prefix the AlgentaToolset, not what it wraps."
                    )
            definitions = [tool.tool_def for tool in self.tools.values()]
            source, self._listed = self._converted.entry
            if source != definitions:
                self._listed = [as_mcp(tool) for tool in self.tools.values()]
                self._converted.entry = definitions, self._listed
        return cast(Sequence[types.Tool], self._listed)

    async def call_tool(
        self, tool: types.Tool, arguments: dict[str, Any], meta: dict[str, Any], timeout: float | None
    ) -> dict[str, Any]:
        """Call a tool, and give what it returned or raised as an MCP result."""
        own = self.tools[tool.name]
        try:
            arguments = own.args_validator.validate_python(arguments)
        except ValidationError as error:
            problems = error.errors(include_input=False, include_url=False)
            raise CallRefused(to_json(problems).decode()) from None
        try:
            value = await asyncio.wait_for(
                self._toolset.call_tool(tool.name, arguments, self._ctx, own), timeout
            )
        except (ApprovalRequired, CallDeferred) as deferral:
            self.deferral = deferral
            raise CallPostponed from None
        except UserError as error:
            raise ConfigurationError(str(error)) from None
        except Exception as error:
            cause = error.__cause__ if isinstance(error.__cause__, MCPError) else error
            if not isinstance(cause, ModelRetry | ToolFailed | ToolError):
                raise self.fault(cause) from None
            # The engine's errors are JSON. Any other retry of a read is the toolset's word to the model.
            if isinstance(error, ModelRetry) and is_read(tool) and not str(error).startswith("{"):
                raise CallRefused(str(error)) from None
            return self.result(str(error), is_error=True)
        return self.result(value if isinstance(value, str) else to_json(value).decode())
