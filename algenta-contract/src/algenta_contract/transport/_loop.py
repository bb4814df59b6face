"""The one event loop on which every request runs.

A pooled connection belongs to one loop. Giving the pool a loop of its own lets threads, a second
`asyncio.run` and synchronous callers all share it.
"""

import asyncio
import os
import sys
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextvars import Context, ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

_INTERRUPT_POLL_SECONDS = 0.1
_owner: ContextVar[int | None] = ContextVar("algenta_owner_thread", default=None)
_lock = threading.Lock()
# By process id: a forked child starts its own, and must not finalize its parent's.
_loops: dict[int, asyncio.AbstractEventLoop] = {}


def started_loop() -> asyncio.AbstractEventLoop | None:
    """This process's loop, if any request has needed it."""
    return _loops.get(os.getpid())


def _loop() -> asyncio.AbstractEventLoop:
    if (loop := started_loop()) is None:
        with _lock:
            if (loop := started_loop()) is None:
                loop = _loops[os.getpid()] = _start()
    return loop


def _start() -> asyncio.AbstractEventLoop:
    started: Future[asyncio.AbstractEventLoop] = Future()

    def serve() -> None:
        try:
            loop = asyncio.new_event_loop()  # Made here, because gevent ties a selector to its thread.
        except Exception as error:
            return started.set_exception(error)
        loop.call_soon(started.set_result, loop)
        return loop.run_forever()

    # gevent turns a Thread into a greenlet, and asyncio would take our loop for the caller's own.
    if (gevent := sys.modules.get("gevent.monkey")) and gevent.is_module_patched("threading"):
        gevent.get_original("_thread", "start_new_thread")(Context().run, (serve,))
    else:
        threading.Thread(target=Context().run, args=[serve], name="algenta-io", daemon=True).start()
    return _result(started)


async def run_async(work: Coroutine[Any, Any, T]) -> T:
    """Await work on the shared loop. Cancelling the caller cancels the work."""
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, _loop()))


def run(work: Coroutine[Any, Any, T]) -> T:
    """Block until work on the shared loop is done, or Ctrl-C is pressed."""
    future = asyncio.run_coroutine_threadsafe(work, _loop())
    try:
        return _result(future)
    finally:
        future.cancel()


def _result(future: Future[T]) -> T:
    """Wait in short spells. Under gevent, an endless wait for another thread also counts as a deadlock."""
    while True:
        try:
            return future.result(_INTERRUPT_POLL_SECONDS)
        except TimeoutError:
            if future.done():
                return future.result()
            if _owner_is_interrupted():
                raise KeyboardInterrupt from None


def interrupt_with_this_thread() -> None:
    """Let Ctrl-C in this thread also end the calls of workers that copy its context.

    Python interrupts only the main thread. A framework that waits there for its pool of workers
    would otherwise hang until the engine answers.
    """
    _owner.set(threading.get_ident())


def _owner_is_interrupted() -> bool:
    owner = _owner.get()
    if owner is None or owner == threading.get_ident():
        return False
    handling: Any = sys._current_exceptions().get(owner)  # Documented, despite its name.
    return isinstance(handling[1] if isinstance(handling, tuple) else handling, KeyboardInterrupt)
