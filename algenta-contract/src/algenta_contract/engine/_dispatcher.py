"""Streamable HTTP, as a dispatcher for the MCP SDK's `ClientSession`.

Each request is one POST that its own caller awaits. No task reads for several, so a fault has nothing
to end but its own request.
"""

import asyncio
import itertools
from collections.abc import Callable, Mapping
from contextlib import aclosing, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, cast

import anyio
import anyio.abc
import httpx2
import msgspec
from mcp import types
from mcp.shared.dispatcher import (
    CallOptions,
    DispatchContext,
    OnNotify,
    OnNotifyIntercept,
    OnRequest,
    run_notify_intercept,
)
from mcp.shared.exceptions import MCPError
from mcp.shared.inbound import MCP_PROTOCOL_VERSION_HEADER
from pydantic import ValidationError

from ..config._endpoint import DEFAULT_MAX_REPLY_BYTES, Endpoint
from ..types._errors import AlgentaError, Fault
from ..types._profiles import EXECUTE_DECISION, LOG_DECISION
from ..types._secrets import Redactor, secrets_in
from . import _faults
from ._exchange import Exchange, QuietURL, differ_by_a_slash
from ._listener import Listener
from ._reader import Reader, error_in
from ._results import tolerated

Json = dict[str, Any]

exchanges: ContextVar[list[tuple[str, Exchange]]] = ContextVar("algenta_exchanges")
"""Where the dispatcher notes each message's method and request, for a caller whose time runs out."""

_SESSION = "mcp-session-id"
_FRUITLESS_RESUMES = 3
_ANSWER_SECONDS = 5.0
_HEADERS = {
    "accept": "application/json, text/event-stream",
    "accept-encoding": "identity",  # A small compressed reply could unpack to far more than the limit.
    "content-type": "application/json",
    "user-agent": "algenta-contract",
}


class _Incoming(msgspec.Struct):
    """As much of a `DispatchContext` as a session without callbacks reads."""

    request_id: types.RequestId | None


class HttpDispatcher:
    """Sends one session's messages."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._url: httpx2.URL = QuietURL(endpoint.url, endpoint.address)
        self._headers = {**_HEADERS, **dict(endpoint.headers)}
        self._ids = itertools.count(1)
        self._listener = Listener(endpoint.max_connections)

    async def run(
        self,
        on_request: OnRequest,
        on_notify: OnNotify,
        on_notify_intercept: OnNotifyIntercept | None = None,
        *,
        task_status: anyio.abc.TaskStatus[None] = anyio.TASK_STATUS_IGNORED,
    ) -> None:
        """Take the session's handlers, and stay until it ends. Each request reads its own stream."""
        self._on_request, self._on_notify, self._intercept = on_request, on_notify, on_notify_intercept
        task_status.started()
        await asyncio.Future()

    async def notify(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> None:
        """Send a notification."""
        headers = {**self._headers, **(opts or {}).get("headers", {})}
        await self._post({"method": method, "params": params or {}}, headers).run(self._accept)

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> Json:
        """Send a request once, and return its result."""
        headers = {**self._headers, **(opts or {}).get("headers", {})}
        sent: Json = {"id": next(self._ids), "method": method, "params": params or {}}
        timeout = (opts or {}).get("timeout")
        if method != "tools/call" or _SESSION not in headers:
            return await self._ask(sent, headers, timeout)
        async with self._listener.during_call(partial(self._listen, headers)):
            return await self._ask(sent, headers, timeout)

    async def _ask(self, sent: Json, headers: dict[str, str], timeout: float | None) -> Json:
        method = sent["method"]
        is_call, limit = method == "tools/call", self._endpoint.max_reply_bytes
        reader = Reader(limit if is_call else max(limit, DEFAULT_MAX_REPLY_BYTES), self._endpoint.address)
        exchange = self._post(sent, headers)
        try:
            result = await exchange.run(
                partial(self._read, sent, headers, reader),
                new_socket=is_call and sent["params"]["name"] in (LOG_DECISION, EXECUTE_DECISION),
                # The SDK times only its probe of the version, which must leave time for the older handshake.
                longest_silence=timeout and min(timeout, self._endpoint.connect_timeout / 2),
            )
        except Fault as fault:
            if not reader.last_event or fault.retry_after is None:
                raise
            result = await self._resume(sent, headers, reader, fault)
        if exchange.url is not self._url and differ_by_a_slash(exchange.url, self._url):
            self._url = exchange.url
        return tolerated(method, headers.get(MCP_PROTOCOL_VERSION_HEADER), result)

    def _post(self, message: Json, headers: Mapping[str, str]) -> Exchange:
        body = msgspec.json.encode({"jsonrpc": "2.0", **message})
        exchange = Exchange(self._endpoint, self._url, headers, body)
        if "method" in message:
            exchanges.get([]).append((message["method"], exchange))
        return exchange

    async def _resume(self, sent: Json, headers: dict[str, str], reader: Reader, cut: Fault) -> Json:
        """Ask for the rest of a stream. However that is refused, the request itself had arrived."""
        fruitless = 0
        while fruitless < _FRUITLESS_RESUMES:
            await asyncio.sleep(reader.pause * 3**fruitless)
            last = reader.last_event
            exchange = Exchange(self._endpoint, self._url, {**headers, "last-event-id": last})
            try:
                return await exchange.run(partial(self._read, sent, headers, reader))
            except (AlgentaError, _faults.Rejected) as error:
                if isinstance(error, _faults.Refused) or not isinstance(error, Fault):
                    break
                if error.may_have_acted and error.retry_after is None:
                    raise
            fruitless = fruitless + 1 if reader.last_event == last else 0
        raise cut

    async def _listen(self, headers: Mapping[str, str], opened: Callable[[], None]) -> None:
        async def read(response: httpx2.Response) -> None:
            await self._check(response)
            opened()
            reader = Reader(DEFAULT_MAX_REPLY_BYTES, self._endpoint.address)
            async with aclosing(reader.messages(response)) as messages:
                async for message in messages:
                    match message:
                        case {"method": str()}:
                            await self._receive(message, headers, response)

        await Exchange(self._endpoint, self._url, headers).run(read, queue=False)

    async def _accept(self, response: httpx2.Response) -> None:
        await self._check(response)
        await error_in(response)  # A socket serves again only once its reply has been read.

    async def _check(self, response: httpx2.Response) -> None:
        if response.is_success:
            return
        address, status = self._endpoint.address, response.status_code
        if status == 404 and _SESSION in response.request.headers:
            raise _faults.Refused(f"{address} has ended the session.", retry_after=0)
        error = await error_in(response) or {}
        reason = self._redactor(response).message(error.get("message", ""))
        if error and status in (400, 404):
            raise _faults.Rejected(error["code"], reason, error.get("data"))
        raise _faults.of_status(response, address, reason)

    async def _read(
        self, sent: Json, headers: dict[str, str], reader: Reader, response: httpx2.Response
    ) -> Json:
        await self._check(response)
        if sent["method"] == "initialize" and (session := response.headers.get(_SESSION)):
            self._headers[_SESSION] = headers[_SESSION] = session
        async with aclosing(reader.messages(response)) as messages:
            async for message in messages:
                if not isinstance(message, dict):
                    continue
                is_ours = message.get("id") in (sent["id"], str(sent["id"]))
                match message:
                    case {"method": str()}:
                        await self._receive(message, headers, response)
                    case {"result": dict(result)} if is_ours:
                        # Only the request shows what `auth=` added. Other secrets are redacted further up.
                        return dict(self._redactor(response).data(result)) if self._endpoint.auth else result
                    # A server that could not read the POST has no id to answer with.
                    case {"error": {"code": int(code), "message": str(text)} as error} if (
                        is_ours or response.request.method == "POST"
                    ):
                        raise MCPError(code, self._redactor(response).message(text), error.get("data"))
        raise _faults.unreadable(response, self._endpoint.address)

    async def _receive(self, message: Json, headers: Mapping[str, str], response: httpx2.Response) -> None:
        """Pass the server's own message to the session, which answers a ping and declines other requests."""
        method, params = message["method"], message.get("params")
        params = self._redactor(response).data(params) if isinstance(params, dict) else None
        context = cast("DispatchContext[Any]", _Incoming(message.get("id")))
        if context.request_id is None:
            if not run_notify_intercept(self._intercept, method, params):
                await self._on_notify(context, method, params)
            return
        try:
            answer: Json = {"result": await self._on_request(context, method, params)}
        except MCPError as refusal:
            answer = {"error": {"code": refusal.code, "message": refusal.message}}
        except ValidationError:
            answer = {"error": {"code": types.INVALID_PARAMS, "message": "Invalid params"}}
        version = {name: value for name, value in headers.items() if name == MCP_PROTOCOL_VERSION_HEADER}
        exchange = self._post({"id": context.request_id, **answer}, self._headers | version)
        # The call may yet end well. The answer skips the queue, where it could wait for that very call.
        with suppress(AlgentaError, MCPError, TimeoutError):
            async with asyncio.timeout(_ANSWER_SECONDS):
                await exchange.run(self._accept, queue=False)

    def _redactor(self, response: httpx2.Response) -> Redactor:
        return Redactor([*self._endpoint.secrets, *secrets_in(response.request.headers)])
