"""The HTTP connections that all toolsets of a process share. They carry no key and no cookie."""

import asyncio
import atexit
import os
import ssl
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from functools import cache, lru_cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx2

from ._loop import started_loop

# Under uvicorn's 5 s, so that a write is not put on a connection just as the engine closes it.
_IDLE_SECONDS = 4.0
_CA_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR")
_PROXY_VARIABLES = [
    name for p in ("http", "https", "all", "no") for name in (f"{p}_proxy", f"{p.upper()}_PROXY")
]


@lru_cache(maxsize=4)
def _trusted_authorities(*_settings: str | None) -> ssl.SSLContext:
    return httpx2.create_ssl_context()


class _Pool:
    def __init__(self, key: tuple[object, ...], *, tls: bool) -> None:
        self.key, self.users = key, 0
        self.loop = asyncio.get_running_loop()
        self.timer: asyncio.TimerHandle | None = None
        # Loading the CA bundle takes about 30 ms. Plain HTTP gets a context that trusts nobody.
        trusted = _trusted_authorities(*map(os.environ.get, _CA_VARIABLES)) if tls else None
        self.client = httpx2.AsyncClient(
            verify=trusted or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            limits=httpx2.Limits(
                max_connections=None, max_keepalive_connections=64, keepalive_expiry=_IDLE_SECONDS
            ),
        )

    def close_if_idle(self) -> None:
        if not self.users and _pools.get(self.key) is self:
            del _pools[self.key]
            task = self.loop.create_task(self.client.aclose())
            _closing.add(task)
            task.add_done_callback(_closing.discard)


_pools: dict[tuple[object, ...], _Pool] = {}
_closing: set[asyncio.Task[None]] = set()


@asynccontextmanager
async def pooled_client(*, tls: bool) -> AsyncIterator[httpx2.AsyncClient]:
    """The client for the present proxy and CA variables. Its sockets close once they stand idle."""
    key = (os.getpid(), tls, *map(os.environ.get, (*_CA_VARIABLES, *_PROXY_VARIABLES)))
    if (pool := _pools.get(key)) is None:
        pool = _pools[key] = _Pool(key, tls=tls)
        _shut_down_at_exit()
    pool.users += 1
    try:
        yield pool.client
    finally:
        pool.users -= 1
        if pool.timer:
            pool.timer.cancel()
        pool.timer = pool.loop.call_later(_IDLE_SECONDS, pool.close_if_idle)


async def _close_idle() -> None:
    loop = asyncio.get_running_loop()
    for pool in list(_pools.values()):
        if pool.loop is loop:
            pool.close_if_idle()
    await asyncio.gather(*(task for task in _closing if task.get_loop() is loop))


async def _finish() -> None:
    others = asyncio.all_tasks() - _closing - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)
    await _close_idle()


def _tidy_up(work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Give work a second on the shared loop, but do not start the loop for it."""
    if (loop := started_loop()) and loop.is_running():
        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(work(), loop).result(timeout=1)


def close_idle_connections() -> None:
    """Close the pool's sockets now, unless a call is using it. The next call opens new ones."""
    _tidy_up(_close_idle)


@cache
def _shut_down_at_exit() -> None:
    """Not done on import, because Temporal's sandbox imports a module anew for each workflow."""
    atexit.register(_tidy_up, _finish)
