"""What a column of text holds: numbers, booleans, dates or just text.

DuckDB's own guess reads `1.250` as 1.25 in any file, `12E3` as 12000 and `01/02/2026` as some day. So cells
are read as text, and a column is converted only if all its cells fit one notation.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ._tables import Kind, Table

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

TEXT_OF = r"""CASE WHEN regexp_full_match({0}::VARCHAR, '[!-~]([ -~]*[!-~])?') THEN {0}::VARCHAR
    ELSE trim(nfc_normalize(replace(replace({0}::VARCHAR, chr(160), ' '), chr(8239), ' ')), E' \t\n') END"""
"""SQL for a value as text, without the differences that nobody can see. Plain ASCII skips the slow part."""

_MISSING = "(?i)nan|n/?a|null|-"
_DAY_FORMATS = ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y")


@dataclass(frozen=True)
class Column:
    """A column of the table `file`.

    Attributes:
        kind: What it holds.
        value: SQL for its values.
        spelling: SQL for its text, if that tells apart what its values do not, as with `1.1` and `1.10`.
    """

    kind: Kind
    value: str
    spelling: str | None = None


def build_table(connection: "DuckDBPyConnection", columns: Mapping[str, Column]) -> Table:
    """Turn the table `file` into a data set, without its empty rows."""
    cells = [f"{column.value} AS c{index}" for index, column in enumerate(columns.values())]
    cells += [f"{c.spelling} AS s{index}" for index, c in enumerate(columns.values()) if c.spelling]
    filled = " OR ".join(f"c{index} IS NOT NULL" for index in range(len(columns)))
    connection.execute(f"CREATE TABLE data AS FROM (SELECT {', '.join(cells)} FROM file) WHERE {filled}")
    [(row_count,)] = connection.execute("DROP TABLE file; SELECT count(*) FROM data").fetchall()
    if not row_count:
        raise ValueError("It needs a header and at least one row.")
    kinds = {name: column.kind for name, column in columns.items()}
    return Table(kinds, row_count, lambda: connection, {name for name, c in columns.items() if c.spelling})


def read_columns(
    connection: "DuckDBPyConnection", cells: Mapping[str, str], delimiter: str | None
) -> dict[str, Column]:
    """Find what each column of `file` holds. `cells` has the SQL for its text, by its name."""
    amounts = {name: _strip_amounts(connection, cell) for name, cell in cells.items()}
    marks = {name: _find_decimal_marks(connection, text) for name, text in amounts.items()}
    proven = {found[0] for found in marks.values() if len(found) == 1}
    columns = {}
    for name, cell in cells.items():
        if len(marks[name]) == 2:
            marks[name] = [_choose_mark(connection, name, amounts[name], proven, delimiter)]
        if marks[name]:
            columns[name] = _read_numbers(connection, cell, amounts[name], marks[name][0])
        elif _find_first(connection, cell, "true") is None:
            columns[name] = Column("number", "NULL::BIGINT")
        elif _holds_for_all(connection, cell, f"lower({cell}) IN ('true', 'false')"):
            columns[name] = Column("boolean", f"{cell}::BOOLEAN")
        else:
            columns[name] = _read_days(connection, cell) or Column("text", cell)
    return columns


def _find_first(connection: "DuckDBPyConnection", cell: str, condition: str) -> str | None:
    found = connection.execute(f"SELECT {cell} FROM file WHERE {cell} NOTNULL AND ({condition}) LIMIT 1")
    return next((text for (text,) in found.fetchall()), None)


def _holds_for_all(connection: "DuckDBPyConnection", cell: str, condition: str) -> bool:
    return _find_first(connection, cell, f"({condition}) IS NOT TRUE") is None


def _strip_amounts(connection: "DuckDBPyConnection", cell: str) -> str:
    """SQL for the cells with a plain minus and no currency sign, and null for a word that means no number.

    Only the column's first currency goes, so that a column of several stays text and is never added up.
    """
    # Each look for a sign reads the whole column. Most columns are bare numbers, or soon show a word.
    odd = _find_first(connection, cell, f"NOT regexp_full_match({cell}, '-?[0-9.]+')")
    if odd is None or (re.search("[a-df-z]", odd, re.IGNORECASE) and not re.fullmatch(_MISSING, odd)):
        return cell
    text = cell
    if found := _find_first(connection, f"nullif(regexp_extract({cell}, '[$€£¥]'), '')", "true"):
        text = f"regexp_replace({text}, ' ?[{found}] ?', '')"
    if _find_first(connection, cell, rf"regexp_matches({cell}, '\x{{2212}}|\d.*[-)]$')"):
        text = rf"regexp_replace(replace({text}, chr(8722), '-'), '^\((.+)\)$|^(.+)-$', '-\1\2')"
    # Not `IN`: DuckDB makes a join of each, which takes seconds for a wide file.
    return f"(CASE WHEN NOT regexp_full_match({cell}, '{_MISSING}') THEN {text} END)"


def _find_decimal_marks(connection: "DuckDBPyConnection", text: str) -> list[str]:
    """The decimal marks with which every cell is a number.

    What looks like an id is none: `007`, `12E3`, or more digits than an integer holds.
    """
    if _find_first(connection, text, "true") is None:
        return []  # Empty, or only words such as NA, which may be a country.
    marks = []
    for mark, thousands in (".,", ",."):
        whole = rf"0|[1-9]\d{{0,18}}|[1-9]\d{{0,2}}([{thousands} ''’]\d{{3}}){{1,5}}"  # noqa: RUF001
        scientific = rf"\d[{mark}]\d+[eE][-+]?\d{{1,3}}|\d[eE][-+]\d{{1,3}}"
        number = rf"[-+]?(({whole})([{mark}]\d*)?|[{mark}]\d+|{scientific})"
        if _find_first(connection, text, f"NOT regexp_full_match({text}, '{number}')") is None:
            marks.append(mark)
    return marks


def _choose_mark(
    connection: "DuckDBPyConnection", name: str, cell: str, proven: set[str], delimiter: str | None
) -> str:
    """The decimal mark of a column that fits both, as `1.250` does, from the rest of the file.

    Commas between cells suggest a decimal point. Semicolons suggest a decimal comma, but are also used with
    points, so other columns must confirm it.
    """
    doubtful = _find_first(connection, cell, f"regexp_matches({cell}, '[.,]')")
    if doubtful is None:
        return "."
    if delimiter == ",":
        proven = proven | {"."}
    if len(proven) == 1 and (delimiter, *proven) != (";", "."):
        return next(iter(proven))
    whole = doubtful.replace(".", "").replace(",", "")
    raise ValueError(
        f"{doubtful!r} in column {name!r} can mean {whole} or a number with three decimals. "
        f"Write the column without thousands separators, or with four decimals: {whole} or {doubtful}0."
    )


def _read_numbers(connection: "DuckDBPyConnection", cell: str, text: str, mark: str) -> Column:
    digits, separator = text, f"[^-+0-9eE{mark}]"
    if _find_first(connection, text, f"regexp_matches({text}, '{separator}|,')"):
        digits = f"replace(regexp_replace({text}, '{separator}', '', 'g'), ',', '.')"
    if _find_first(connection, cell, f"regexp_matches({digits}, '[.eE]')"):
        value = f"{digits}::DOUBLE"
    elif _find_first(connection, cell, f"{digits} NOTNULL AND TRY_CAST({digits} AS BIGINT) IS NULL"):
        return Column("text", cell)
    else:
        value = f"{digits}::BIGINT"
    merged = (
        f"SELECT 1 FROM file WHERE {value} NOTNULL GROUP BY {value} HAVING min({digits}) != max({digits})"
    )
    return Column("number", value, cell if connection.execute(f"{merged} LIMIT 1").fetchall() else None)


def _read_days(connection: "DuckDBPyConnection", cell: str) -> Column | None:
    """Days in ISO form, if just one format fits them all. `01/02/2026` alone fits two, and stays text."""
    has_year = rf"regexp_matches({cell}, '\b[12]\d{{3}}\b')"  # strptime would take 26 for the year 26.
    fitting = [
        day
        for day in (f"try_strptime({cell}, '{form}')" for form in _DAY_FORMATS)
        if _holds_for_all(connection, cell, f"{has_year} AND {day} NOTNULL")
    ]
    return Column("text", f"{fitting[0]}::DATE::VARCHAR") if len(fitting) == 1 else None
