"""What the ledger needs of a place to keep its entries."""

from collections.abc import Collection, Mapping
from typing import Protocol

from ..types._entry import LedgerEntry

INDEXED = ("decision_id", "run_id", "request_id", "agent_run", "call_id", "user", "outcome")
"""The fields by which entries are looked up, the most selective first."""

THREADS = 4
"""How many calls can be waiting for a database at once."""

Where = Mapping[str, str]
"""Values that an entry must have: of `id`, `scope`, `owner`, `tool` or an indexed field, or a `claim`."""


def most_selective(where: Where) -> str | None:
    """The field to look entries up by."""
    return next((name for name in ("id", "claim", *INDEXED) if name in where), None)


class Store(Protocol):
    """Keeps entries, and grants each claim to one of them. It knows no rule."""

    def put(self, entry: LedgerEntry, over: Collection[str]) -> bool:
        """Store an entry and take its claims, as one step.

        Nothing changes if another entry holds one of the claims, or if an entry with this id has an
        outcome that is not in `over`.
        """

    def select(self, where: Where, limit: int | None = None) -> list[LedgerEntry]:
        """The newest entries that match, oldest first."""

    def probe(self) -> bool:
        """Whether the ledger exists yet. This writes nothing, and raises `LedgerError` if it cannot work."""
