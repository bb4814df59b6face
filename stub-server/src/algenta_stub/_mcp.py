"""The MCP face."""

import json
import re
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from starlette.concurrency import run_in_threadpool

from ._engine import Engine
from ._proxy import ToolError, call_tool
from ._rest import key_of
from ._tools import TOOLS

Context = ServerRequestContext[Any, Any]


class Listing:
    """What the MCP face lists.

    Attributes:
        tools: The tools, by name. Delete one to play an engine that lacks it.
        page_size: How many tools go on a page. `None` lists all at once.
    """

    def __init__(self) -> None:
        self.tools = {tool.name: tool.model_copy(deep=True) for tool in TOOLS}
        self.page_size: int | None = None


def mcp_server(engine: Engine, listing: Listing) -> Server[Any]:
    """An MCP server in front of the engine."""

    async def list_tools(_: Context, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        tools = list(listing.tools.values())
        cursor = (params and params.cursor) or "0"
        if not re.fullmatch(r"[0-9]{1,9}", cursor):
            raise MCPError(types.INVALID_PARAMS, "The cursor is not one that this server gave.")
        start = int(cursor)
        end = start + (listing.page_size or len(tools))
        return types.ListToolsResult(
            tools=tools[start:end], next_cursor=str(end) if end < len(tools) else None
        )

    async def call(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        key = key_of(context.request.headers) if context.request else None
        try:
            if (tool := listing.tools.get(params.name)) is None:
                raise ToolError(404, "unknown_tool", f"There is no tool {params.name}.")
            payload = await run_in_threadpool(call_tool, engine, tool, params.arguments or {}, key)
            text, is_error = json.dumps(payload, indent=2), False
        except ToolError as error:
            text, is_error = json.dumps(error.payload, sort_keys=True), True
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error)

    return Server("algenta-stub", on_list_tools=list_tools, on_call_tool=call)
