"""A user's CSV or Parquet file as a table."""

import glob
import re
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from ._tables import Kind, Table, connect, seal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# Left to guess, DuckDB drops rows that look like a preamble or a comment, and picks a day for 01/02/2026.
_READ_CSV = """read_csv($file, header = true, skip = 0, comment = '', sample_size = -1,
    hive_partitioning = false, auto_type_candidates = ['BOOLEAN', 'BIGINT', 'DOUBLE', 'VARCHAR'])"""
_READ_PARQUET = "read_parquet($file, hive_partitioning = false)"
_CSV_FORM = (
    "A CSV file must be UTF-8, name its columns in the first line, and have as many cells and the same line "
    "ending in every line."
)


def from_file(file: str | PathLike[str]) -> Table:
    """Read a Parquet file or, whatever else its name ends in, a CSV file. The file is not needed again."""
    import duckdb  # noqa: PLC0415

    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise ValueError(f"There is no file {str(file)!r}. A data set is a local CSV or Parquet file.")
    is_csv, connection = path.suffix.lower() not in (".parquet", ".pq"), connect()
    try:
        read = f"CREATE TABLE file AS FROM {_READ_CSV if is_csv else _READ_PARQUET}"
        table = _tidy(seal(connection.execute(read, {"file": glob.escape(str(path))})))
        if is_csv:
            _check_layout(table)
    except duckdb.Error as error:
        reason = re.split(r"\nThe search space|\n+Possible|\n\n", str(error))[0]
        raise ValueError(
            f"{file} cannot be read. {_CSV_FORM if is_csv else 'Is it Parquet?'}\n{reason}"
        ) from None
    except ValueError as error:
        raise ValueError(f"{file} cannot be read. {error}") from None
    return table


def _tidy(connection: "DuckDBPyConnection") -> Table:
    """The file without empty rows, and without differences in text that nobody can see."""
    columns: dict[str, Kind] = {}
    cells = []
    for position, (name, sql_type, *_) in enumerate(connection.execute("DESCRIBE file").fetchall(), 1):
        columns[name], cell = _plain(f"#{position}", sql_type)
        cells.append(f"{cell} AS c{position - 1}")
    filled = " OR ".join(f"c{index} IS NOT NULL" for index in range(len(cells)))
    connection.execute(f"CREATE TABLE data AS FROM (SELECT {', '.join(cells)} FROM file) WHERE {filled}")
    [(row_count,)] = connection.execute("DROP TABLE file; SELECT count(*) FROM data").fetchall()
    if not row_count:
        raise ValueError("It needs a header and at least one row.")
    return Table(columns, row_count, lambda: connection)


def _plain(column: str, sql_type: str) -> tuple[Kind, str]:
    """The kind of a column, and SQL that gives its values in a type that JSON can carry."""
    if sql_type.endswith(("INT", "INTEGER")):
        return "number", column
    if re.fullmatch(r"FLOAT|DOUBLE|DECIMAL\(.*\)", sql_type):
        return "number", f"nullif({column}::DOUBLE, 'NaN')"
    if sql_type == "BOOLEAN":
        return "boolean", column
    return "text", f"nullif(trim(nfc_normalize(replace({column}::VARCHAR, chr(160), ' '))), '')"


def _check_layout(table: Table) -> None:
    """Refuse a spreadsheet whose titles or totals would be taken for data."""
    names = list(table.columns)
    if len(names) == 1 and table.select("FROM data WHERE regexp_matches(c0::VARCHAR, '[,;|\t]') LIMIT 1"):
        raise ValueError(f"Its lines do not split into columns. {_CSV_FORM}")
    [counts] = table.select("SELECT count(COLUMNS(*)) FROM data")
    # pandas saves its index as a first column with no name.
    for position, (name, count) in enumerate(zip(names[1:], counts[1:], strict=True), 2):
        if count and re.fullmatch(f"column0*{position - 1}", name):
            raise ValueError(
                f"Column {position} has no name in the first line. Remove any title above the names."
            )
    [last] = table.select("FROM data ORDER BY rowid DESC LIMIT 1")
    label = next(cell for cell in last if cell is not None)
    if re.fullmatch(r"(grand )?totals?:?", str(label), re.IGNORECASE):
        raise ValueError(f"Its last row is {label!r}, which every sum would count twice. Remove that row.")
