"""SQLite and PostgreSQL: how a URL names one, and how each begins a transaction under a lock."""

import os
import re
import socket
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Final
from urllib.parse import parse_qsl, unquote

import platformdirs

from ..types._errors import ConfigurationError, LedgerError

LEDGER_VARIABLE: Final = "ALGENTA_LEDGER_URL"
MEMORY: Final = "memory"
WAIT_SECONDS: float = 10

_DEFAULT = "default:"
_NO_HOME = Path("~", "ledger.db")
_SQLITE_URL = re.compile(
    r"sqlite(\+\w+)?:///(?!:memory:)(?P<path>[^?]+)([?&](timeout=[\d.]+|check_\w+=\w+))*"
)
# Unlike urlsplit, this lets a password hold any character but @, as SQLAlchemy's URLs do.
_POSTGRES_URL = re.compile(
    r"postgres(ql)?(\+\w+)?://((?P<user>[^:/@]*)(:(?P<password>[^@]*))?@)?"
    r"(?P<host>\[[^]]+]|[^:/?@]*)(:(?P<port>\d+))?(/(?P<dbname>[^?@]*))?(\?(?P<query>.*))?"
)
# Options that asyncpg, SQLAlchemy and Prisma put in a URL. They tune a client that we do not use.
_FOREIGN_OPTION = re.compile(
    r"\w*(statement|prepare|pool|cache)\w*|pgbouncer|connection_limit|(command_|socket_)?timeout"
    r"|m(in|ax)_size|max_(queries|inactive\w+|overflow)|async_fallback|direct_tls|server_settings"
)
_SSL_MODES = {"true": "require", "1": "require", "false": "disable", "0": "disable"}
_URL_FORMS = (
    f"The ledger's URL (ledger_url= or {LEDGER_VARIABLE}) must look like sqlite:///ledger.db "
    "or postgresql://user:password@host/database. Write an @ in the password as %40."
)


class SQLite:
    """A file, or with no path a database in memory. It has one writer at a time, so any lock locks all.

    Args:
        private: This is the default ledger, so its folder is made, and only this user may read it.
    """

    writers, placeholder, secrets = 1, "?", ()
    find_table = "SELECT 1 FROM sqlite_master WHERE name = ?"
    error: type[Exception] = sqlite3.Error

    def __init__(self, path: Path | None, *, private: bool = False) -> None:
        self.path, self._private = path, private

    def may_exist(self) -> bool:
        """Connecting would make the file, and reading must not."""
        return self.path is None or os.path.exists(self.path)

    def check_creatable(self) -> None:
        """Raise unless the file could be made."""
        assert self.path is not None
        if self.path == _NO_HOME:
            raise LedgerError(f"This user has no home folder for the ledger. Set {LEDGER_VARIABLE}.")
        folder = next(filter(os.path.exists, self.path.parents)) if self._private else self.path.parent
        if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
            raise LedgerError(
                f"The ledger's folder, {self.path.parent}, is missing or read-only. Check {LEDGER_VARIABLE}."
            )

    def connect(self) -> sqlite3.Connection:
        """A connection that any one thread at a time can use."""
        if not self.may_exist():
            self.check_creatable()
        if self.path and self._private:
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        connection = sqlite3.connect(
            self.path or ":memory:", timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        if self.path and self._private:
            self.path.chmod(0o600)
        return connection

    def prepare(self, connection: sqlite3.Connection) -> None:
        """Let reads go on during a write. SQLite does not wait for the lock that this change needs."""
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            try:
                return connection.execute("PRAGMA journal_mode=WAL").close()
            except sqlite3.OperationalError as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
            time.sleep(0.02)

    def watch(self, connection: sqlite3.Connection, seconds: float) -> Callable[[], None]:
        """SQLite itself ends a wait for its lock."""
        return lambda: None

    def begin(self, connection: sqlite3.Connection, lock: str | None, *, durable: bool) -> None:
        """Begin a transaction. Any survives a killed process, and a `durable` one a power cut too."""
        connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        connection.execute("BEGIN" if lock is None else "BEGIN IMMEDIATE")


class PostgreSQL:
    """A server, perhaps behind a pooler. So nothing outlives a transaction: no setting, lock or statement."""

    writers, placeholder, path = 4, "%s", "PostgreSQL"
    # `to_regclass` would answer from a cache, which misses a table that was made while we waited for a lock.
    find_table = "SELECT 1 FROM pg_class WHERE relname = ? AND pg_table_is_visible(oid)"

    def __init__(self, url: re.Match[str]) -> None:
        try:
            import psycopg  # noqa: PLC0415  Optional, and slow to import.
        except ImportError:
            raise ConfigurationError(
                "A ledger in PostgreSQL needs psycopg. Install algenta-contract with its extra `postgres`."
            ) from None
        self._psycopg, self.error = psycopg, psycopg.Error
        given = {name: unquote(part) for name, part in url.groupdict().items() if part and name != "query"}
        given |= {k: v for k, v in parse_qsl(url["query"] or "") if not _FOREIGN_OPTION.fullmatch(k)}
        if "host" in given:
            given["host"] = given["host"].strip("[]")
        if ssl := given.pop("ssl", "").lower():
            given.setdefault("sslmode", _SSL_MODES.get(ssl, ssl))
        schemas = [given.pop(name, None) for name in ("schema", "currentSchema", "search_path")]
        self._schemas = next(filter(None, schemas), "")
        patience = {"connect_timeout": WAIT_SECONDS, "keepalives_idle": 5, "tcp_user_timeout": 10_000}
        self._options: dict[str, Any] = patience | given | {"client_encoding": "utf8"}
        self.secrets = (url[0], given.get("password", ""))

    def may_exist(self) -> bool:
        """Only the server knows."""
        return True

    def connect(self) -> Any:
        """A connection on which we begin each transaction ourselves."""
        return self._psycopg.connect(autocommit=True, prepare_threshold=None, **self._options)

    def prepare(self, connection: Any) -> None:
        """A server needs nothing."""

    def watch(self, connection: Any, seconds: float) -> Callable[[], None]:
        """Hang up after so many seconds, unless the function that this gives is called first.

        A frozen server or pooler still acknowledges packets, so no timeout of libpq's ends the wait for it.
        That wait would hold one of the store's few threads, and the exit of the process, for good.
        """
        line = socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM)

        def hang_up() -> None:
            with suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)

        def stop() -> None:
            timer.cancel()
            line.close()

        timer = threading.Timer(seconds, hang_up)
        with suppress(RuntimeError):  # Python is exiting, and starts no thread.
            timer.start()
        return stop

    def begin(self, connection: Any, lock: str | None, *, durable: bool) -> None:
        """Begin a transaction, in one round trip. A worker that freezes inside one loses its lock."""
        limits = ("lock_timeout", "idle_in_transaction_session_timeout")
        statements = ["BEGIN ISOLATION LEVEL READ COMMITTED"]
        statements += [f"SET LOCAL {limit} = {int(WAIT_SECONDS * 1000)}" for limit in limits]
        if self._schemas:
            names = (self._psycopg.sql.Identifier(name.strip()) for name in self._schemas.split(","))
            statements.append(f"SET LOCAL search_path = {', '.join(name.as_string() for name in names)}")
        if lock:
            statements.append(f"SELECT pg_advisory_xact_lock({zlib.crc32(ascii(lock).encode())})")
        connection.execute("; ".join(statements))


Database = SQLite | PostgreSQL


def resolve_url(url: str | None) -> str:
    """The given URL, or the environment's. With neither, the path of the default ledger."""
    url = str(url or "").strip() or os.environ.get(LEDGER_VARIABLE, "").strip()
    if found := _SQLITE_URL.fullmatch(url):  # A later change of folder must not make it another file.
        return f"sqlite:///{Path(found['path']).absolute()}"
    return url or f"{_DEFAULT}{_default_path()}"


def _default_path() -> Path:
    """The default ledger's file. A user with no home, as in a container, must still be able to read."""
    try:
        folder = platformdirs.user_state_path("algenta-adapters", False)
    except RuntimeError:
        return _NO_HOME
    # Older releases of platformdirs do not raise, and leave a `~` in the path.
    return folder / "ledger.db" if folder.is_absolute() else _NO_HOME


def database_at(url: str) -> Database:
    """The database that a resolved URL names. Any driver in it is ignored, so an application's own works."""
    if url == MEMORY:
        return SQLite(None)
    if url.startswith(_DEFAULT):
        return SQLite(Path(url.removeprefix(_DEFAULT)), private=True)
    if found := _SQLITE_URL.fullmatch(url):
        return SQLite(Path(found["path"]))
    if found := _POSTGRES_URL.fullmatch(url):
        return PostgreSQL(found)
    raise ConfigurationError(_URL_FORMS)
