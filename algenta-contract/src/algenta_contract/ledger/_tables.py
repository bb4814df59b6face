"""The ledger's tables, and the statements that one transaction can run on them.

A call or an order is stored whole, as JSON in `body`. The other columns are there to be searched.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from pydantic import BaseModel

from ..types import _json
from ..types._entry import LedgerEntry
from ..types._order import Order
from ._index import index_rows, total_rows
from ._states import check_change

FORMAT = 2
VERSION, CALLS, ORDERS, INDEX, KEYS, PAUSES = (
    f"algenta_ledger_{name}" for name in ("version", "calls", "orders", "order_index", "keys", "pauses")
)

CALLS_MATTER_FOR = timedelta(days=1)
"""For so long a call that is no order is not pruned, and is looked up if it is unknown."""

# The most selective first.
_NEARLY_UNIQUE = ("id", "call_key", "decision_id", "run_id")
_SEARCHED = (*_NEARLY_UNIQUE[1:], "request_id", "agent_run", "user_id", "status", "tenant", "organization")
_TEXTS = ("id", *_SEARCHED, "owner", "tool")
_COLUMNS = (*_TEXTS, "time", "due", "keep_until", "body")
_REAL = "DOUBLE PRECISION"
_LONGEST_KEY, _HASHED = 128, "sha256:"
# The state that an order reads as once it is due, and the state that it is stored in until then.
_READS_AS = {"unknown": "sending", "expired": "pending"}


def create_tables() -> Iterator[str]:
    """The statements that make format 2."""
    for table in (CALLS, ORDERS):
        texts = ", ".join(f"{name} TEXT" for name in _TEXTS)
        yield (
            f"CREATE TABLE {table} ({texts}, time {_REAL} NOT NULL, due {_REAL}, keep_until {_REAL}, "
            "body TEXT NOT NULL, PRIMARY KEY (id))"
        )
        yield f"CREATE INDEX {table}_by_time ON {table} (time, id)"
        for name in _SEARCHED:
            yield f"CREATE INDEX {table}_by_{name} ON {table} ({name}, time, id) WHERE {name} IS NOT NULL"
    yield (
        f"CREATE TABLE {INDEX} (organization TEXT, key TEXT, time {_REAL}, order_id TEXT, "
        f"expires {_REAL}, amount {_REAL}, PRIMARY KEY (organization, key, time, order_id))"
    )
    yield f"CREATE INDEX {INDEX}_by_order ON {INDEX} (order_id)"
    yield f"CREATE TABLE {KEYS} (digest TEXT PRIMARY KEY, organization TEXT NOT NULL)"
    yield f"CREATE TABLE {PAUSES} (tenant TEXT PRIMARY KEY)"
    yield f"CREATE TABLE IF NOT EXISTS {VERSION} (version INTEGER PRIMARY KEY)"
    yield f"DELETE FROM {VERSION}"
    yield f"INSERT INTO {VERSION} VALUES ({FORMAT})"


@dataclass(frozen=True)
class Search:
    """Which rows to read.

    Attributes:
        equal: The values that columns must have. `None` is any value.
        toolset_digest: Only what this toolset wrote, or what was written for the organisation of its key.
        after: Only rows after this time and id, oldest first. Otherwise a `limit` keeps the newest.
    """

    equal: dict[str, Any] = field(default_factory=dict)
    toolset_digest: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    limit: int | None = None
    after: tuple[float, str] | None = None


@dataclass(frozen=True)
class Transaction:
    """One transaction. `now` is read after its lock is taken, so it never lies before an earlier writer's.

    Attributes:
        take_time: Keeps the store from hanging up on it, for work that grows with the ledger.
    """

    connection: Any
    placeholder: str
    now: datetime
    take_time: Callable[[], None]

    def execute(self, statement: str, *values: Any) -> Any:
        """Run a statement that has a `?` for each value, and give its cursor."""
        return self.connection.execute(statement.replace("?", self.placeholder), values)

    def value(self, statement: str, *values: Any) -> Any:
        """The first value that a query gives, or `None`."""
        rows = self.execute(statement, *values).fetchall()
        return rows[0][0] if rows else None

    def calls(self, search: Search) -> list[LedgerEntry]:
        """The calls that match, oldest first."""
        return [
            LedgerEntry.model_validate(json.loads(body) | {"organization": organization})
            for organization, body in self._select(CALLS, search)
        ]

    def orders(self, search: Search) -> list[Order]:
        """The orders that match, oldest first, as they now read."""
        return [self.load_order(*row) for row in self._select(ORDERS, search)]

    def order(self, order_id: str) -> Order | None:
        """One order, as it now reads."""
        return next(iter(self.orders(Search({"id": order_id}))), None)

    def load_order(self, organization: str, body: str) -> Order:
        """An order from its row, as it now reads."""
        return _parse_order(organization, body).as_of(self.now)

    def save_call(self, entry: LedgerEntry) -> None:
        """Store a call, or what has become of it."""
        keep_until = entry.sent_at + CALLS_MATTER_FOR.total_seconds()
        columns = {"status": entry.outcome, "time": entry.sent_at, "keep_until": keep_until}
        self._upsert(CALLS, entry, columns)

    def save_order(self, order: Order, *, migrated: bool = False) -> None:
        """Store an order, if the table of states allows what has changed."""
        stored = None
        if not migrated:
            rows = self._select(ORDERS, Search({"id": order.id}))
            stored = _parse_order(*rows[0]) if rows else None
            check_change(stored and stored.as_of(self.now), order)
        due = order.expires_at if order.status == "pending" else order.lease_expires_at
        is_open = order.status == "pending" or order.may_have_acted
        counts_for = None if is_open else order.counts_for
        columns = {
            "status": order.status,
            "request_id": order.request_id or order.conversation_id,
            "run_id": order.evidence.run_id,
            "time": order.created_at.timestamp(),
            "due": due and due.timestamp(),
            "keep_until": counts_for and order.events[-1].time.timestamp() + counts_for,
        }
        self._upsert(ORDERS, order, columns)
        if stored:
            self.execute(f"DELETE FROM {INDEX} WHERE order_id = ?", order.id)
        keys = index_rows(order) + total_rows(stored, order)
        places = ", ".join(["(?, ?, ?, ?, ?, ?)"] * len(keys))
        self.execute(
            f"INSERT INTO {INDEX} VALUES {places} ON CONFLICT (organization, key, time, order_id) "
            f"DO UPDATE SET amount = {INDEX}.amount + excluded.amount",
            *(value for row in keys for value in row),
        )

    def adopt(self, digest: str, told: str | None) -> str:
        """Record whose a key is, and give that. What was written under its digest becomes theirs.

        Args:
            told: What the engine says. If it will not tell, its last word stands, or else the digest.
        """
        known = self.organization_of(digest)
        if (organization := told or known or digest) == known:
            return organization
        self.execute(
            f"INSERT INTO {KEYS} VALUES (?, ?) ON CONFLICT (digest) DO UPDATE SET organization = ?",
            *(digest, organization, organization),
        )
        self.take_time()
        for table in (CALLS, ORDERS, INDEX) if organization != digest else ():
            self.execute(f"UPDATE {table} SET organization = ? WHERE organization = ?", organization, digest)
        return organization

    def organization_of(self, digest: str) -> str | None:
        """The organisation of a key that has written to this ledger."""
        found: str | None = self.value(f"SELECT organization FROM {KEYS} WHERE digest = ?", digest)
        return found

    def prune(self, search: Search) -> int:
        """Delete what matches, unless it is open or a rule still counts it. Gives the number of orders."""
        where, values = self._where(ORDERS, search)
        # A pending order that has expired is no longer open, although nobody has written that down.
        where += " AND (keep_until < ? OR status = 'pending' AND due < ?)"
        values += [self.now.timestamp()] * 2
        self.execute(
            f"DELETE FROM {INDEX} WHERE order_id IN (SELECT id FROM {ORDERS} WHERE {where})", *values
        )
        self.execute(f"DELETE FROM {CALLS} WHERE {where}", *values)
        return int(self.execute(f"DELETE FROM {ORDERS} WHERE {where}", *values).rowcount)

    def _upsert(self, table: str, record: BaseModel, columns: dict[str, Any]) -> None:
        row = {name: getattr(record, name.replace("user_id", "user"), None) for name in _TEXTS} | columns
        row |= {name: searchable(row[name]) for name in _TEXTS}
        # The standard library, unlike Pydantic, keeps text with half of a surrogate pair.
        row["body"] = json.dumps(record.model_dump(exclude_defaults=True), default=datetime.isoformat)
        changing = ("status", "decision_id", "run_id", "due", "keep_until", "body")
        self.execute(
            f"INSERT INTO {table} ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))}) "
            f"ON CONFLICT (id) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in changing)}",
            *map(row.get, _COLUMNS),
        )

    def _select(self, table: str, search: Search) -> Sequence[tuple[str, str]]:
        where, values = self._where(table, search)
        order = "time, id" if search.after else "time DESC, id DESC"
        limit = f"LIMIT {int(search.limit)}" if search.limit else ""
        query = f"SELECT organization, body FROM {table} WHERE {where} ORDER BY {order} {limit}"
        rows: list[tuple[str, str]] = self.execute(query, *values).fetchall()
        return rows if search.after else rows[::-1]

    def _where(self, table: str, search: Search) -> tuple[str, list[Any]]:
        """Without statistics a database may take any index. None serves `x || ''`, so it takes the best."""
        equal = {name: searchable(str(v)) for name in _TEXTS if (v := search.equal.get(name)) is not None}
        now, terms = self.now.timestamp(), list[tuple[Any, ...]]()
        for name, value in equal.items():
            column = name if name == _most_selective(equal) else f"{name} || ''"
            if name != "status" or table == CALLS:
                terms.append((f"{column} = ?", value))
            elif value in _READS_AS:
                terms.append((f"({column} = ? OR {column} = ? AND due <= ?)", value, _READS_AS[value], now))
            else:
                terms.append((f"{column} = ? AND (due IS NULL OR due > ?)", value, now))
        if search.toolset_digest:
            own = f"(SELECT organization FROM {KEYS} WHERE digest = ?)"
            terms.append(
                (f"(owner = ? OR organization || '' = {own})", search.toolset_digest, search.toolset_digest)
            )
        for sign, moment in ((">=", search.since), ("<", search.until)):
            if moment:
                terms.append((f"time {sign} ?", moment.timestamp()))
        if search.after:
            terms.append(("(time, id) > (?, ?)", *search.after))
        return " AND ".join(term[0] for term in terms) or "1 = 1", [v for term in terms for v in term[1:]]


def _most_selective(equal: dict[str, str | None]) -> str:
    """The column to search by. Few rows are open, however large the ledger, and nearly all ended well."""
    status = equal.get("status")
    if status in ("pending", "sending", "unknown") and equal.keys().isdisjoint(_NEARLY_UNIQUE):
        return "status"
    best = next(iter(equal))
    return "tenant" if best == "status" and status in ("delivered", "ok") and "tenant" in equal else best


def _parse_order(organization: str, body: str) -> Order:
    """The column outranks the body, which may be older than `adopt`."""
    return Order.model_validate(json.loads(body) | {"organization": organization})


def searchable(value: str | None) -> str | None:
    """An index takes neither any length nor any character. The body keeps the whole value."""
    if value is None or (len(value) <= _LONGEST_KEY and value.isprintable() and _HASHED not in value):
        return value
    return _HASHED + _json.digest(ascii(value))
