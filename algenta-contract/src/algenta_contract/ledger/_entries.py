"""Reading the ledger as a list of calls. An order stands in it as its execution."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Final

from ..types._entry import LedgerEntry
from ..types._order import ENTRY_OUTCOMES
from ._states import MOVES
from ._tables import Search, Transaction

STATUSES: Final = tuple(filter(None, MOVES))
OUTCOMES: Final = ("ok", *(s for s in STATUSES if s not in ENTRY_OUTCOMES), "refused", "error")


def read_entries(txn: Transaction, search: Search) -> list[LedgerEntry]:
    """The calls and the orders that match, oldest first."""
    outcome = search.equal.get("status")
    statuses: Iterable[str | None] = (
        [s for s in STATUSES if ENTRY_OUTCOMES.get(s, s) == outcome] if outcome else [None]
    )
    entries = txn.calls(search)
    for status in statuses:
        orders = txn.orders(replace(search, equal=search.equal | {"status": status}))
        entries += (order.to_entry() for order in orders)
    entries.sort(key=lambda entry: (entry.sent_at, entry.id))
    if search.limit:
        return entries[: search.limit] if search.after else entries[-search.limit :]
    return entries
