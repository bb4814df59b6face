"""The data sets of each engine and login, kept for a while. They are a hint, so no failure is an error."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import cachetools

from ..types._calls import Data, Outcome
from . import Dataset, fetch_datasets

FRESH_SECONDS = 300.0
_RETRY_SECONDS = 30.0
_WAIT_SECONDS = 3.0

_known: cachetools.LRUCache[str, tuple[float, tuple[Dataset, ...]]] = cachetools.LRUCache(1024)
_lock = threading.Lock()


def cached_datasets(login: str) -> tuple[Dataset, ...] | None:
    """The data sets, unless they must be fetched."""
    with _lock:
        until, datasets = _known.get(login, (0.0, ()))
    return datasets if time.monotonic() < until else None


async def datasets(
    login: str, read: Callable[[str, dict[str, Any]], Awaitable[Outcome]]
) -> tuple[Dataset, ...]:
    """The data sets: fresh ones if the engine gives them soon, or else the last that it gave."""
    if (found := cached_datasets(login)) is not None:
        return found

    async def value_of(tool: str, arguments: dict[str, Any]) -> Any:
        outcome = await read(tool, arguments)
        return outcome.value if isinstance(outcome, Data) else None

    with suppress(Exception):
        async with asyncio.timeout(_WAIT_SECONDS):
            found = await fetch_datasets(value_of)
    with _lock:
        kept = found or _known.get(login, (0.0, ()))[1]
        _known[login] = time.monotonic() + (FRESH_SECONDS if found else _RETRY_SECONDS), kept
    return kept
