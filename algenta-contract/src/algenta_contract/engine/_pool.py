"""The sockets that all toolsets of a process share. They carry no key and no cookie.

Each socket is an httpx2 transport of its own. One shared transport could not give a request an unused
socket, or close only those that are idle.
"""

import asyncio
import atexit
import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, lru_cache
from weakref import WeakValueDictionary

import httpx2

from ..types._errors import ConfigurationError
from ._loop import cancel_tasks, spawn, tidy_up
from ._proxies import Proxy, proxy_for

Socket = httpx2.AsyncHTTPTransport

_IDLE_SECONDS = 4.0  # Under uvicorn's 5 s.
_CA_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR")
# Both are keyed by process id, because a forked child must not use or close its parent's sockets.
_idle: dict[Socket, tuple[tuple[object, ...], asyncio.TimerHandle]] = {}
_queues: WeakValueDictionary[tuple[object, ...], asyncio.Semaphore] = WeakValueDictionary()


def queue_for(url: httpx2.URL, limit: int, name: str) -> asyncio.Semaphore:
    """The queue that lets at most `limit` requests to the URL's origin be under way."""
    return _queues.setdefault((os.getpid(), url.scheme, url.netloc, limit, name), asyncio.Semaphore(limit))


@asynccontextmanager
async def borrow_socket(url: httpx2.URL, *, unused: bool) -> AsyncIterator[Socket]:
    """Lend a socket to the URL's origin for one request. With `unused`, it is newly connected."""
    tls = url.scheme == "https"
    trusted = _trusted_authorities(*map(os.environ.get, _CA_VARIABLES)) if tls else _trusting_nobody()
    proxy = proxy_for(url)
    route = (os.getpid(), url.scheme, url.netloc, trusted, proxy)
    socket = next((socket for socket in reversed(_idle) if _idle[socket][0] == route), None)
    if socket is None:
        socket = _new_socket(trusted, proxy)
    else:
        _idle.pop(socket)[1].cancel()
    try:
        if unused:
            await socket.aclose()
        yield socket
    finally:
        _idle[socket] = route, asyncio.get_running_loop().call_later(_IDLE_SECONDS, _close, socket)


def close_idle_connections() -> None:
    """Close the sockets that no call is using. The next call opens a new one."""
    tidy_up(_close_idle)


async def _close_idle() -> None:
    own = [socket for socket, (route, _) in _idle.items() if route[0] == os.getpid()]
    await asyncio.gather(*map(_close, own))


def _close(socket: Socket) -> asyncio.Task[None]:
    _idle.pop(socket)[1].cancel()
    return spawn(socket.aclose())


async def _shut_down() -> None:
    await cancel_tasks()
    await _close_idle()


@cache
def _shut_down_at_exit() -> None:
    """Not done on import, because Temporal's sandbox imports a module anew for each workflow."""
    atexit.register(tidy_up, _shut_down)


def _new_socket(trusted: ssl.SSLContext, proxy: Proxy | None) -> Socket:
    _shut_down_at_exit()
    if proxy is None:
        return Socket(verify=trusted)
    try:
        return Socket(verify=trusted, proxy=proxy.url)
    except ImportError:
        problem = "is a SOCKS proxy. Install httpx2[socks]"
    except (ValueError, httpx2.InvalidURL):  # Their texts quote the URL, and so its login.
        problem = "has no valid http://, https://, socks5:// or socks5h:// URL. Correct it"
    raise ConfigurationError(
        f"Nothing was sent: the proxy in {proxy.setting} {problem}, or add the engine's host to NO_PROXY."
    )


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
