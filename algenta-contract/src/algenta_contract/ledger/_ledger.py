"""The ledger, as an application reads it and the path writes it."""

import asyncio
import atexit
import os
import threading
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, Final, TypeVar

import cachetools

from ..engine import run, run_async
from ..types._entry import LedgerEntry
from ..types._errors import ConfigurationError, LedgerError
from ._memory import MemoryStore
from ._store import INDEXED, THREADS, Store, Where

T = TypeVar("T")

LEDGER_VARIABLE: Final = "ALGENTA_LEDGER_URL"
OUTCOMES: Final = (
    "ok",
    "delivered",
    "failed",
    "blocked",
    "unknown",
    "pending",
    "rejected",
    "refused",
    "error",
)
_WAIT_SECONDS = 30


class Ledger:
    """The record of every write: simulations, decisions, executions and approvals.

    Get one as `toolset.ledger`. It finds what was written by toolsets with the same engine and key,
    whichever `Caller` they acted for.
    """

    def __init__(self, url: str | None = None, owner: str | None = None) -> None:
        url = (url or "").strip() or os.environ.get(LEDGER_VARIABLE, "").strip()
        self._url, self.owner = "" if url == "memory" else url, owner
        self.in_database = bool(self._url)
        _store_at(self._url)

    def __repr__(self) -> str:
        return f"Ledger(in {'a database' if self.in_database else 'memory'})"

    def find(
        self,
        *,
        decision_id: str | None = None,
        run_id: str | None = None,
        user: str | None = None,
        request_id: str | None = None,
        outcome: str | None = None,
        limit: int | None = None,
    ) -> list[LedgerEntry]:
        """The entries that have all of the given values, oldest first. `limit` keeps only the newest.

        Raises:
            LedgerError: The database could not be read.
        """
        select = self._selecting(locals())
        return run(_in_a_thread(select)) if self.in_database else select()

    async def find_async(
        self,
        *,
        decision_id: str | None = None,
        run_id: str | None = None,
        user: str | None = None,
        request_id: str | None = None,
        outcome: str | None = None,
        limit: int | None = None,
    ) -> list[LedgerEntry]:
        """`find`, without blocking the event loop."""
        return await self._waiting(self._selecting(locals()))

    @property
    def store(self) -> Store:
        """Where this process keeps the entries."""
        return _store_at(self._url)

    async def read(self, *wheres: Where) -> Sequence[LedgerEntry]:
        """The entries that match any of these."""
        store = self.store
        return await self._waiting(lambda: [entry for where in wheres for entry in store.select(where)])

    async def put(self, entry: LedgerEntry, over: Collection[str] = ()) -> bool:
        """`Store.put`."""
        return await self._waiting(lambda: self.store.put(entry, over))

    async def probe(self) -> bool:
        """`Store.probe`."""
        return await self._waiting(self.store.probe)

    def _selecting(self, given: dict[str, Any]) -> Callable[[], list[LedgerEntry]]:
        if given["outcome"] not in (None, *OUTCOMES):
            raise ValueError(f"Unknown outcome {given['outcome']!r}. Choose one of: {', '.join(OUTCOMES)}.")
        if given["limit"] is not None and given["limit"] < 1:
            raise ValueError("limit must be 1 or more.")
        values = {name: given.get(name) for name in INDEXED} | {"owner": self.owner}
        where = {name: str(value) for name, value in values.items() if value is not None}
        return partial(self.store.select, where, given["limit"])

    async def _waiting(self, work: Callable[[], T]) -> T:
        return await run_async(_in_a_thread(work)) if self.in_database else work()


async def _in_a_thread(work: Callable[[], T]) -> T:
    """Only the shared loop hands work to the threads, because gevent's locks fail between two of them."""
    try:
        async with asyncio.timeout(_WAIT_SECONDS):
            return await asyncio.wrap_future(_threads(os.getpid()).submit(work))
    except TimeoutError:
        raise LedgerError(f"The ledger's database did not answer within {_WAIT_SECONDS} s.") from None


@cache
def _threads(pid: int) -> ThreadPoolExecutor:
    """Not the loop's own, which look up host names."""
    return ThreadPoolExecutor(THREADS, "algenta-ledger")


def _store_at(url: str) -> Store:
    return _opened(os.getpid(), url)


@cachetools.cached({}, lock=threading.Lock())
def _opened(pid: int, url: str) -> Store:
    """A forked child must not use its parent's connections, or spend its simulations again."""
    if not url:
        return MemoryStore()
    try:
        from ._sql import SqlStore  # noqa: PLC0415  SQLAlchemy is optional, and slow to import.

        store = SqlStore(url)
    except ImportError as missing:
        raise ConfigurationError(
            f"A ledger in a database needs {missing.name or 'a driver'}. "
            "Install algenta-contract with its extra `sqlite` or `postgres`."
        ) from None
    atexit.register(lambda: store.close() if os.getpid() == pid else None)
    return store
