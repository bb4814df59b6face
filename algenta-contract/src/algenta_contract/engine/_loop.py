"""The one event loop on which every request runs.

A pooled connection belongs to one loop. Giving the pool a loop of its own lets threads, a second
`asyncio.run` and synchronous callers all share it.
"""

import asyncio
import operator
import os
import sys
import threading
from collections.abc import Callable, Coroutine, Hashable
from contextlib import AbstractContextManager, suppress
from contextvars import Context, ContextVar
from typing import Any, Generic, TypeVar

from ..types._errors import ConfigurationError

T = TypeVar("T")

_INTERRUPT_POLL_SECONDS = 0.1
_owner: ContextVar[int | None] = ContextVar("algenta_owner_thread", default=None)
# By process id: a forked child starts its own, and must not finalize its parent's.
_loops: dict[int, asyncio.AbstractEventLoop] = {}
_locks: dict[int, AbstractContextManager[Any]] = {}
_tasks: set[asyncio.Task[Any]] = set()
_shared: dict[tuple[asyncio.AbstractEventLoop, Hashable], asyncio.Task[Any]] = {}


def is_on_shared_loop() -> bool:
    """Whether the present coroutine runs on the shared loop, as that of a blocking caller does."""
    return asyncio.get_running_loop() is _loops.get(os.getpid())


def _loop() -> asyncio.AbstractEventLoop:
    process = os.getpid()
    if process not in _loops:
        with _locks.setdefault(process, threading.Lock()):  # Not made on import: gevent may come later.
            if process not in _loops:
                _loops[process] = _start()
    return _loops[process]


def _start() -> asyncio.AbstractEventLoop:
    started = _Signal()
    made: list[asyncio.AbstractEventLoop | Exception] = []

    def serve() -> None:
        try:
            # It is made in this thread, because gevent ties a selector to its thread.
            made.append(loop := asyncio.new_event_loop())
        except Exception as error:
            made.append(error)
            return started.set()
        loop.call_soon(started.set)
        return loop.run_forever()

    # gevent turns a Thread into a greenlet, and asyncio would take our loop for the caller's own.
    if gevent := _gevent():
        gevent.monkey.get_original("_thread", "start_new_thread")(Context().run, (serve,))
    else:
        threading.Thread(target=Context().run, args=[serve], name="algenta-io", daemon=True).start()
    started.wait()
    if isinstance(made[0], Exception):
        raise made[0]
    return made[0]


def _gevent() -> Any:
    """The gevent package, if it has replaced threads and their locks."""
    monkey = sys.modules.get("gevent.monkey")
    return sys.modules["gevent"] if monkey and monkey.is_module_patched("threading") else None


class _Signal:
    """One thread waits until another sets it. A `Future` will not do: gevent's locks hang between threads."""

    def __init__(self) -> None:
        self._pending = threading.Lock()
        self._pending.acquire()
        gevent = _gevent()
        self._in_own_thread = gevent.get_hub().loop.run_callback_threadsafe if gevent else operator.call

    def set(self) -> None:
        self._in_own_thread(self._pending.release)

    def is_set_within(self, seconds: float) -> bool:
        return self._pending.acquire(timeout=seconds)

    def wait(self) -> None:
        while not self.is_set_within(_INTERRUPT_POLL_SECONDS):
            if _owner_is_interrupted():
                raise KeyboardInterrupt


def spawn(work: Coroutine[Any, Any, T], context: Context | None = None) -> asyncio.Task[T]:
    """Start a task that nobody need await or keep. It is cancelled when the process exits."""
    task = asyncio.create_task(work, context=context)
    _tasks.add(task)
    task.add_done_callback(_forget)
    return task


def spawn_shared(key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> asyncio.Task[T]:
    """The task that is under way for a key, or else a new one, so that concurrent callers share one request.

    Await it through `asyncio.shield`, or one caller's cancellation would end it for all.
    """
    slot = asyncio.get_running_loop(), key  # A task can be awaited only on its own loop.
    if slot not in _shared:
        _shared[slot] = spawn(work())
        _shared[slot].add_done_callback(lambda task: _shared.pop(slot))
    return _shared[slot]


def _forget(task: asyncio.Task[Any]) -> None:
    _tasks.discard(task)
    if not task.cancelled():
        task.exception()  # Or asyncio logs that nobody has retrieved it.


async def cancel_tasks() -> None:
    """End every task that `spawn` started in this process, except the caller's."""
    others = (_tasks & asyncio.all_tasks()) - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)


class _Job(Generic[T]):
    """Work that runs on the shared loop, in a copy of its caller's context."""

    def __init__(self, work: Coroutine[Any, Any, T], on_done: Callable[[], None]) -> None:
        self._loop = _loop()
        self._loop.call_soon_threadsafe(self._begin, work, on_done)

    def _begin(self, work: Coroutine[Any, Any, T], on_done: Callable[[], None]) -> None:
        self.task = spawn(work)
        self.task.add_done_callback(lambda task: on_done())

    def cancel(self) -> None:
        self._loop.call_soon_threadsafe(lambda: self.task.cancel())


async def run_async(work: Coroutine[Any, Any, T]) -> T:
    """Await work on the shared loop. Cancelling the caller cancels the work."""
    caller, done = asyncio.get_running_loop(), asyncio.Event()

    def wake() -> None:
        with suppress(RuntimeError):  # The caller has left, and closed its loop.
            caller.call_soon_threadsafe(done.set)

    job = _Job(work, wake)
    try:
        await done.wait()
    except asyncio.CancelledError:
        job.cancel()
        raise
    return job.task.result()


def run(work: Coroutine[Any, Any, T]) -> T:
    """Block until work on the shared loop is done, or Ctrl-C is pressed."""
    with suppress(RuntimeError):
        if is_on_shared_loop():  # A log handler or an `auth=` flow runs here, and would wait for itself.
            work.close()
            raise ConfigurationError(
                "A blocking call cannot be made on Algenta's I/O thread. Use another thread."
            )
    done = _Signal()
    job = _Job(work, done.set)
    try:
        done.wait()
    except BaseException:
        job.cancel()
        raise
    return job.task.result()


def tidy_up(work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Give work a second on the shared loop, but do not start the loop for it."""
    if (loop := _loops.get(os.getpid())) and loop.is_running():
        done = _Signal()
        _Job(work(), done.set)
        done.is_set_within(1)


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
