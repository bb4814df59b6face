"""One engine as one caller sees it: its session, the cached tool list, and resending."""

import asyncio
import math
import os
import random
import threading
import time
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any, TypeVar

import cachetools
from mcp import MCPError, types
from pydantic import TypeAdapter

from ..config._endpoint import Endpoint
from ..types import _json
from ..types._errors import Fault
from ..types._profiles import PROFILE_TOOLS, is_read
from ..types._secrets import Redactor
from ..types._spans import wire_attributes
from ._faults import RateLimited, TurnedAway, of_mcp_error
from ._http import current_attempt, new_attempt
from ._loop import spawn_shared
from ._replies import EngineError, read_error, text_of
from ._session import SDK_ERRORS, Session

T = TypeVar("T")
Tools = tuple[types.Tool, ...]

TOOL_LIST_SECONDS = 300.0
_STALE_WAIT_SECONDS = 1.0
_STALE_SERVES_SECONDS = 10.0
_MAX_CALLERS = 1024
_PAUSES = (0.05, 0.15, 0.45)
_LONGEST_PAUSE = 2.0
_LONGEST_PASSING_ERROR = 4096
_CONNECT_DATA_EXTRA = 60.0  # The MCP server gives it 120 s, where other tools get 60.
_DEFAULT_POLL = 30.0
_LONGEST_POLL = 3600.0  # A model writes this number.
_TOOLS = TypeAdapter(Tools)


class Connection:
    """Lists and calls one engine's tools as one caller. Its coroutines run only on the shared loop."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._session: Session | None = None
        self._handshake = asyncio.Lock()
        self._tools: Tools | None = None
        self._fresh_until = 0.0

    def fresh_tools(self) -> Tools | None:
        """The cached list, unless it has expired. Safe from any thread."""
        return self._tools if time.monotonic() < self._fresh_until else None

    async def list_tools(self, *, accept_stale: bool) -> Tools:
        """Fetch the list. Callers that ask at the same time share one fetch."""
        listing = spawn_shared(self, self._fetch_tools)
        if accept_stale and self._tools is not None:
            # An outage should fail only the calls that meet it, and not a run whose list has expired.
            await asyncio.wait([listing], timeout=_STALE_WAIT_SECONDS)
            if not listing.done() or listing.exception():
                self._fresh_until = time.monotonic() + _STALE_SERVES_SECONDS
            return self._tools
        try:
            return await asyncio.shield(listing)
        except Fault as fault:
            raise Fault(Redactor(self._endpoint.secrets).message(str(fault)), may_have_acted=False) from None

    async def call_tool(
        self, tool: types.Tool, arguments: dict[str, Any], *, meta: Any = None, timeout: float | None = None
    ) -> dict[str, Any]:
        """Call a tool, and return its MCP result. `meta` goes into the request's `_meta`."""

        async def send(session: Session) -> dict[str, Any]:
            try:
                envelope = await session.call_tool(tool, arguments, meta)
            except MCPError:
                refusal = attempt[-1].error if (attempt := current_attempt.get()) else None
                if not isinstance(refusal, MCPError) or refusal.code != types.INVALID_PARAMS:
                    raise
                code = "unknown_tool" if "unknown tool" in refusal.message.lower() else "invalid_arguments"
                envelope = {"structuredContent": {"error": {"code": code, "message": refusal.message}}}
            error = _short_error(envelope)
            if error and error.code == "unknown_tool":
                self._expire_tools()
            if error and error.code == "mcp_upstream_unavailable":
                message = f"{self._endpoint.address} got no answer from the engine behind it: {error}."
                message += " Check the engine's logs."
                raise Fault(message, may_have_acted=True, retry_after=0, error_type=error.code)
            return envelope

        timeout = timeout or call_timeout(self._endpoint, tool.name, arguments)
        return await self._request(send, repeatable=_is_repeatable(tool), timeout=timeout)

    def _expire_tools(self) -> None:
        self._fresh_until = 0.0

    async def _fetch_tools(self) -> Tools:
        async def send(session: Session) -> Tools:
            tools = tuple(await session.list_tools())
            return _shared(_TOOLS.dump_json(tools, by_alias=True, exclude_none=True))

        self._tools = await self._request(send, repeatable=True, timeout=self._endpoint.connect_timeout)
        self._fresh_until = time.monotonic() + TOOL_LIST_SECONDS
        return self._tools

    async def _request(
        self, send: Callable[[Session], Awaitable[T]], *, repeatable: bool, timeout: float
    ) -> T:
        """Try within one deadline. Only what is repeatable, or never reached the engine, is tried again."""
        deadline = time.monotonic() + timeout
        pauses = iter(_PAUSES)
        while True:
            try:
                return await self._attempt(send, deadline, timeout)
            except Fault as fault:
                arrived = fault.may_have_acted or isinstance(fault, RateLimited)
                may_resend = fault.retry_after is not None and (repeatable or not arrived)
                pause = max(next(pauses, math.inf) * random.uniform(0.8, 1.2), fault.retry_after or 0)
                if not may_resend or pause > min(_LONGEST_PAUSE, deadline - time.monotonic()):
                    # The first failure is the call's own. Any later one is of a lookup that it led to.
                    wire_attributes.get({}).setdefault("error.type", fault.error_type)
                    raise
            await asyncio.sleep(pause)

    async def _attempt(self, send: Callable[[Session], Awaitable[T]], deadline: float, timeout: float) -> T:
        address, session = self._endpoint.address, None
        with new_attempt() as attempt:
            try:
                async with asyncio.timeout(deadline - time.monotonic()):
                    session = await self._open_session()
                    wire_attributes.get({})["mcp.protocol.version"] = str(session.sdk.protocol_version)
                    with session.in_use():
                        return await send(session)
            except TimeoutError:
                waiting = f"The request to {address} was not sent: the handshake took over {timeout:g} s."
                message = attempt[-1].describe_timeout(timeout) if attempt else waiting
                error: Exception = Fault(message, may_have_acted=True, error_type="timeout")
            except SDK_ERRORS:
                # The SDK's exception says only that a request failed. Its exchange knows why.
                known = attempt[-1].error if attempt else None
                error = known or Fault(f"{address} sent a reply that is not valid MCP.", may_have_acted=True)
                # A server that restarted with other settings refuses the old session, in ways that vary.
                if self._session is session and isinstance(error, MCPError | TurnedAway):
                    self._session = None
            except Fault as fault:
                error = fault
            # Only a tool call acts, and only once it has left.
            # There are several if the server answered the first with a question.
            calls = [exchange.left for exchange in attempt if exchange.method == "tools/call"]
        if isinstance(error, MCPError):
            error = of_mcp_error(error, address)
        if isinstance(error, Fault):
            error.may_have_acted = len(calls) > 1 or (error.may_have_acted and any(calls))
        raise error from None

    async def _open_session(self) -> Session:
        """The session, newly opened if there is none."""
        async with self._handshake:
            if self._session is None or self._session.has_ended():
                session = Session(self._endpoint)
                await session.open(self._expire_tools)
                self._session = session
            return self._session


def call_timeout(endpoint: Endpoint, tool_name: str, arguments: dict[str, Any]) -> float:
    """Seconds for one call, resends included: the read timeout, plus what the server adds for this tool."""
    if tool_name == "connect_data":
        return endpoint.read_timeout + _CONNECT_DATA_EXTRA
    if tool_name == "poll_job":
        asked = arguments.get("timeout_seconds")
        wait = asked if isinstance(asked, int | float) and asked > 0 else _DEFAULT_POLL
        return endpoint.read_timeout + min(wait, _LONGEST_POLL)
    return endpoint.read_timeout


def _is_repeatable(tool: types.Tool) -> bool:
    """A tool that changes nothing may still be billed for each call. Such a tool is not marked idempotent."""
    idempotent = tool.annotations is not None and tool.annotations.idempotent_hint is True
    return is_read(tool) and (tool.name in PROFILE_TOOLS or idempotent)


def _short_error(envelope: dict[str, Any]) -> EngineError | None:
    """Look for the errors that concern the transport, without parsing each large result twice."""
    text = text_of(envelope)
    if len(text) > _LONGEST_PASSING_ERROR or '"error"' not in text:
        return None
    try:
        return read_error(_json.parse(text), flagged=False)
    except ValueError:
        return None


@lru_cache(maxsize=8)
def _shared(listing: bytes) -> Tools:
    """Callers who were each sent the same list hold one copy of it."""
    return _TOOLS.validate_json(listing)


@cachetools.cached(
    cachetools.LRUCache(_MAX_CALLERS), key=lambda endpoint: (os.getpid(), endpoint), lock=threading.Lock()
)
def connection_to(endpoint: Endpoint) -> Connection:
    """This process's connection for one address, key and set of headers."""
    return Connection(endpoint)
