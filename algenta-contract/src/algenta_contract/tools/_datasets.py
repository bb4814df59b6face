"""What a model is told of the data that it can query."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from ..types import _json

_MOST_DATASETS, _MOST_DESCRIBED, _MOST_COLUMNS, _LONGEST_NAME = 200, 20, 200, 128
_HINT_CHARS = 600

Read = Callable[[str, dict[str, Any]], Awaitable[Any]]


@dataclass(frozen=True)
class Dataset:
    """A data set of the engine. `name` is empty when it says no more than the id."""

    id: str
    columns: tuple[str, ...] = ()
    name: str = ""


async def fetch_datasets(read: Read) -> tuple[Dataset, ...]:
    """The engine's data sets, in the order of their ids. `read` gives a tool's parsed result, or `None`."""
    found: dict[str, Dataset] = {}
    match await read("list_data", {"limit": _MOST_DATASETS}):
        case {"datasets": list(rows)}:
            for row in rows[:_MOST_DATASETS]:
                if isinstance(row, dict) and _is_name(key := row.get("dataset_id")):
                    name = row["name"] if _is_name(row.get("name")) and row["name"] != key else ""
                    found[row["dataset_id"]] = Dataset(
                        row["dataset_id"], _read_columns(row.get("columns")), name
                    )
    # `list_data` may give only the number of columns. The id goes into a REST path unescaped.
    bare = [key for key in sorted(found) if not found[key].columns and re.fullmatch(r"\w[\w.:-]*", key)]
    asked = bare[:_MOST_DESCRIBED]
    replies = await asyncio.gather(*(read("get_data_schema", {"dataset_id": key}) for key in asked))
    for key, reply in zip(asked, replies, strict=True):
        match reply:
            case {"schema": {"columns": columns}}:
                found[key] = replace(found[key], columns=_read_columns(columns))
    return tuple(found[key] for key in sorted(found))


def with_datasets(contract: str, datasets: Sequence[Dataset]) -> str:
    """The text of a `get_contract` result, with the data sets in it."""
    if not datasets:
        return contract
    try:
        fields = msgspec.json.decode(contract, type=dict[str, msgspec.Raw])
    except msgspec.DecodeError:
        return contract
    fields.pop("datasets", None)
    rows = [
        {"dataset_id": d.id, **({"name": d.name} if d.name else {}), "columns": d.columns} for d in datasets
    ]
    return _json.dump({"datasets": rows, **fields})


def describe_datasets(datasets: Sequence[Dataset]) -> str:
    """A short line of ids and columns. Each data set that is named gets an equal share of it."""
    entries: list[str] = []
    room = _HINT_CHARS
    for place, dataset in enumerate(datasets):
        label = _quote(dataset.id) + (f" named {_quote(dataset.name)}" if dataset.name else "")
        if len(label) > room:
            break
        share = min(room, max(room // (len(datasets) - place), 120)) - len(label)
        columns: list[str] = []
        for column in map(_quote, dataset.columns):
            share -= len(column) + 2
            columns.append(column if share >= 0 else "...")
            if share < 0:
                break
        entries.append(f"{label} ({', '.join(columns)})" if columns else label)
        room -= len(entries[-1]) + 2
    if more := len(datasets) - len(entries):
        entries.append(f"{more} more")
    return f"dataset_id (columns): {'; '.join(entries)}"


def _quote(name: str) -> str:
    """A name is someone else's text, so anything but a plain word is shown as a quoted string."""
    return name if re.fullmatch(r"[\w.-]+", name) else _json.dump(name)


def _is_name(name: Any) -> bool:
    return isinstance(name, str) and 0 < len(name) <= _LONGEST_NAME and name.isprintable()


def _read_columns(columns: Any) -> tuple[str, ...]:
    """The engine gives columns as names, as objects with a name, or as a map by name."""
    if not isinstance(columns, list | dict):
        return ()
    names: list[Any] = [column.get("name") if isinstance(column, dict) else column for column in columns]
    return tuple(filter(_is_name, names))[:_MOST_COLUMNS]
