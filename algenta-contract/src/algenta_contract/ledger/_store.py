"""The one store: transactions on a database, run in threads so that no event loop waits for it."""

import asyncio
import atexit
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any, TypeVar

import cachetools

from ..types._errors import LedgerError
from ..types._secrets import Redactor
from . import _databases
from ._databases import LEDGER_VARIABLE, Database, SQLite, database_at
from ._migration import lock_out_old_workers, migrate
from ._tables import CALLS, FORMAT, INDEX, KEYS, ORDERS, VERSION, Transaction, create_tables

T = TypeVar("T")
Work = Callable[[Transaction], T]

NO_LOCK = ""
"""For a write that depends on nothing that it reads."""

_READERS = 4
_TABLES_LOCK = "algenta tables"
_ADVICE = f"Check {LEDGER_VARIABLE}, or ledger_url=."


class Store:
    """Makes its tables at the first write, and migrates older ones at the first use.

    Attributes:
        is_ready: Its tables are known to be there.
        organizations: What the engine has said of each login in this process, and is stored here too.
    """

    def __init__(self, database: Database, clock: Callable[[], float] = time.time) -> None:
        self.database, self._clock, self.is_ready = database, clock, False
        self.organizations: dict[str, str] = {}
        self._idle: list[Any] = []

    # These are made by the thread that first uses them, because gevent ties a queue to its thread.
    @cached_property
    def _writers(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.database.writers, "algenta-ledger")

    @cached_property
    def _readers(self) -> ThreadPoolExecutor:
        """A database in memory is its one connection."""
        return ThreadPoolExecutor(_READERS, "algenta-ledger") if self.database.path else self._writers

    def now(self) -> datetime:
        """The time by the ledger's clock."""
        return datetime.fromtimestamp(self._clock(), UTC)

    async def read(self, work: Work[T], timeout: float) -> T | None:
        """Run work that writes nothing. If there is no ledger yet, this gives `None`, and makes none."""

        def run() -> T | None:
            if not self._prepare(timeout, create=False):
                return None
            with self._transaction(None, timeout) as txn:
                return work(txn)

        return await _in_a_thread(self._readers, run, timeout)

    async def write(
        self, work: Work[T], lock: str, timeout: float, *, durable: bool = False, late: bool = False
    ) -> T:
        """Run work in one transaction that holds a lock.

        A thread cannot be stopped. So work that outlasts the timeout is rolled back, because its caller has
        been told that it failed. With `late` it is committed, for a result that is better late than lost.
        """
        deadline = math.inf if late else time.monotonic() + timeout

        def run() -> T:
            self._prepare(timeout, create=True)
            with self._transaction(lock, timeout, durable=durable) as txn:
                result = work(txn)
                if time.monotonic() > deadline:
                    raise _stalled(timeout)
                return result

        return await _in_a_thread(self._writers, run, timeout, late=late)

    async def probe(self, timeout: float) -> bool:
        """Whether the ledger exists yet. It changes nothing, and raises if a write would fail."""

        def run() -> bool:
            if isinstance(self.database, SQLite) and not self.database.may_exist():
                self.database.check_creatable()
                return False
            with self._transaction(NO_LOCK, timeout, commit=False) as txn:
                if (version := self._format(txn)) != FORMAT:
                    txn.execute(f"CREATE TABLE {VERSION}_probe (probe INTEGER)")
                if version == 1:
                    lock_out_old_workers(txn)
                for table in (CALLS, ORDERS, INDEX, KEYS) if version == FORMAT else ():
                    txn.execute(f"INSERT INTO {table} SELECT * FROM {table} WHERE 1 = 0")
                    txn.execute(f"UPDATE {table} SET organization = organization WHERE 1 = 0")
                    txn.execute(f"DELETE FROM {table} WHERE 1 = 0")
                self.is_ready |= version == FORMAT
                return version is not None

        return await _in_a_thread(self._writers, run, timeout)

    def close(self) -> None:
        """Close the idle connections. For a database in memory, that is its end."""
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _prepare(self, timeout: float, *, create: bool) -> bool:
        """Of the threads and processes that start together, one makes the tables and the rest find them."""
        if self.is_ready or not (create or self.database.may_exist()):
            return self.is_ready
        with self._transaction(None, timeout) as txn:
            version = self._format(txn)
        if version != FORMAT and (version or create):
            with self._transaction(_TABLES_LOCK, timeout, durable=True, first=True) as txn:
                if (version := self._format(txn)) != FORMAT:
                    for statement in create_tables():
                        txn.execute(statement)
                if version == 1:
                    migrate(txn)
        self.is_ready |= bool(version or create)
        return self.is_ready

    def _format(self, txn: Transaction) -> int | None:
        if not txn.value(self.database.find_table, VERSION):
            return None
        version: int | None = txn.value(f"SELECT max(version) FROM {VERSION}")
        if version not in (None, 1, FORMAT):
            raise LedgerError(
                f"The ledger's tables have version {version}, but this release reads {FORMAT}. Upgrade it."
            )
        return version

    @contextmanager
    def _transaction(
        self,
        lock: str | None,
        timeout: float,
        *,
        durable: bool = False,
        first: bool = False,
        commit: bool = True,
    ) -> Iterator[Transaction]:
        database = self.database
        seconds = max(timeout, _databases.WAIT_SECONDS) + 1  # So that the database's own error comes first.
        try:
            connection, stop_watch = self._begin(lock, seconds, durable=durable, first=first)
            try:
                yield Transaction(connection, database.placeholder, self.now(), stop_watch)
                connection.execute("COMMIT" if commit else "ROLLBACK")
            except BaseException:
                with suppress(database.error):
                    connection.rollback()
                raise
            finally:
                stop_watch()
                if _is_broken(connection):
                    connection.close()
                else:
                    self._idle.append(connection)
            return
        except (database.error, OSError) as error:
            cause = Redactor(database.secrets).message(str(error).strip().partition("\n")[0])
        # Raised out here, so as not to chain the driver's exception, which can hold the URL.
        raise LedgerError(f"The ledger's database failed: {cause.rstrip('.')}. {_ADVICE}")

    def _begin(
        self, lock: str | None, seconds: float, *, durable: bool, first: bool
    ) -> tuple[Any, Callable[[], None]]:
        """A connection in a transaction, and what stops its watch. One that died while idle is replaced."""
        while True:
            try:
                connection, reused = self._idle.pop(), True
            except IndexError:
                connection, reused = self.database.connect(), False
            stop_watch = self.database.watch(connection, seconds)
            try:
                if first:
                    self.database.prepare(connection)
                self.database.begin(connection, lock, durable=durable)
                return connection, stop_watch
            except self.database.error:
                stop_watch()
                dropped = reused and _is_broken(connection)
                connection.close()
                if not dropped:
                    raise
                self.close()  # The others have probably met the same fate.


async def _in_a_thread(
    threads: ThreadPoolExecutor, work: Callable[[], T], timeout: float, *, late: bool = False
) -> T:
    try:
        future = threads.submit(copy_context().run, work)
    except RuntimeError:  # Python is exiting and starts no more work, but a delivery must still be recorded.
        return work()
    waited = asyncio.wrap_future(future)
    waited.add_done_callback(lambda done: done.cancelled() or done.exception())  # Its caller may be gone.
    await asyncio.wait([waited], timeout=timeout)
    if not waited.done():
        if not late:
            future.cancel()  # If it has not begun, it need not hold up the calls behind it.
        raise _stalled(timeout)
    return waited.result()


def _is_broken(connection: Any) -> bool:
    return getattr(connection, "closed", False)  # Only a connection to a server breaks.


def _stalled(seconds: float) -> LedgerError:
    return LedgerError(f"The ledger's database did not answer within {seconds:g} s. {_ADVICE}")


def store_at(url: str) -> Store:
    """This process's store for a resolved URL. A forked child must not use its parent's connections."""
    return _open(os.getpid(), url)


@cachetools.cached({}, lock=threading.Lock())
def _open(pid: int, url: str) -> Store:
    store = Store(database_at(url))
    close = partial(_close_own, store, pid)
    atexit.register(close)
    if store.database.path:  # A SQLite connection that a child inherits makes its own ones take no locks.
        os.register_at_fork(before=close)
    return store


def _close_own(store: Store, pid: int) -> None:
    if os.getpid() == pid:
        store.close()
