"""Data sets as DuckDB tables: from records, or the built-in one.

DuckDB is imported on the first query or file, so a stub that needs neither starts without it.
"""

import functools
import json
import random
import threading
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, Literal

from ._errors import Json, invalid

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Kind = Literal["number", "boolean", "text"]

MAX_COLUMNS, MAX_CELLS = 1000, 1_000_000
_TYPES: dict[frozenset[type], tuple[Kind, str]] = {
    frozenset(): ("number", "BIGINT"),
    frozenset({int}): ("number", "BIGINT"),
    frozenset({float}): ("number", "DOUBLE"),
    frozenset({int, float}): ("number", "DOUBLE"),
    frozenset({bool}): ("boolean", "BOOLEAN"),
    frozenset({str}): ("text", "VARCHAR"),
}


class Table:
    """A data set. SQL knows it as `data`, and its columns only by position, as `c0`, `c1` and so on.

    Attributes:
        columns: The names of the columns, in order, and what each holds.
        row_count: How many rows it has.
        spelt: The columns that write one number in two ways, as versions `1.1` and `1.10` do. SQL has their
            text too, as `s0`, `s1` and so on.
    """

    def __init__(
        self,
        columns: dict[str, Kind],
        row_count: int,
        load: Callable[[], "DuckDBPyConnection"],
        spelt: Collection[str] = (),
    ) -> None:
        self.columns, self.row_count, self.spelt = columns, row_count, spelt
        self._connection, self._lock = functools.cache(load), threading.Lock()

    def select(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        """The rows that a statement gives."""
        with self._lock:
            return self._connection().execute(sql, parameters).fetchall()


def from_records(records: Sequence[Json]) -> Table:
    """A table of flat records. A key that a record lacks is null there."""
    names = list(dict.fromkeys(name for record in records for name in record))
    if not names:
        raise invalid("records must hold at least one record with a value.")
    if len(names) > MAX_COLUMNS or len(names) * len(records) > MAX_CELLS:
        raise invalid(f"records may have at most {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells.")
    columns: dict[str, Kind] = {}
    lists, selects = [], []
    for index, name in enumerate(names):
        values = [record.get(name) for record in records]
        if (types := frozenset(type(value) for value in values if value is not None)) not in _TYPES:
            raise invalid(f"Column {name!r} must hold only numbers, only text or only booleans.")
        columns[name], sql_type = _TYPES[types]
        lists.append(json.dumps(values))
        selects.append(f"""unnest(from_json_strict(?, '["{sql_type}"]')) AS c{index}""")

    def load() -> "DuckDBPyConnection":
        return _shared().cursor().execute(f"CREATE TEMP TABLE data AS SELECT {', '.join(selects)}", lists)

    return Table(columns, len(records), load)


@functools.cache
def sales() -> Table:
    """The built-in data set, which every stub of a process shares."""
    rng = random.Random(0)
    return from_records(
        [
            {
                "order_id": f"o-{index:04}",
                "region": rng.choice(("North", "South", "East", "West")),
                "product": rng.choice(("Espresso", "Filter", "Café crème")),
                "month": f"2026-{rng.randint(1, 12):02}",
                "units": (units := rng.randint(1, 40)),
                "revenue": round(units * rng.uniform(8, 14), 2),
            }
            for index in range(1000)
        ]
    )


@functools.cache
def _shared() -> "DuckDBPyConnection":
    """One database for all records, because opening one takes 20 ms. Each cursor has its own table."""
    return seal(connect())


def connect() -> "DuckDBPyConnection":
    """A new database in memory, which downloads nothing."""
    import duckdb  # noqa: PLC0415

    # One thread adds in one order, so a sum is the same each time.
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(config={"threads": 1, "temp_directory": "", **offline})
    # No answer depends on the machine's time zone, and nothing is printed.
    return connection.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")


def seal(connection: "DuckDBPyConnection") -> "DuckDBPyConnection":
    """From here on, no statement can reach a file or the network."""
    return connection.execute("SET enable_external_access = false; SET lock_configuration = true")
