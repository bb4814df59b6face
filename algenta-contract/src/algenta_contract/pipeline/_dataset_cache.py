"""The data sets of each engine and login, fetched once and kept for a while.

They are only a hint to the model. So no failure is an error, and a run waits only briefly for them.
"""

import asyncio
import re
import threading
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeGuard

import cachetools

from ..engine._loop import spawn_shared
from ..tools._dataset_hints import Dataset
from ..types._calls import Data, Outcome

FRESH_SECONDS, _RETRY_SECONDS, _WAIT_SECONDS = 300.0, 30.0, 3.0
_MOST_DATASETS, _MOST_DESCRIBED, _MOST_COLUMNS, _LONGEST_NAME = 200, 20, 200, 128

Read = Callable[[str, dict[str, Any]], Awaitable[Outcome]]
Key = tuple[str, tuple[str, ...] | None]

_known: cachetools.LRUCache[Key, tuple[float, tuple[Dataset, ...]]] = cachetools.LRUCache(1024)
_lock = threading.Lock()


def cached_datasets(login: str, allowed: Iterable[str] | None) -> tuple[Dataset, ...] | None:
    """The allowed data sets, unless they must be fetched. `None` allows all."""
    with _lock:
        expires_at, datasets = _known.get(_key(login, allowed), (0.0, ()))
    return datasets if time.monotonic() < expires_at else None


async def load_datasets(login: str, allowed: Iterable[str] | None, read: Read) -> tuple[Dataset, ...]:
    """The allowed data sets. Runs that start together share one fetch, which outlives any one of them."""
    if (found := cached_datasets(login, allowed)) is not None:
        return found
    key = _key(login, allowed)
    return await asyncio.shield(spawn_shared(key, lambda: _refresh(key, read)))


async def _refresh(key: Key, read: Read) -> tuple[Dataset, ...]:
    """Keep what the engine gives in time. What it does not give stays as it was last time."""
    with _lock:
        found = {dataset.id: dataset for dataset in _known.get(key, (0.0, ()))[1]}
    lifetime = _RETRY_SECONDS

    async def describe(name: str) -> None:
        match await read("get_data_schema", {"dataset_id": name}):
            case Data(value={"schema": {"columns": columns}}):
                found[name] = replace(found[name], columns=_read_columns(columns))

    with suppress(Exception):
        async with asyncio.timeout(_WAIT_SECONDS), asyncio.TaskGroup() as group:
            if listed := _read_list(await read("list_data", {"limit": _MOST_DATASETS}), key[1]):
                lifetime = FRESH_SECONDS
                found = {d.id: replace(d, columns=d.columns or found.get(d.id, d).columns) for d in listed}
            # `list_data` may give only the number of columns. The id goes into a REST path unescaped.
            bare = [d.id for d in listed if not d.columns and re.fullmatch(r"\w[\w.:-]*", d.id)]
            for name in bare[:_MOST_DESCRIBED]:
                group.create_task(describe(name))
    with _lock:
        _known[key] = time.monotonic() + lifetime, tuple(found.values())
    return tuple(found.values())


def _read_list(reply: Outcome, allowed: tuple[str, ...] | None) -> list[Dataset]:
    """The data sets in a reply of `list_data`, by id. An allowed one counts even if it is on a later page."""
    match reply:
        case Data(value={"datasets": list(rows)}):
            records = (row for row in rows if isinstance(row, dict))
            by_id = {row["dataset_id"]: row for row in records if _is_name(row.get("dataset_id"))}
            ids = sorted(by_id)[:_MOST_DATASETS] if allowed is None else allowed
            return [_read_dataset(key, by_id.get(key, {})) for key in ids]
    return []


def _read_dataset(key: str, row: dict[str, Any]) -> Dataset:
    name = row.get("name")
    return Dataset(key, _read_columns(row.get("columns")), name if _is_name(name) and name != key else "")


def _read_columns(columns: Any) -> tuple[str, ...]:
    """The engine gives columns as names, as objects with a name, or as a map by name."""
    given = columns if isinstance(columns, list | dict) else ()
    names = [column.get("name") if isinstance(column, dict) else column for column in given]
    return tuple(filter(_is_name, names))[:_MOST_COLUMNS]


def _is_name(name: Any) -> TypeGuard[str]:
    return isinstance(name, str) and 0 < len(name) <= _LONGEST_NAME and name.isprintable()


def _key(login: str, allowed: Iterable[str] | None) -> Key:
    return login, None if allowed is None else tuple(allowed)
