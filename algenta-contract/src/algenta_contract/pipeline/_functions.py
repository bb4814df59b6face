"""Running the application's own functions, never on our I/O thread.

That thread serves every toolset of the process. A function that blocked it, or waited there for the ledger,
would stop them all. So a plain function gets a thread, and an async one runs on its caller's event loop,
where its connections belong.
"""

import asyncio
import inspect
import os
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any

callers_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("algenta_callers_loop", default=None)
"""The event loop that awaits the present call. A caller that blocks has none."""

_MOST_THREADS = 256  # They start as they are needed. A function may itself wait for a call that needs one.


async def call_function(function: Callable[..., Any], *arguments: Any) -> Any:
    """What a plain or async function gives or raises."""
    try:
        result = await _in_a_thread(_call, function, *arguments)
        if not inspect.isawaitable(result):
            return result
        if loop := callers_loop.get():
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(_wait_for(result), loop))
        return await _in_a_thread(asyncio.run, _wait_for(result))
    except SystemExit as error:  # It would end the I/O thread.
        raise RuntimeError("The function raised SystemExit.") from error


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except StopIteration as error:  # A future cannot hold it, and would never end.
        raise RuntimeError("The function raised StopIteration.") from error


async def _wait_for(result: Awaitable[Any]) -> Any:
    return await result


async def _in_a_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    return await asyncio.wrap_future(_threads(os.getpid()).submit(copy_context().run, function, *arguments))


@cache
def _threads(pid: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_THREADS, "algenta-function")
