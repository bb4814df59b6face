"""One HTTP request, and how far it got. That decides whether the engine may have acted."""

import itertools
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from typing import Any, Literal, TypeVar

import httpx2
from mcp.shared.exceptions import MCPError

from ..config._endpoint import Endpoint
from ..types._errors import AlgentaError, ConfigurationError, Fault
from . import _faults
from ._pool import NEW_SOCKET, pooled_client
from ._proxies import proxy_for

T = TypeVar("T")

_MAX_REDIRECTS = 3
_TURNED_AWAY = (307, 308, 401, 403)


class QuietURL(httpx2.URL):
    """Prints as the address alone, because httpx2 logs each request's URL."""

    def __init__(self, url: httpx2.URL | str, address: str) -> None:
        super().__init__(url)
        self._address = address

    def __str__(self) -> str:
        return self._address


class Exchange:
    """A POST of `body`, or a GET without one.

    Attributes:
        url: Where it went in the end.
        connected: It got as far as a socket to the engine.
        left: Some of it was written to the engine's socket, and it was not turned away.
    """

    def __init__(
        self, endpoint: Endpoint, url: httpx2.URL, headers: Mapping[str, str], body: bytes | None = None
    ) -> None:
        self._endpoint, self._headers, self._body = endpoint, headers, body
        self.url, self.connected, self.left = url, False, False
        self._waits_for: Literal["its turn", "auth", "a socket", "the reply"] = "its turn"

    async def run(
        self,
        read: Callable[[httpx2.Response], Awaitable[T]],
        *,
        queue: bool = True,
        new_socket: bool = False,
        longest_silence: float | None = None,
    ) -> T:
        """Send the request, and hand its open response to `read`."""
        endpoint = self._endpoint
        extensions = {
            "timeout": {"connect": endpoint.connect_timeout, "read": longest_silence},
            "trace": self._trace,
            NEW_SOCKET: new_socket,
        }
        method, auth = "POST" if self._body else "GET", endpoint.auth and _WatchedAuth(self._authorize)
        try:
            async with pooled_client(self.url, endpoint.max_connections, queue=queue) as client:
                for redirects in itertools.count():
                    self._waits_for = "a socket"
                    request = httpx2.Request(
                        method, self.url, headers=self._headers, content=self._body, extensions=extensions
                    )
                    request.url = self.url
                    async with aclosing(await client.send(request, auth=auth, stream=True)) as response:
                        if redirects == _MAX_REDIRECTS or (target := _redirect(response)) is None:
                            return await read(response)
                    self.url, self.left = QuietURL(target, endpoint.address), False
        except (AlgentaError, MCPError):
            raise
        except Exception as error:
            failure = error
        # Raised out here, so as not to chain the client's exception, which holds the request and its key.
        if self._waits_for == "auth" and not self.left:
            raise ConfigurationError(f"Nothing was done, because auth= caused {type(failure).__name__}.")
        fault = _faults.of_exception(failure, endpoint.address, proxy_for(self.url))
        fault.may_have_acted = self.left
        raise fault

    def timed_out(self, seconds: float) -> Fault:
        """The fault of a call whose time ran out during this request."""
        address, within = self._endpoint.address, f"within {seconds:g} s"
        proxied = _faults.by_way_of(proxy_for(self.url))
        if self.left or self._waits_for == "the reply":
            advice = proxied or " Check the engine's load, or allow more time."
            return Fault(f"{address} did not answer {within}.{advice}", may_have_acted=self.left)
        reason = {
            "its turn": f"none of the {self._endpoint.max_connections} connections came free {within}. "
            "Make fewer calls at once, raise max_connections, or allow more time.",
            "auth": f"auth= did not finish {within}.",
            "a socket": f"no connection was made {within}.{proxied or ' Check the address and the network.'}",
        }[self._waits_for]
        return Fault(f"The request to {address} was not sent: {reason}", may_have_acted=False)

    async def _trace(self, event: str, info: dict[str, Any]) -> None:
        if event == "http11.send_request_headers.started" and info["request"].method != b"CONNECT":
            self.connected, self.left, self._waits_for = True, True, "the reply"

    async def _authorize(self, first: httpx2.Request) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        """Run the user's flow, telling its own requests, as for a token, from copies of ours."""
        assert self._endpoint.auth is not None
        extensions, response = dict(first.extensions), None
        async with aclosing(self._endpoint.auth.async_auth_flow(first)) as flow:
            while True:
                self._waits_for = "auth"
                try:
                    request = await flow.asend(response)  # type: ignore[arg-type]
                except StopAsyncIteration:
                    self._waits_for = "the reply"
                    return
                if (
                    request.url.path != self.url.path
                    and request.headers.get("accept") != self._headers["accept"]
                ):
                    response = yield request
                    continue
                request.extensions = {**request.extensions, **extensions}
                self._waits_for, left_before = "a socket", self.left
                response = yield request
                if response.status_code in _TURNED_AWAY:
                    self.left = left_before


class _WatchedAuth(httpx2.Auth):
    def __init__(
        self, flow: Callable[[httpx2.Request], AsyncGenerator[httpx2.Request, httpx2.Response]]
    ) -> None:
        self._flow = flow

    def async_auth_flow(self, request: httpx2.Request) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        return self._flow(request)


def differ_by_a_slash(one: httpx2.URL, other: httpx2.URL) -> bool:
    """Whether two URLs have the same host, and the same path but for a final slash."""
    return (
        one.host == other.host and one.path != other.path and one.path.rstrip("/") == other.path.rstrip("/")
    )


def _redirect(response: httpx2.Response) -> httpx2.URL | None:
    """Where to send the request instead. It is never another origin."""
    if response.status_code not in (307, 308) or response.next_request is None:
        return None
    old, new = response.request.url, response.next_request.url
    if (old.scheme, old.netloc) == (new.scheme, new.netloc):
        return new
    # Behind a proxy that ends TLS, a server that only wants its slash names the wrong scheme or port.
    return old.copy_with(path=new.path) if differ_by_a_slash(old, new) else None
