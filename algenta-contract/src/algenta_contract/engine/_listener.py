"""When to keep a session's own stream open. A server may ask there, and hold a call until it is answered.

Only a server with session ids has one, so Algenta's own never does.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from mcp.shared.exceptions import MCPError

from ..types._errors import AlgentaError, Fault
from ._faults import Refused
from ._pool import IDLE_SECONDS

Listen = Callable[[Callable[[], None]], Awaitable[None]]
"""Reads the stream to its end, and calls its argument once the stream is open."""

_OPENING_SECONDS = 2.0
_streams: set[asyncio.Task[None]] = set()


class Listener:
    """Listens during calls and shortly after. These sockets skip the queue, so they have their own limit."""

    def __init__(self, limit: int) -> None:
        self._limit, self._calls, self._offered = limit, 0, True
        self._stream: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._ready = asyncio.Event()
        self._ready.set()

    @asynccontextmanager
    async def during_call(self, listen: Listen) -> AsyncIterator[None]:
        """Open the stream first, since a server drops what it has no stream for."""
        if self._timer:
            self._timer.cancel()
        if self._offered and self._stream not in _streams and len(_streams) < self._limit:
            self._ready.clear()
            self._stream = asyncio.create_task(self._run(listen))
            _streams.add(self._stream)
            self._stream.add_done_callback(_streams.discard)
        self._calls += 1
        try:
            await self._ready.wait()
            yield
        finally:
            self._calls -= 1
            if self._stream and not self._calls:
                self._timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._stream.cancel)

    async def _run(self, listen: Listen) -> None:
        try:
            async with asyncio.timeout(_OPENING_SECONDS) as opening:

                def opened() -> None:
                    opening.reschedule(None)
                    self._ready.set()

                await listen(opened)
        except (AlgentaError, MCPError, TimeoutError) as error:
            self._offered = isinstance(error, Fault) and not isinstance(error, Refused)
        finally:
            self._ready.set()
