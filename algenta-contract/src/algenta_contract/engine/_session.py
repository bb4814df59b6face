"""The life of one MCP session: its handshake in either version of the protocol, its calls and its end."""

import asyncio
import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager
from contextvars import Context
from typing import Any

from mcp import ClientSession, MCPError, types
from mcp.client import IncomingMessage
from mcp.client.streamable_http import streamable_http_client
from pydantic import ValidationError

from ..config._endpoint import Endpoint
from ..types._errors import ConfigurationError, Fault
from ..types._version import __version__
from ._faults import RateLimited
from ._http import HttpClient, current_attempt, new_attempt
from ._loop import spawn

SDK_ERRORS = (MCPError, ValidationError, RuntimeError)
"""The SDK's ways to say that a request failed, or that its result is not valid."""

_IDLE_SECONDS = 60.0
_MAX_PAGES = 1000
_MAX_ROUNDS = 10
_ROUND_PAUSE = 0.05
_CLIENT_INFO = types.Implementation(name="algenta-contract", version=__version__)


class Session:
    """The SDK's session. It is open for as long as this object lives, so no call under way loses it.

    A session with an id also ends when idle, because it holds a socket here and state on the server.
    Algenta's own sessions have no id.
    """

    sdk: ClientSession

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint, self._has_listed = endpoint, False
        self._has_id, self._users = False, 0
        self._idle_timer: asyncio.TimerHandle | None = None

    async def open(self, on_tools_changed: Callable[[], None]) -> None:
        """Speak 2026-07-28 if the server does, and else fall back to `initialize`."""
        entered: asyncio.Queue[ClientSession] = asyncio.Queue()
        holding = _hold(self._endpoint, weakref.WeakMethod(on_tools_changed), entered)
        self._holder = spawn(holding, Context())
        weakref.finalize(self, _release, self._holder, os.getpid()).atexit = False
        self.sdk = await entered.get()
        try:
            await self.sdk.discover()
        except SDK_ERRORS:
            # Older servers and their gateways refuse an unknown method in every possible way.
            probe = current_attempt.get()[-1]
            if not probe.connected or isinstance(probe.error, RateLimited | ConfigurationError):
                raise
            probe.stop()
            await self.sdk.initialize()
            self._has_id = bool(current_attempt.get()[-1].reader.session_id)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keep the session from ending as idle during a block."""
        self._users += 1
        if self._idle_timer:
            self._idle_timer.cancel()
        try:
            yield
        finally:
            self._users -= 1
            if self._has_id and not self._users:
                self._idle_timer = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._holder.cancel)

    def has_ended(self) -> bool:
        """Whether it was idle for too long, or the SDK has closed it."""
        return self._holder.done() or self._holder.cancelling() > 0

    async def list_tools(self) -> list[types.Tool]:
        """Fetch every page of the list. Only a missing cursor ends it: an empty one is a cursor too."""
        tools: list[types.Tool] = []
        cursors: list[str | None] = [None]
        while len(cursors) <= _MAX_PAGES:
            page = await self.sdk.list_tools(params=types.PaginatedRequestParams(cursor=cursors[-1]))
            tools += page.tools
            if page.next_cursor is None:
                self._has_listed = True
                return tools
            if page.next_cursor in cursors:
                break
            cursors.append(page.next_cursor)
        address = self._endpoint.address
        raise Fault(f"{address} lists its tools in pages that never end.", may_have_acted=False)

    async def call_tool(self, tool: types.Tool, arguments: dict[str, Any], meta: Any) -> dict[str, Any]:
        """Call a tool, and give its result checked but as it came. A request for input is declined."""
        if not self._has_listed and "x-mcp-header" in str(tool.input_schema):
            await self.list_tools()  # The SDK learns from the list which arguments go into headers.
        params = types.CallToolRequestParams(name=tool.name, arguments=arguments, _meta=meta)
        for rounds in range(1, _MAX_ROUNDS + 1):
            await self.sdk.send_request(types.CallToolRequest(params=params), types.Result)
            result = current_attempt.get()[-1].reader.result or {}
            if result["resultType"] != "input_required":
                types.CallToolResult.model_validate(result, by_name=False)
                return {"isError": False, **result}
            asked = types.InputRequiredResult.model_validate(result)
            requests = asked.input_requests or {}
            if not all(isinstance(request, types.ElicitRequest) for request in requests.values()):
                break
            params.input_responses = {name: types.ElicitResult(action="decline") for name in requests} or None
            params.request_state = asked.request_state
            await asyncio.sleep(_ROUND_PAUSE * rounds)
        address = self._endpoint.address
        raise Fault(f"{address} asks for input that this client cannot give.", may_have_acted=True)


async def _hold(
    endpoint: Endpoint,
    on_tools_changed: weakref.WeakMethod[Callable[[], None]],
    entered: asyncio.Queue[ClientSession],
) -> None:
    """Keep a session open until cancelled, since one task must enter and leave it.

    It holds its owner only weakly, or the session would never end.
    """

    async def on_message(message: IncomingMessage) -> None:
        if isinstance(message, types.ToolListChangedNotification) and (callback := on_tools_changed()):
            callback()

    with new_attempt():
        async with (
            aclosing(HttpClient(endpoint)) as http,
            streamable_http_client(endpoint.url, http_client=http, max_sse_event_size=None) as streams,
            ClientSession(*streams, message_handler=on_message, client_info=_CLIENT_INFO) as session,
        ):
            entered.put_nowait(session)
            await asyncio.Future()


def _release(holder: asyncio.Task[None], process: int) -> None:
    if process == os.getpid():
        holder.get_loop().call_soon_threadsafe(holder.cancel)
