"""Comparing a column of ISO dates in time, and not as text.

A filter's value is a period: a year, a month, a day or an instant. So `lte 2026-01-31` includes that whole
day. A value with no time zone is compared with the times as they are written. One with a zone is compared
with instants, and a time that has no zone then counts as UTC.
"""

import calendar
import re
from datetime import datetime, time
from typing import Any

from ._errors import invalid
from ._tables import Table

_ZONE = r"Z|[-+]\d\d(:?\d\d)?"
_ISO = rf"\d{{4}}-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?({_ZONE})?)?)?"
_TESTS = {"gt": "{} > {last}", "gte": "{} >= {first}", "lt": "{} < {first}", "lte": "{} <= {last}"}


def is_day(value: str) -> bool:
    """Whether a text begins as an ISO day does."""
    return bool(re.match(r"\d{4}-\d\d-\d\d($|[T ])", value))


def find_non_date(table: Table, column: str) -> str | None:
    """The first text in a column that is no ISO month, day or time."""
    is_date = f"regexp_full_match({column}, ?) AND TRY_CAST({_complete(column)} AS TIMESTAMPTZ) NOTNULL"
    found = table.select(
        f"SELECT {column} FROM data WHERE NOT ({is_date}) AND {column} NOTNULL LIMIT 1", [_ISO]
    )
    return found[0][0] if found else None


def compare_dates(table: Table, column: str, op: str, values: list[str]) -> tuple[str, list[Any]]:
    """A condition on a column of dates as SQL, and the values to bind."""
    has_months = table.select(f"FROM data WHERE length({column}) = 7 LIMIT 1")
    tests, bound = [], []
    for value in values:
        first, last = _read_period(value)
        if first.tzinfo:
            cell, cast = f"{_complete(column)}::TIMESTAMPTZ", "?::TIMESTAMPTZ"
        else:
            as_written = rf"regexp_replace({_complete(column)}, '(:\d\d(\.\d+)?)({_ZONE})$', '\1')"
            cell, cast = f"{as_written}::TIMESTAMP", "?::TIMESTAMP"
        if op not in ("gt", "lte"):
            bound.append(first.isoformat())
        if op not in ("gte", "lt"):
            bound.append(last.isoformat())
        cuts_start = op not in ("gt", "lte") and (first.day, first.time()) != (1, time.min)
        cuts_end = op not in ("gte", "lt") and last.day != calendar.monthrange(last.year, last.month)[1]
        if has_months and (cuts_start or cuts_end):
            raise invalid(f"The column holds whole months, which {value!r} would cut. Give one: {value[:7]}.")
        tests.append(_TESTS.get(op, "{} BETWEEN {first} AND {last}").format(cell, first=cast, last=cast))
    return f"({' OR '.join(tests)})", bound


def _complete(column: str) -> str:
    """SQL that adds what DuckDB's parser wants: a month's first day, and a time's seconds."""
    with_day = rf"regexp_replace({column}, '^(\d{{4}}-\d\d)$', '\1-01')"
    return rf"regexp_replace({with_day}, '([T ]\d\d:\d\d)($|[-+Z])', '\1:00\2')"


def _read_period(value: str) -> tuple[datetime, datetime]:
    """The first and the last instant of a period."""
    try:
        if not re.fullmatch(rf"[0-9]{{4}}|{_ISO}", value):
            raise ValueError(value)
        if len(value) > len("2026-01-31"):
            return datetime.fromisoformat(value), datetime.fromisoformat(value)
        first = datetime.fromisoformat(value + "2026-01-01"[len(value) :])
    except ValueError:
        raise invalid(f"{value!r} is not a date such as 2026-01-31 or 2026-01-31T09:00:00Z.") from None
    month = 12 if len(value) == len("2026") else first.month
    day = first.day if is_day(value) else calendar.monthrange(first.year, month)[1]
    return first, datetime.combine(first.replace(month=month, day=day), time.max)
