"""What a model is told of the data that it can query."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from ..types import _json

_HINT_CHARS, _LEAST_SHARE = 600, 120


@dataclass(frozen=True)
class Dataset:
    """A data set of the engine. `name` is empty when it says no more than the id."""

    id: str
    columns: tuple[str, ...] = ()
    name: str = ""


def with_datasets(contract: str, datasets: Sequence[Dataset]) -> str:
    """The text of a `get_contract` result, with the data sets in it."""
    rows = [
        {"dataset_id": d.id, "columns": d.columns} | ({"name": d.name} if d.name else {}) for d in datasets
    ]
    return (rows and _json.prepend(contract, "datasets", rows)) or contract


def describe_datasets(datasets: Sequence[Dataset]) -> str:
    """A short line of ids and columns. Each data set that is named gets an equal share of it."""
    entries: list[str] = []
    room = _HINT_CHARS
    for place, dataset in enumerate(datasets):
        label = _quote(dataset.id) + (f" named {_quote(dataset.name)}" if dataset.name else "")
        if len(label) > room:
            break
        share = min(room, max(room // (len(datasets) - place), _LEAST_SHARE)) - len(label)
        names = [_quote(column) for column in dataset.columns]
        fitting = sum(end <= share for end in accumulate(len(name) + 2 for name in names))
        columns = ", ".join(names if fitting == len(names) else [*names[:fitting], "..."])
        entries.append(f"{label} ({columns})" if columns else label)
        room -= len(entries[-1]) + 2
    if more := len(datasets) - len(entries):
        entries.append(f"{more} more")
    return f"dataset_id (columns): {'; '.join(entries)}"


def list_ids(datasets: Sequence[Dataset]) -> str:
    """The ids alone, for the description of `dataset_id`."""
    return ", ".join(_quote(dataset.id) for dataset in datasets)


def _quote(name: str) -> str:
    """A name is someone else's text, so anything but a plain word is shown as a quoted string."""
    return name if re.fullmatch(r"[\w.-]+", name) else _json.dump(name)
