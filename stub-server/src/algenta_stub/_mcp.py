"""The MCP face."""

import re
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from starlette.concurrency import run_in_threadpool

from ._engine import Engine
from ._rest import key_of

Context = ServerRequestContext[Any, Any]


def mcp_server(engine: Engine) -> Server[Any]:
    """An MCP server in front of the engine."""

    async def list_tools(_: Context, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        tools = list(engine.listing.tools.values())
        cursor = (params and params.cursor) or "0"
        if not re.fullmatch(r"[0-9]{1,9}", cursor):
            raise MCPError(types.INVALID_PARAMS, "The cursor is not one that this server gave.")
        start = int(cursor)
        end = start + (engine.listing.page_size or len(tools))
        return types.ListToolsResult(
            tools=tools[start:end], next_cursor=str(end) if end < len(tools) else None
        )

    async def call(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        key = key_of(context.request.headers) if context.request else None
        result = await run_in_threadpool(engine.call_tool, params.name, params.arguments or {}, key)
        return types.CallToolResult.model_validate(result)

    def get_schema(name: str) -> dict[str, Any] | None:
        """Without this, the SDK lists every tool for each call, to check the call's headers."""
        tool = engine.listing.tools.get(name)
        return tool.input_schema if tool else None

    return Server(
        "algenta-stub", on_list_tools=list_tools, on_call_tool=call, get_tool_input_schema=get_schema
    )
