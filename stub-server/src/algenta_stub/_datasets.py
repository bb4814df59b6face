"""The engine's data sets, and what it says of them."""

import re
from collections.abc import Mapping
from os import PathLike

from ._errors import ApiError, Json
from ._files import from_file
from ._requests import LARGEST_PAGE, page_of
from ._tables import Table, sales

Datasets = Mapping[str, str | PathLike[str]]


def load(files: Datasets | None) -> dict[str, Table]:
    """The tables of these files, or else the built-in one."""
    if not files:
        return {"sales": sales()}
    for name in files:
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise ValueError(f"{name!r} cannot be a data set's id. Use letters, digits, '_', '-' and '.'.")
    return {name: from_file(file) for name, file in files.items()}


def dataset(datasets: Mapping[str, Table], name: str) -> Table:
    """The data set with this id."""
    if name not in datasets:
        known = ", ".join(map(repr, datasets))
        raise ApiError(404, "dataset_not_found", f"There is no data set {name!r}. The stub has {known}.")
    return datasets[name]


def list_data(request: Json, datasets: Mapping[str, Table]) -> Json:
    """A page of the data sets that match."""
    found = [
        _describe(name, table)
        for name, table in datasets.items()
        if request.get("search", "").casefold() in name.casefold()
        and request.get("source_name", name) == name
        and request.get("status", "ready") == "ready"
    ]
    rows, paging = page_of(found, request, LARGEST_PAGE)
    return {
        "count": len(rows),
        "total": len(datasets),
        "matched_total": len(found),
        **paging,
        "datasets": rows,
    }


def data_schema(name: str, datasets: Mapping[str, Table]) -> Json:
    """A data set with the names of its columns."""
    table = dataset(datasets, name)
    columns = [
        {"name": column, "role": "metric" if kind == "number" else "dimension"}
        for column, kind in table.columns.items()
    ]
    schema = {"columns": columns, "roles_summary": {}, "formulas": [], "query_hints": []}
    return {"dataset": _describe(name, table), "schema": {"row_count": table.row_count, **schema}}


def _describe(name: str, table: Table) -> Json:
    """A data set as the engine lists it. `columns` is their number."""
    return {
        **dict.fromkeys(("dataset_id", "dataset_name", "name"), name),
        "status": "ready",
        "source_names": [name],
        "connection_type": "file",
        "provider": None,
        "visibility": "private",
        "row_count": table.row_count,
        **dict.fromkeys(("column_count", "columns"), len(table.columns)),
        "registered_at": None,
        "refreshable": False,
    }
