"""A spreadsheet's row of totals, which every sum would count twice."""

import math
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from ._columns import Column

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_TOTAL = r"(?i)(grand |sub-? ?)?totals?:?|sum:?"
_LAST = "rowid = (SELECT max(rowid) FROM file)"


def drop_totals_row(
    connection: "DuckDBPyConnection", cells: Mapping[str, str], columns: Mapping[str, Column]
) -> bool:
    """Delete the last row of `file` if it surely holds totals, and say so. Raise `ValueError` if it may.

    It is known by its numbers, as its label can be in any language. Data can add up by chance, as 1, 2, 3
    does, so the row goes only if something else marks it: its label, or its empty cells.
    """
    texts = [cell for name, cell in cells.items() if columns[name].kind != "number"]
    numbers = {name: column.value for name, column in columns.items() if column.kind == "number"}
    _refuse_subtotals(connection, list(cells.values()), texts)
    rows = connection.execute(f"SELECT {', '.join(cells.values())} FROM file WHERE {_LAST}").fetchall()
    if not rows:
        return False
    last = dict(zip(cells.values(), rows[0], strict=True))
    labels = [last[cell] for cell in texts if last[cell]]
    addends = {
        name: _count_addends(connection, value) for name, value in numbers.items() if last[cells[name]]
    }
    sums = [name for name, count in addends.items() if count]
    is_named = bool(labels and re.fullmatch(_TOTAL, labels[0]))
    most_addends = max(addends.values(), default=0)
    is_suspect = most_addends > 2 or (
        most_addends == 2 and (len(sums) == len(addends) or None in last.values())
    )

    is_marked = (texts and not labels) or (len(sums) > 1 and None in last.values())
    if (is_named and sums) or (is_suspect and is_marked):
        connection.execute(f"DELETE FROM file WHERE {_LAST}")
        return True
    if is_named or (is_suspect and not _repeats_labels(connection, texts)):
        shown = [text or "" for text in last.values()]
        raise ValueError(
            f"Its last row, {str(shown)[:200]}, looks like totals, which every sum would count twice. "
            "Remove that row or, if it is data, move it up."
        )
    return False


def _count_addends(connection: "DuckDBPyConnection", value: str) -> int:
    """How many numbers, apart from zeros, add up to a column's last one. 0 if they do not."""
    [(last, total, count)] = connection.execute(
        f"""SELECT max(n) FILTER (NOT above), sum(n) FILTER (above), count(nullif(n, 0)) FILTER (above)
        FROM (SELECT {value} AS n, NOT {_LAST} AS above FROM file)"""
    ).fetchall()
    # A spreadsheet adds the exact numbers, but saves the rounded ones.
    return int(count) if last and total and math.isclose(last, total, rel_tol=1e-4) else 0


def _repeats_labels(connection: "DuckDBPyConnection", texts: list[str]) -> bool:
    """Whether each text of the last row is in a row above it too, as no label of a total is."""
    repeats = "SELECT count(*) > 1 FROM file WHERE {0} = (SELECT {0} FROM file WHERE " + _LAST + ")"
    return bool(texts) and all(connection.execute(repeats.format(cell)).fetchall()[0][0] for cell in texts)


def _refuse_subtotals(connection: "DuckDBPyConnection", cells: list[str], texts: list[str]) -> None:
    """Refuse totals between the data. A full row that is called Total may be the company."""
    if not texts:
        return
    label, has_gap = f"coalesce({', '.join(texts)})", " OR ".join(f"{cell} IS NULL" for cell in cells)
    found = connection.execute(
        f"""SELECT {label} FROM file WHERE NOT {_LAST} AND regexp_full_match({label}, ?)
        AND ({has_gap} OR {label} ILIKE 'sub%') LIMIT 1""",
        [_TOTAL],
    ).fetchall()
    if found:
        raise ValueError(
            f"It has a row {found[0][0]!r}, which every sum would count twice. Remove such rows."
        )
