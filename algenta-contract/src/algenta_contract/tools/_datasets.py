"""What a model is told of the data that it can query."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .. import _json


@dataclass(frozen=True)
class Dataset:
    """A data set of the engine."""

    id: str
    columns: tuple[str, ...] = ()


async def fetch_datasets(read: Callable[[str, dict[str, Any]], Awaitable[Any]]) -> tuple[Dataset, ...]:
    """The engine's data sets. `read` calls a tool, and gives its parsed result or `None`."""
    match await read("list_data", {"limit": 200}):
        case {"datasets": list(rows)}:
            return tuple(Dataset(row["dataset_id"]) for row in rows)
    return ()


def with_datasets(contract: str, datasets: Sequence[Dataset]) -> str:
    """The text of a `get_contract` result, with the data sets in it."""
    payload = _json.parse_or_text(contract)
    if not (datasets and isinstance(payload, dict)):
        return contract
    return _json.dump({**payload, "datasets": {dataset.id: dataset.columns for dataset in datasets}})
