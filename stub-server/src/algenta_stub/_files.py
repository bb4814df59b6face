"""A user's CSV or Parquet file as a table."""

import glob
import re
from os import PathLike
from pathlib import Path

from ._columns import TEXT_OF, Column, build_table
from ._csv import from_csv
from ._tables import Table, connect, seal


def from_file(file: str | PathLike[str]) -> Table:
    """Read a Parquet file or, whatever else its name ends in, a CSV file. The file is not needed again."""
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise ValueError(f"There is no file {str(file)!r}. A data set is a local CSV or Parquet file.")
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            return _from_parquet(path)
        return from_csv(path.read_text(encoding="utf-8"))
    except UnicodeDecodeError:
        raise ValueError(f"{file} is not plain text in UTF-8. Save it as CSV UTF-8.") from None
    except (ValueError, OSError) as error:
        raise ValueError(f"{file} cannot be read. {error}") from None


def _from_parquet(path: Path) -> Table:
    import duckdb  # noqa: PLC0415

    connection = connect()
    try:
        read = "CREATE TABLE file AS FROM read_parquet(?, hive_partitioning = false)"
        described = seal(connection.execute(read, [glob.escape(str(path))])).execute("DESCRIBE file")
        columns = {
            name: _convert(f"#{position}", sql_type)
            for position, (name, sql_type, *_) in enumerate(described.fetchall(), 1)
        }
        return build_table(connection, columns)
    except duckdb.Error as error:
        raise ValueError(f"Is it Parquet?\n{str(error).splitlines()[0]}") from None


def _convert(column: str, sql_type: str) -> Column:
    """A Parquet column in a type that JSON can carry."""
    if sql_type.endswith(("INT", "INTEGER")):
        return Column("number", column)
    if re.fullmatch(r"FLOAT|DOUBLE|DECIMAL\(.*\)", sql_type):
        return Column("number", f"nullif({column}::DOUBLE, 'NaN')")
    if sql_type == "BOOLEAN":
        return Column("boolean", column)
    return Column("text", f"nullif({TEXT_OF.format(column)}, '')")
