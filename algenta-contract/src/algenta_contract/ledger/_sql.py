"""Entries in SQLite or PostgreSQL. This module is imported only when a ledger has a URL."""

import json
import os
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sql
from sqlalchemy.exc import DBAPIError, IntegrityError, OperationalError, SQLAlchemyError

from ..types import _json
from ..types._entry import LedgerEntry
from ..types._errors import ConfigurationError, LedgerError
from ..types._secrets import Redactor
from ._store import INDEXED, THREADS, Where, most_selective

VERSION = 1
_WAIT_SECONDS = 10
_FIELDS = ("scope", "owner", "tool", *INDEXED)
_LONGEST_KEY = 128
_HASHED = "sha256:"
_TABLES_LOCK = int.from_bytes(b"algenta")
_URL_FORMS = (
    "The ledger's URL (ledger_url= or ALGENTA_LEDGER_URL) must look like sqlite:///ledger.db "
    "or postgresql://user:password@host/database. Write an @ in the password as %40."
)

_tables = sql.MetaData()
_version = sql.Table(
    "algenta_ledger_version",
    _tables,
    sql.Column("version", sql.Integer, primary_key=True, autoincrement=False),
)
_entries = sql.Table(
    "algenta_ledger_entries",
    _tables,
    sql.Column("id", sql.String(_LONGEST_KEY), primary_key=True),
    sql.Column("time", sql.Double, nullable=False, index=True),
    *(sql.Column(name, sql.String(_LONGEST_KEY)) for name in _FIELDS),
    sql.Column("entry", sql.Text, nullable=False),
    *(sql.Index(f"algenta_ledger_by_{name}", name, "time") for name in INDEXED),
)
_claims = sql.Table(
    "algenta_ledger_claims",
    _tables,
    sql.Column("claim", sql.String(_LONGEST_KEY), primary_key=True),
    sql.Column("entry_id", sql.String(_LONGEST_KEY), nullable=False, index=True),
)


class SqlStore:
    """The primary keys make each `put` atomic, across processes. It makes its tables when first used."""

    def __init__(self, text: str) -> None:
        try:
            self._engine = _engine_for(url := sql.make_url(text))
        except (SQLAlchemyError, ValueError):
            raise ConfigurationError(_URL_FORMS) from None
        self._redact = Redactor([text, url.password or "", *url.normalized_query.get("password", ())])
        self._ready = False
        # A SQLite connection that a child inherits makes the child's own ones take no locks.
        os.register_at_fork(before=self.close)

    def put(self, entry: LedgerEntry, over: Collection[str]) -> bool:
        row = {name: _key(getattr(entry, name)) for name in ("id", *_FIELDS)}
        values = {**row, "time": entry.sent_at, "entry": json.dumps(_json.to_plain(entry))}
        change = _entries.update().where(_entries.c.id == row["id"], _entries.c.outcome.in_(over))
        with self._connection() as connection:
            try:
                if over and connection.execute(change, values).rowcount:
                    connection.execute(_claims.delete().where(_claims.c.entry_id == row["id"]))
                else:
                    connection.execute(_entries.insert(), values)
                if entry.claims:  # In one order, so that two writers cannot wait for each other.
                    claims = [{"claim": claim, "entry_id": row["id"]} for claim in sorted(entry.claims)]
                    connection.execute(_claims.insert(), claims)
            except IntegrityError:
                return False
            connection.commit()
        return True

    def select(self, where: Where, limit: int | None = None) -> list[LedgerEntry]:
        query = sql.select(_entries.c.entry).order_by(_entries.c.time.desc()).limit(limit)
        best = most_selective(where)
        for name, value in where.items():
            if name == "claim":
                query = query.join(_claims, _claims.c.entry_id == _entries.c.id).where(
                    _claims.c.claim == value
                )
            else:  # Without statistics a database may take any index, but none serves an expression.
                column = _entries.c[name]
                query = query.where((column if name == best else column + "") == _key(value))
        with self._connection() as connection:
            texts = connection.scalars(query).all()
        return [_json.from_plain(json.loads(text), LedgerEntry) for text in reversed(texts)]

    def probe(self) -> bool:
        if self._engine.dialect.name == "sqlite":
            file = Path(self._engine.url.database or "").absolute()
            if not os.path.exists(file):  # Connecting would make it.
                if not (os.path.isdir(file.parent) and os.access(file.parent, os.W_OK)):
                    raise LedgerError(f"The ledger's folder, {file.parent}, is missing or read-only.")
                return False
        with self._connection(prepare=False) as connection:
            return bool(_stored_version(connection))

    def close(self) -> None:
        """Close the idle connections."""
        self._engine.dispose()

    @contextmanager
    def _connection(self, *, prepare: bool = True) -> Iterator[sql.Connection]:
        try:
            with self._engine.connect() as connection:
                if prepare and not self._ready:
                    self._prepare(connection)
                yield connection
                return
        except SQLAlchemyError as error:
            cause = str(error.orig if isinstance(error, DBAPIError) else error).strip().partition("\n")[0]
        # Raised out here, so as not to chain the driver's exception, which can hold the URL.
        raise LedgerError(f"The ledger's database failed: {self._redact.message(cause)}")

    def _prepare(self, connection: sql.Connection) -> None:
        """Of the threads and processes that start together, one makes the tables and the rest find them."""
        if not _stored_version(connection):
            if connection.dialect.name == "sqlite":
                _use_wal(connection)
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_TABLES_LOCK)))
            if not _stored_version(connection):
                _tables.create_all(connection)
                connection.execute(_version.insert(), {"version": VERSION})
        connection.commit()
        self._ready = True


def _engine_for(url: sql.URL) -> sql.Engine:
    """Whichever driver the URL names, as an application's own URL often names an async one."""
    options = {"pool_size": THREADS, "pool_pre_ping": True, "hide_parameters": True}
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return sql.create_engine(
            url.set(drivername="sqlite"), connect_args={"timeout": _WAIT_SECONDS}, **options
        )
    # What follows a bare @ in a password would be taken for the host, and be shown in errors.
    if url.get_backend_name() not in ("postgres", "postgresql") or "@" in f"{url.host}{url.database}":
        raise ValueError
    milliseconds = int(_WAIT_SECONDS * 1000)
    patience = {"connect_timeout": _WAIT_SECONDS, "keepalives_idle": 5, "tcp_user_timeout": milliseconds}
    url = url.set(
        drivername="postgresql+psycopg", query={n: str(int(v)) for n, v in patience.items()} | url.query
    )
    engine = sql.create_engine(url, isolation_level="READ COMMITTED", **options)
    # For each transaction, because a pooler in front of the database shares its sessions.
    limit = f"SET LOCAL lock_timeout = {milliseconds}"
    sql.event.listen(engine, "begin", lambda connection: connection.exec_driver_sql(limit))
    return engine


def _use_wal(connection: sql.Connection) -> None:
    """Reads then never wait for a write. SQLite does not wait for the lock that this change needs."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL").close()
            return
        except OperationalError as error:
            if "locked" not in str(error.orig) or time.monotonic() > deadline:
                raise
        time.sleep(0.02)


def _stored_version(connection: sql.Connection) -> int | None:
    if not sql.inspect(connection).has_table(_version.name):
        return None
    version: int | None = connection.scalar(sql.select(sql.func.max(_version.c.version)))
    if version not in (None, VERSION):
        raise LedgerError(
            f"The ledger's tables have version {version}, but this release reads {VERSION}. Upgrade it."
        )
    return version


def _key(value: str | None) -> str | None:
    """An index takes neither any length nor any character. The entry itself keeps the whole value."""
    if value is None or (len(value) <= _LONGEST_KEY and value.isprintable() and _HASHED not in value):
        return value
    return _HASHED + _json.digest(ascii(value))
