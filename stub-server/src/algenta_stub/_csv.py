"""CSV text as a table. DuckDB finds the delimiter and splits the cells; here we find the header."""

import glob
import re
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from ._columns import TEXT_OF, build_table, read_columns
from ._tables import MAX_COLUMNS, Table, connect, seal
from ._totals import drop_totals_row

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# Left to guess, DuckDB takes an apostrophe for a quote and a # for a comment, and so swallows rows.
_DIALECT = """header = false, quote = '"', escape = '"', comment = ''"""
_FORM = "Every line must have as many cells as the header, and every quote must be closed."


def from_csv(text: str) -> Table:
    """The table in CSV text, without titles above it or a row of totals below. Raises `ValueError`."""
    import duckdb  # noqa: PLC0415

    connection = connect()
    try:
        delimiter, width = _split(connection, text)
        cells = _take_header(connection, width)
        delimiter_seen = delimiter if width > 1 else None
        columns = read_columns(connection, cells, delimiter_seen)
        if drop_totals_row(connection, cells, columns):
            columns = read_columns(connection, cells, delimiter_seen)  # Its label made a column text.
        return build_table(connection, columns)
    except duckdb.Error as error:
        reason = re.split(r"\nThe search space|\n+Possible|\n\n", str(error))[0]
        raise ValueError(f"{_FORM}\n{re.sub(r'Error when sniffing file .*', '', reason)}") from None


def _split(connection: "DuckDBPyConnection", text: str) -> tuple[str, int]:
    """Fill the table `lines` with text, and give the delimiter and the number of columns.

    An empty cell is `''`, and one that a short line lacks is null.
    """
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    if "\0" in text:  # As in UTF-16 without a byte order mark, which can pass for UTF-8.
        raise ValueError("It is not plain text in UTF-8. Save it as CSV UTF-8.")
    if not text.strip():
        raise ValueError("It needs a header and at least one row.")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "data.csv")).write_bytes(re.sub(r"(?m)^ +$", "", text).encode())
        file = glob.escape(str(path))
        sniff = f"""SELECT Delimiter, len(Columns)
            FROM sniff_csv(?, {_DIALECT}, all_varchar = true, sample_size = -1, ignore_errors = ?)"""
        [(delimiter, width)] = connection.execute(sniff, [file, False]).fetchall()
        if width == 1:  # Uneven lines end up as one column too. Split them, to be able to name the odd one.
            [(delimiter, width)] = connection.execute(sniff, [file, True]).fetchall()
        if width > MAX_COLUMNS:
            raise ValueError(f"It may have at most {MAX_COLUMNS:,} columns.")
        connection.execute(
            f"""CREATE TABLE lines AS SELECT {TEXT_OF.format("COLUMNS(*)")}
            FROM read_csv(?, {_DIALECT}, delim = ?, columns = ?, auto_detect = false, null_padding = true,
                nullstr = chr(1), hive_partitioning = false, parallel = false)""",
            [file, delimiter, {f"t{index}": "VARCHAR" for index in range(width)}],
        )
    seal(connection)
    return delimiter, width


def _take_header(connection: "DuckDBPyConnection", width: int) -> dict[str, str]:
    """Move the rows below the header into the table `file`. Gives each column's SQL name, by its own."""
    cells = [f"t{index}" for index in range(width)]
    filled = f"list_count(list_filter([{', '.join(cells)}], lambda cell: cell != ''))"
    connection.execute(f"DELETE FROM lines WHERE concat({', '.join(cells)}) = ''")
    # A title fills at most half as many cells as the usual row. pandas leaves its index without a name.
    is_title = f"{filled} * 2 <= (SELECT median({filled}) FROM (FROM lines LIMIT 2000))"
    if width == 2:
        is_title += " AND NOT (t0 = '' AND t1 != '')"
    found = connection.execute(
        f"""SELECT rowid, rowid > (SELECT min(rowid) FROM lines), * FROM lines
        WHERE ({is_title}) IS NOT TRUE ORDER BY rowid LIMIT 1"""
    ).fetchall()
    if not found:
        raise ValueError("It needs a header and at least one row.")
    [(position, has_title, *header)] = found
    if has_title and any(re.fullmatch(r"-?[\d.,]+", name or "") for name in header):
        raise ValueError(
            f"The line {_show(header)} has more cells than those above it, and is no header. "
            "Name each column in the first line, and quote cells that hold the delimiter."
        )
    connection.execute("DELETE FROM lines WHERE rowid <= ?", [position])
    length = width - header.count(None)
    uneven = connection.execute(f"FROM lines WHERE list_count([{', '.join(cells)}]) != ? LIMIT 1", [length])
    if rows := uneven.fetchall():
        raise ValueError(f"{_FORM} The header is {_show(header)}, but a line is {_show(list(rows[0]))}.")
    connection.execute("CREATE TABLE file AS SELECT nullif(COLUMNS(*), '') FROM lines; DROP TABLE lines")
    return _name_columns(connection, header, cells)


def _name_columns(
    connection: "DuckDBPyConnection", header: list[str | None], cells: list[str]
) -> dict[str, str]:
    """The columns by name. One with neither a name nor a value is left out."""
    [counts] = connection.execute("SELECT count(COLUMNS(*)) FROM file").fetchall()
    named: dict[str, str] = {}
    for position, (name, cell, count) in enumerate(zip(header, cells, counts, strict=True), 1):
        if not name and count and position > 1:
            raise ValueError(
                f"Column {position} has no name in {_show(header)}. Name it, or remove any title above."
            )
        if name in named:
            raise ValueError(f"Two columns are named {name!r}. Rename one.")
        lacks_semicolon = f"FROM file WHERE (';' IN {cell}) IS NOT TRUE LIMIT 1"
        if name and ";" in name and count and not connection.execute(lacks_semicolon).fetchall():
            raise ValueError(
                f"Its lines split at semicolons as well as at another delimiter, as in {_show(header)}. "
                "Take the other one out of the column names."
            )
        if name or count:
            named[name or "column0"] = cell
    return named


def _show(row: list[str | None]) -> str:
    return str([cell for cell in row if cell is not None])[:200]
