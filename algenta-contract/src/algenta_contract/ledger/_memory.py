"""Entries in this process's memory."""

import threading
from collections import OrderedDict
from collections.abc import Collection, Iterable

from ..types._entry import LedgerEntry
from ._store import INDEXED, Where, most_selective

MAX_ENTRIES = 10_000


class MemoryStore:
    """Forgets its oldest entries first, so a simulation always goes before the decision that spent it."""

    def __init__(self) -> None:
        self._entries: OrderedDict[str, LedgerEntry] = OrderedDict()
        self._index: dict[tuple[str, str], dict[str, None]] = {}
        self._lock = threading.Lock()

    def put(self, entry: LedgerEntry, over: Collection[str]) -> bool:
        with self._lock:
            stored = self._entries.get(entry.id)
            if stored is not None and stored.outcome not in over:
                return False
            if any(entry.id not in self._index.get(("claim", claim), [entry.id]) for claim in entry.claims):
                return False
            old, new = _keys(stored) if stored else set(), _keys(entry)
            self._unlist(entry.id, old - new)
            for key in new - old:
                self._index.setdefault(key, {})[entry.id] = None
            self._entries[entry.id] = entry
            if len(self._entries) > MAX_ENTRIES:
                _, oldest = self._entries.popitem(last=False)
                self._unlist(oldest.id, _keys(oldest))
            return True

    def probe(self) -> bool:
        return True

    def select(self, where: Where, limit: int | None = None) -> list[LedgerEntry]:
        field = most_selective(where)
        with self._lock:
            ids: Iterable[str] = self._index.get((field, where[field]), ()) if field else self._entries
            found = [self._entries.get(one) for one in ([where["id"]] if "id" in where else ids)]
        rest = [(name, value) for name, value in where.items() if name != field]
        matches = [e for e in found if e and all(getattr(e, name) == value for name, value in rest)]
        return sorted(matches, key=lambda entry: entry.sent_at)[-limit if limit else 0 :]

    def _unlist(self, entry_id: str, keys: Iterable[tuple[str, str]]) -> None:
        for key in keys:
            del self._index[key][entry_id]
            if not self._index[key]:
                del self._index[key]


def _keys(entry: LedgerEntry) -> set[tuple[str, str]]:
    keys = {(name, value) for name in INDEXED if (value := getattr(entry, name)) is not None}
    return keys.union(("claim", claim) for claim in entry.claims)
