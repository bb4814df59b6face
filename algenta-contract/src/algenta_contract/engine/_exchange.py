"""One message on the wire, and how far it got. That decides whether the engine may have acted."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing
from contextvars import ContextVar
from typing import Any, Literal

import httpx2
from mcp import MCPError

from ..config._endpoint import Endpoint
from ..types._errors import AlgentaError, ConfigurationError
from ..types._profiles import EXECUTE_DECISION, LOG_DECISION
from . import _faults
from ._loop import spawn
from ._pool import borrow_socket, queue_for
from ._proxies import proxy_advice
from ._reader import Outbox, Reader

Authenticate = Callable[..., Awaitable[httpx2.Response]]
"""`httpx2.AsyncClient.send`, which applies `auth=` and hands each request to `ExchangeTransport`."""

_MAX_REDIRECTS = 3
_TURNED_AWAY = (307, 308, 401, 403)
_ONE_WAY_SECONDS = 5.0
_running: ContextVar["Exchange"] = ContextVar("algenta_exchange")


class QuietURL(httpx2.URL):
    """Prints as the address alone, because httpx2 logs each request's URL."""

    def __init__(self, url: httpx2.URL | str, address: str) -> None:
        super().__init__(url)
        self._address = address

    def __str__(self) -> str:
        return self._address


class _Body(httpx2.ByteStream):
    """A request's body, which says when it is about to be written. Without its body no request can act."""

    def __init__(self, content: bytes, on_write: Callable[[], None]) -> None:
        super().__init__(content)
        self._on_write = on_write

    def __aiter__(self) -> AsyncIterator[bytes]:
        self._on_write()
        return super().__aiter__()


class Exchange:
    """The HTTP requests for one message: its POST, redirects, a login, and GETs that resume its stream.

    Attributes:
        id: The JSON-RPC id, if the message is a request.
        connected: It got as far as a socket to the engine.
        left: Its body was written to the engine's socket, and it was not turned away.
        error: Why it got no result.
        canonical_url: Where the session's next request goes. A redirect for a final slash is remembered.
    """

    def __init__(self, endpoint: Endpoint, url: QuietURL, message: dict[str, Any]) -> None:
        self.method = message.get("method")
        self.id = self.method and message.get("id")
        self.connected, self.left = False, False
        self.error: AlgentaError | MCPError | None = None
        self.reader = Reader(endpoint, self.method, self.id)
        self._endpoint = endpoint
        self._url = self.canonical_url = url
        self._tool = message.get("params", {}).get("name")
        self._waits_for: Literal["its turn", "auth", "a socket", "the reply"] = "its turn"
        self._socket = AsyncExitStack()
        self._task: asyncio.Task[None] | None = None

    def start(self, request: httpx2.Request, authenticate: Authenticate) -> Outbox:
        """Make a request in a task of its own, which can be cancelled without harm to the SDK's tasks."""
        outbox = self.reader.outbox = Outbox()
        self._task = spawn(self._run(request, authenticate))
        self._task.add_done_callback(lambda task: outbox.put_nowait(None))
        return outbox

    def stop(self) -> None:
        """Send and read no more, and let go of the result: the SDK keeps the last context that it ran in."""
        if self._task:
            self._task.cancel()
        self._task = self.error = self.reader.result = None

    def describe_timeout(self, seconds: float) -> str:
        """What a call was waiting for, if its time ran out during this exchange."""
        address, within, proxied = self._endpoint.address, f"within {seconds:g} s", proxy_advice(self._url)
        if self.left or self._waits_for == "the reply":
            advice = proxied or " Check the engine's load, or allow more time."
            return f"{address} did not answer {within}.{advice}"
        reason = {
            "its turn": f"none of the {self._endpoint.max_connections} connections came free {within}. "
            "Make fewer calls at once, raise max_connections, or allow more time.",
            "auth": f"auth= did not finish {within}.",
            "a socket": f"no connection was made {within}.{proxied or ' Check the address and the network.'}",
        }[self._waits_for]
        return f"The request to {address} was not sent: {reason}"

    async def _run(self, request: httpx2.Request, authenticate: Authenticate) -> None:
        _running.set(self)
        self._accept, is_accepted = request.headers["accept"], False
        # A notification or an answer skips the queue, where it could wait for the very call that needs it.
        # So could a call for a stream that only listens, so those have a queue of their own.
        is_one_way = not self.id and request.method != "GET"
        queue = queue_for(self._url, self._endpoint.max_connections, "requests" if self.id else "listeners")
        try:
            async with (
                asyncio.timeout(_ONE_WAY_SECONDS) if is_one_way else queue,
                self._socket,
                aclosing(await self._follow_redirects(request, authenticate)) as response,
            ):
                await self.reader.check_status(response)
                is_accepted = True
                await self.reader.read(response)
        except Exception as error:
            # However a server refuses to resume a stream, the request itself had arrived.
            if is_accepted or request.method == "POST":
                self.error = self._explain(error)
                self.reader.fail(self.error)

    async def _follow_redirects(self, request: httpx2.Request, authenticate: Authenticate) -> httpx2.Response:
        for hops_left in reversed(range(_MAX_REDIRECTS + 1)):
            request.url, self._waits_for = self._url, "auth"
            sending = authenticate(request, stream=True) if self._endpoint.auth else self.transmit(request)
            response = await sending
            self._waits_for = "the reply"
            old, new = self._url, _faults.find_redirect(response)
            if response.status_code not in (307, 308) or new is None or not hops_left:
                break
            if old.host == new.host and old.path != new.path and old.path.rstrip("/") == new.path.rstrip("/"):
                # Behind a proxy that ends TLS, a server that only wants its slash names the wrong origin.
                self._url = self.canonical_url = QuietURL(old.copy_with(path=new.path), str(old))
            elif (old.scheme, old.netloc) == (new.scheme, new.netloc):
                self._url = QuietURL(new, str(old))
            else:
                break
            await response.aclose()
        return response

    async def transmit(self, request: httpx2.Request) -> httpx2.Response:
        """Put one request on a socket. It is ours, or one that `auth=` makes for itself, as for a token."""
        is_ours = request.url.path == self._url.path or request.headers.get("accept") == self._accept
        if is_ours:
            # The probe of the protocol's version must leave time for the older handshake.
            connect = self._endpoint.connect_timeout
            timeout = {"connect": connect, "read": connect / 2 if self.method == "server/discover" else None}
            request.extensions = {**request.extensions, "timeout": timeout}
            request.stream = _Body(await request.aread(), self._note_departure)
            self._waits_for = "a socket"
        # A used socket could be closing at this moment, which would leave a decision's outcome unknown.
        unused = self._tool in (LOG_DECISION, EXECUTE_DECISION)
        await self._socket.aclose()
        socket = await self._socket.enter_async_context(borrow_socket(request.url, unused=unused))
        left_before = self.left
        response = await socket.handle_async_request(request)
        response.request = request
        if response.status_code in _TURNED_AWAY:
            self.left = left_before
        self._waits_for = "auth"
        return response

    def _note_departure(self) -> None:
        self.connected, self.left, self._waits_for = True, True, "the reply"

    def _explain(self, error: Exception) -> AlgentaError | MCPError:
        """Our error for an exception. It is not chained to httpx2's, which holds the request and its key."""
        if isinstance(error, AlgentaError | MCPError):
            return error
        if self._waits_for == "auth" and not self.left:
            return ConfigurationError(f"Nothing was done, because auth= caused {type(error).__name__}.")
        fault = _faults.of_exception(error, self._endpoint.address, proxy_advice(self._url))
        fault.may_have_acted, fault.error_type = self.left, _faults.name_cause(error)
        return fault


class ExchangeTransport(httpx2.AsyncBaseTransport):
    """Hands each request back to its exchange, once httpx2 has applied `auth=`."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        return await _running.get().transmit(request)
