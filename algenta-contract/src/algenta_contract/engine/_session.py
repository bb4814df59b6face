"""The life of one MCP session: its handshake in either version of the protocol, its calls and its end."""

import asyncio
import os
import weakref
from collections.abc import Callable
from contextvars import Context
from typing import Any

from mcp import ClientSession, types
from mcp.client.session import IncomingMessage
from mcp.shared.exceptions import MCPError
from pydantic import TypeAdapter, ValidationError

from ..config._endpoint import Endpoint
from ..types._errors import Fault, KeyRefused
from ._dispatcher import HttpDispatcher, exchanges
from ._faults import RateLimited

_MAX_PAGES = 1000
_MAX_ROUNDS = 10
_ROUND_PAUSE = 0.05
_AS_IT_CAME: TypeAdapter[Any] = TypeAdapter(Any)
_holders: set[asyncio.Task[None]] = set()


class Session:
    """The SDK's session, entered for as long as this object lives, so that no call under way loses it."""

    def __init__(self, endpoint: Endpoint, on_tools_changed: Callable[[], None]) -> None:
        notify = weakref.WeakMethod(on_tools_changed)  # The task that holds the session must not hold us.

        async def on_message(message: IncomingMessage) -> None:
            if isinstance(message, types.ToolListChangedNotification) and (callback := notify()):
                callback()

        self._endpoint, self._has_listed = endpoint, False
        self.sdk = ClientSession(dispatcher=HttpDispatcher(endpoint), message_handler=on_message)

    async def open(self) -> None:
        """Speak 2026-07-28 if the server does, and else fall back to `initialize`."""
        entered = asyncio.Event()
        holder = asyncio.create_task(_hold(self.sdk, entered), context=Context())
        _holders.add(holder)
        holder.add_done_callback(_holders.discard)
        weakref.finalize(self, _release, holder, os.getpid()).atexit = False
        await entered.wait()
        try:
            await self.sdk.discover()
            return
        except RateLimited:
            raise
        # Older servers and their gateways refuse an unknown method in every possible way.
        except (Fault, KeyRefused, MCPError, ValidationError, RuntimeError) as error:
            if isinstance(error, Fault) and not exchanges.get()[-1][1].connected:
                raise
        await self.sdk.initialize()

    async def list_tools(self) -> list[types.Tool]:
        """Every page of the list."""
        tools: list[types.Tool] = []
        cursors: list[str | None] = [None]
        while len(cursors) <= _MAX_PAGES:
            page = await self.sdk.list_tools(params=types.PaginatedRequestParams(cursor=cursors[-1]))
            tools += page.tools
            if not page.next_cursor:
                self._has_listed = True
                return tools
            if page.next_cursor in cursors:
                break
            cursors.append(page.next_cursor)
        raise Fault(
            f"{self._endpoint.address} lists its tools in pages that never end.", may_have_acted=False
        )

    async def call_tool(self, tool: types.Tool, arguments: dict[str, Any], meta: Any) -> dict[str, Any]:
        """The result, checked by the SDK but not rebuilt. A server that asks for input is declined."""
        if not self._has_listed and "x-mcp-header" in str(tool.input_schema):
            await self.list_tools()  # The SDK learns from the list which arguments go into headers.
        params = types.CallToolRequestParams(name=tool.name, arguments=arguments, _meta=meta)
        for rounds in range(1, _MAX_ROUNDS + 1):
            result = await self.sdk.send_request(types.CallToolRequest(params=params), _AS_IT_CAME)
            if result.get("resultType") != "input_required":
                types.CallToolResult.model_validate(result, by_name=False)
                return {"isError": False, **result}
            asked = types.InputRequiredResult.model_validate(result)
            requests = asked.input_requests or {}
            if not all(isinstance(request, types.ElicitRequest) for request in requests.values()):
                break
            params.input_responses = {name: types.ElicitResult(action="decline") for name in requests} or None
            params.request_state = asked.request_state
            await asyncio.sleep(_ROUND_PAUSE * rounds)
        message = f"{self._endpoint.address} asks for input that this client cannot give."
        raise Fault(message, may_have_acted=True)


async def _hold(session: ClientSession, entered: asyncio.Event) -> None:
    """A session must be entered and left by one task."""
    async with session:
        entered.set()
        await asyncio.Future()


def _release(holder: asyncio.Task[None], process: int) -> None:
    if process == os.getpid():
        holder.get_loop().call_soon_threadsafe(holder.cancel)
