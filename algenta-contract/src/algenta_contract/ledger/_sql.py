"""Entries in SQLite or PostgreSQL. This module is imported only when a ledger has a URL."""

import json
import os
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sql
from sqlalchemy.exc import DBAPIError, IntegrityError, SQLAlchemyError

from .. import _json
from .._entry import LedgerEntry
from .._errors import ConfigurationError, LedgerError
from .._secrets import Redactor
from ._store import INDEXED, THREADS, Where

VERSION = 1
_WAIT_SECONDS = 10
_FIELDS = ("scope", "owner", "tool", *INDEXED)
_LONGEST_KEY = 128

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
            url = sql.make_url(text.replace("postgres://", "postgresql://", 1))
            backend = url.get_backend_name()
        except (SQLAlchemyError, ValueError):
            backend = None
        if backend != "postgresql" and not (
            backend == "sqlite" and url.database not in (None, "", ":memory:")
        ):
            raise ConfigurationError(
                "The ledger's URL (ledger_url= or ALGENTA_LEDGER_URL) must look like sqlite:///ledger.db "
                "or postgresql://user:password@host/database."
            )
        patience = {"timeout" if backend == "sqlite" else "connect_timeout": _WAIT_SECONDS}
        self._engine = sql.create_engine(
            url, connect_args=patience, pool_size=THREADS, pool_pre_ping=True, hide_parameters=True
        )
        self._redact = Redactor([text, url.password or "", *url.normalized_query.get("password", ())])
        self._ready, self._preparing = False, threading.Lock()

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
        for name, value in where.items():
            if name == "claim":
                query = query.join(_claims, _claims.c.entry_id == _entries.c.id).where(
                    _claims.c.claim == value
                )
            else:
                query = query.where(_entries.c[name] == _key(value))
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
            return sql.inspect(connection).has_table(_version.name) and bool(_stored_version(connection))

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
        """Processes that start together race to make the tables. A loser tries again, and finds them."""
        with self._preparing:
            for tries_left in reversed(range(10)):
                try:
                    _make_tables(connection)
                    self._ready = True
                    return
                except DBAPIError:
                    connection.rollback()
                    if not tries_left:
                        raise
                    time.sleep(0.05)


def _make_tables(connection: sql.Connection) -> None:
    if not (sql.inspect(connection).has_table(_version.name) and _stored_version(connection)):
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        for table in _tables.sorted_tables:
            connection.execute(sql.schema.CreateTable(table, if_not_exists=True))
            for index in table.indexes:
                connection.execute(sql.schema.CreateIndex(index, if_not_exists=True))
        connection.execute(_version.insert(), {"version": VERSION})
    connection.commit()


def _stored_version(connection: sql.Connection) -> int | None:
    version: int | None = connection.scalar(sql.select(sql.func.max(_version.c.version)))
    if version not in (None, VERSION):
        raise LedgerError(
            f"The ledger's tables have version {version}, but this release reads {VERSION}. Upgrade it."
        )
    return version


def _key(value: str | None) -> str | None:
    """An index takes neither any length nor any character. The entry itself keeps the whole value."""
    if value is None or (len(value) <= _LONGEST_KEY and value.isprintable()):
        return value
    return f"sha256:{_json.digest(ascii(value))}"
