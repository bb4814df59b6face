"""Running the application's own functions, never on our I/O thread.

That thread serves every toolset of the process. A function that blocked it, or waited there for the ledger,
would stop them all. So a plain function gets a thread, and an async one runs on its caller's event loop,
where its connections belong.
"""

import asyncio
import inspect
import logging
import os
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar, cast

from ..types._calls import Refused
from ..types._errors import CallRefused, OrderRefused

T = TypeVar("T")

callers_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("algenta_callers_loop", default=None)
"""The event loop that awaits the present call. A caller that blocks has none."""

_logger = logging.getLogger("algenta.actions")
_MOST_THREADS = 256  # They start as they are needed. A function may itself wait for a call that needs one.


async def run_function(tool: str, name: str, function: Callable[..., T], *arguments: Any) -> T | Refused:
    """What a plain or async function gives, or the refusal of the tool's call that its exception amounts to.

    Args:
        name: Names the function to the developer.
    """
    try:
        return cast(T, await _call_plain_or_async(function, *arguments))
    except (CallRefused, OrderRefused) as refusal:
        return Refused.of(tool, str(refusal), "model" if isinstance(refusal, CallRefused) else None)
    except Exception as error:
        _logger.exception("The function of %s raised an exception.", name)
        reason = f"The function of {name} raised {type(error).__name__}. The logger {_logger.name} has it."
        return replace(Refused.of(tool, reason, "developer"), cause=error)


async def _call_plain_or_async(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        result = await _in_a_thread(_call, function, *arguments)
        if not inspect.isawaitable(result):
            return result
        if loop := callers_loop.get():
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(_wait_for(result), loop))
        return await _in_a_thread(asyncio.run, _wait_for(result))
    except SystemExit as error:  # It would end the I/O thread.
        raise RuntimeError("The function raised SystemExit.") from error


def _call(function: Callable[..., T], *arguments: Any) -> T:
    try:
        return function(*arguments)
    except StopIteration as error:  # A future cannot hold it, and would never end.
        raise RuntimeError("The function raised StopIteration.") from error


async def _wait_for(result: Awaitable[T]) -> T:
    return await result


async def _in_a_thread(function: Callable[..., T], *arguments: Any) -> T:
    return await asyncio.wrap_future(_threads(os.getpid()).submit(copy_context().run, function, *arguments))


@cache
def _threads(pid: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_THREADS, "algenta-function")
