"""The HTTP client that the MCP SDK's transport sends with.

The SDK frames messages, keeps the session's id, resumes a cut stream, answers a server's requests, and
sends cancellations and the closing DELETE. But it reports 401, 429 and 502 as one error, and cannot say
whether a request left. So its client makes each request as an `Exchange`, which keeps those facts.

The SDK sends each message in its caller's context, and that is how an exchange finds its `Attempt`.
The SDK never sees a real status or a redirect, so it has no cause to send a POST again. It resumes a
stream with a GET.
"""

import json
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import httpx2
from opentelemetry import baggage, context

from ..config._endpoint import Endpoint
from ._exchange import Exchange, ExchangeTransport, QuietURL
from ._reader import SESSION_HEADER, STREAM_BEGINS, Outbox

_MESSAGE = "algenta.message"
_HEADERS = {
    "accept-encoding": "identity",  # A small compressed reply could unpack to far more than the limit.
    "user-agent": "algenta-contract",
}


class Attempt(list[Exchange]):
    """The requests of one try at a call or a listing, with the handshake if it needed one."""

    is_over = False


current_attempt: ContextVar[Attempt] = ContextVar("algenta_attempt")
_posted: ContextVar[Exchange | None] = ContextVar("algenta_posted", default=None)
"""The request that this task of the SDK's has sent. A GET from the same task resumes its stream."""

# The SDK's transport logs its URL and each message, which can hold a key or a webhook. Ours are left out.
logging.getLogger("mcp.client.streamable_http").addFilter(lambda record: current_attempt.get(None) is None)


@contextmanager
def new_attempt() -> Iterator[Attempt]:
    """Collect the requests of a block, and stop them when it ends.

    The SDK would let a request go on after its caller's time ran out. A write that was reported as not sent
    could then leave after all.
    """
    attempt = Attempt()
    attempt_token = current_attempt.set(attempt)
    baggage_token = context.attach(baggage.clear())  # The SDK would send the application's baggage along.
    try:
        yield attempt
    finally:
        context.detach(baggage_token)
        current_attempt.reset(attempt_token)
        attempt.is_over = True
        for exchange in attempt:
            exchange.stop()


class HttpClient(httpx2.AsyncClient):
    """Makes the requests of one session."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(transport=ExchangeTransport(), auth=endpoint.auth, trust_env=False)
        self._endpoint, self._url = endpoint, QuietURL(endpoint.url, endpoint.address)
        self._listener: Exchange | None = None

    def build_request(self, method: str, url: Any, **options: Any) -> httpx2.Request:
        """Build a request without cookies, in a way that cannot fail: an error here would end the session."""
        message = options.get("json") or {}
        return httpx2.Request(
            method,
            self._url,
            headers={**_HEADERS, **options["headers"], **dict(self._endpoint.headers)},
            content=json.dumps(message) if message else None,
            extensions={**options.get("extensions", {}), _MESSAGE: message},
        )

    async def send(self, request: httpx2.Request, **_options: Any) -> httpx2.Response:
        """Start the request, and give the SDK its screened reply. At a 405 the SDK gives up quietly."""
        attempt = current_attempt.get()
        resumed = _posted.get() if request.method == "GET" else None
        exchange = resumed or Exchange(self._endpoint, self._url, request.extensions[_MESSAGE])
        if exchange.id and attempt.is_over:
            return httpx2.Response(405, request=request)
        if exchange.id and not resumed:
            attempt.append(exchange)
            _posted.set(exchange)
        elif request.method == "GET" and not resumed:
            self._listener = exchange
        outbox = exchange.start(request, super().send)
        # The SDK sends nothing else while it waits for such a POST, so a slow one would hold up every call.
        if request.method == "POST" and not exchange.id and exchange.method != "notifications/initialized":
            return httpx2.Response(202, request=request)
        first = await outbox.get()
        self._url = exchange.canonical_url
        kind = "text/event-stream" if first == STREAM_BEGINS else "application/json"
        return httpx2.Response(
            405 if first is None else 200,
            headers={"content-type": kind, SESSION_HEADER: exchange.reader.session_id},
            content=_drain(outbox) if first == STREAM_BEGINS else first,
            request=request,
        )

    async def aclose(self) -> None:
        """End the GET on which a server can speak unasked. The sockets are the pool's, and stay."""
        if self._listener:
            self._listener.stop()


async def _drain(outbox: Outbox) -> AsyncIterator[bytes]:
    while (event := await outbox.get()) is not None:
        yield event
