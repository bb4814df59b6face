"""The HTTP connections that all toolsets of a process share. They carry no key and no cookie."""

import asyncio
import atexit
import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from functools import cache, lru_cache
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2

from ..types._errors import ConfigurationError
from ._loop import tidy_up
from ._proxies import Proxy, proxy_for

NEW_SOCKET = "algenta.new_socket"
"""The request extension that rules out a used socket, which the server could be closing at that moment."""

IDLE_SECONDS = 4.0  # Under uvicorn's 5 s.
_CA_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR")
_ONE_SOCKET = httpx2.Limits(max_connections=None, max_keepalive_connections=1, keepalive_expiry=IDLE_SECONDS)


@lru_cache(maxsize=4)
def _trusted_authorities(*_settings: str | None) -> ssl.SSLContext:
    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        problem = f"{' or '.join(_CA_VARIABLES)} caused {type(error).__name__}"
    raise ConfigurationError(f"Nothing was sent, because {problem}.")


@cache
def _trusting_nobody() -> ssl.SSLContext:
    """For plain HTTP, since loading the CA bundle takes about 30 ms."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _transport(trusted: ssl.SSLContext, proxy: Proxy | None) -> httpx2.AsyncHTTPTransport:
    if proxy is None:
        return httpx2.AsyncHTTPTransport(verify=trusted, limits=_ONE_SOCKET)
    try:
        return httpx2.AsyncHTTPTransport(verify=trusted, limits=_ONE_SOCKET, proxy=proxy.url)
    except ImportError:
        problem = "is a SOCKS proxy. Install httpx2[socks]"
    except (ValueError, httpx2.InvalidURL):  # Their texts quote the URL, and so its login.
        problem = "has no valid http://, https://, socks5:// or socks5h:// URL. Correct it"
    raise ConfigurationError(
        f"Nothing was sent: the proxy in {proxy.setting} {problem}, or add the engine's host to NO_PROXY."
    )


class _Lane(httpx2.AsyncBaseTransport):
    """One socket, for one request at a time. Each request is routed anew, as `auth=` may call other hosts."""

    def __init__(self) -> None:
        self._route: tuple[ssl.SSLContext, Proxy | None] | None = None
        self._transport = httpx2.AsyncBaseTransport()
        no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
        self.client = httpx2.AsyncClient(transport=self, trust_env=False, cookies=no_cookies)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        tls = request.url.scheme == "https"
        trusted = _trusted_authorities(*map(os.environ.get, _CA_VARIABLES)) if tls else _trusting_nobody()
        route = (trusted, proxy_for(request.url))
        if route != self._route or request.extensions.get(NEW_SOCKET):
            await self.aclose()
            self._transport, self._route = _transport(*route), route
        return await self._transport.handle_async_request(request)

    async def aclose(self) -> None:
        self._route = None
        await self._transport.aclose()


class _Pool:
    """The lanes to one engine. httpx2's own queue could not give a request a new socket."""

    def __init__(self, key: tuple[object, ...], limit: int) -> None:
        self.key, self.users = key, 0
        self.loop = asyncio.get_running_loop()
        self.turn = asyncio.Semaphore(limit)
        self.idle: dict[_Lane, asyncio.TimerHandle] = {}

    def take(self) -> _Lane:
        if not self.idle:
            return _Lane()
        lane, timer = self.idle.popitem()
        timer.cancel()
        return lane

    def give_back(self, lane: _Lane) -> None:
        self.idle[lane] = self.loop.call_later(IDLE_SECONDS, self.close, lane)

    def close(self, lane: _Lane) -> None:
        self.idle.pop(lane).cancel()
        task = self.loop.create_task(lane.aclose())
        _closing.add(task)
        task.add_done_callback(_closing.discard)
        if not self.users and not self.idle:
            del _pools[self.key]


_pools: dict[tuple[object, ...], _Pool] = {}
_closing: set[asyncio.Task[None]] = set()


@asynccontextmanager
async def pooled_client(url: httpx2.URL, limit: int, *, queue: bool) -> AsyncIterator[httpx2.AsyncClient]:
    """A client for one request. With `queue`, it waits while `limit` others to that origin are under way."""
    key = (os.getpid(), url.scheme, url.host, url.port, limit)
    if (pool := _pools.get(key)) is None:
        pool = _pools[key] = _Pool(key, limit)
        _shut_down_at_exit()
    pool.users += 1
    try:
        async with pool.turn if queue else nullcontext():
            lane = pool.take()
            try:
                yield lane.client
            finally:
                pool.give_back(lane)
    finally:
        pool.users -= 1


async def _close_idle() -> None:
    loop = asyncio.get_running_loop()
    for pool in [pool for pool in _pools.values() if pool.loop is loop]:
        for lane in list(pool.idle):
            pool.close(lane)
    await asyncio.gather(*(task for task in _closing if task.get_loop() is loop))


async def _finish() -> None:
    others = asyncio.all_tasks() - _closing - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)
    await _close_idle()


def close_idle_connections() -> None:
    """Close the sockets that no call is using. The next call opens a new one."""
    tidy_up(_close_idle)


@cache
def _shut_down_at_exit() -> None:
    """Not done on import, because Temporal's sandbox imports a module anew for each workflow."""
    atexit.register(tidy_up, _finish)
