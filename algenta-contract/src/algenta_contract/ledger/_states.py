"""The states of an order, and why nothing is sent twice.

An order is one row. Its terms (who asked, for what, on which evidence, to which webhook) are written once.
After that only its state moves, and each move appends an event. `MOVES` has every move there is, and the
store calls `check_change` before it writes an order, so no other code can make another.

The webhook can only be called while an order is `sending`. So the question is who can get an order there.

1. **A send is on record before it happens.** A worker sends only after the transaction that moved the order
   to `sending` has been committed. If the ledger cannot be written, nothing is sent.

2. **Two workers cannot both do that.** The transaction locks the organisation, reads the history, lets the
   rules decide, and writes. The second worker reads what the first wrote, and there is no move from
   `sending` to `sending`. The rules do no I/O, so nothing can change between the reading and the writing.

3. **A send that may have acted is never followed by another, except by a person.** From `sending`, an order
   goes back to `pending`, or on to `cancelled` or `blocked`, only on proof that the webhook was not called:
   the request never left, or the engine said no. Those three states can lead to `sending` again. Every other
   ending leads to `delivered`, which is final, or to `failed` or `unknown`, which only a person can retry.

4. **A dead worker proves nothing.** `sending` holds a lease. Once that has run out, the order reads as
   `unknown`, whether or not anyone is left to write that down (`Order.as_of`). It never reads as free.

5. **Asking again makes no second row.** A model, a framework or a client that asks again usually brings a new
   simulation and a new decision. Under the same lock, the rules compare the terms with those of earlier
   orders, and a twin gets the first order's outcome (`rules/_twins.py`).

6. **A no is final.** Nothing leaves `rejected` or `expired`.

This package's `tests/test_order_model.py` tries these claims on random histories of faults and crashes.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Final

from ..types._errors import LedgerError
from ..types._order import Order, OrderStatus

MOVES: Final[Mapping[OrderStatus | None, tuple[OrderStatus, ...]]] = {
    None: ("pending", "sending", "blocked"),
    "pending": ("sending", "rejected", "expired"),
    # To `pending` or `cancelled` only if it was provably not carried out.
    "sending": ("delivered", "failed", "blocked", "unknown", "pending", "cancelled"),
    # To `delivered` or `failed` by the engine's record. To `delivered`, `cancelled` or `sending` by a person.
    "unknown": ("delivered", "failed", "cancelled", "sending"),
    "failed": ("delivered", "failed", "cancelled", "sending"),
    # Through all the rules again.
    "blocked": ("pending", "sending"),
    "cancelled": ("pending", "sending"),
    "delivered": (),
    "rejected": (),
    "expired": (),
}

_STATE = {
    *("events", "receipt", "denial", "approved_by", "rejected_by", "rejections", "placed_in", "asked_in"),
    *("lease_expires_at", "earlier_receipt", "retried_in_doubt"),
}
"""The fields that can change. Every other field is a term."""


def check_change(stored: Order | None, order: Order) -> None:
    """Refuse to replace a stored order with one that has other terms, another past or a forbidden move."""
    past = stored.events if stored else ()
    if stored and any(value != getattr(order, name) for name, value in stored if name not in _STATE):
        raise LedgerError(f"The terms of order {order.id} cannot change.")
    if order.events[: len(past)] != past:
        raise LedgerError(f"The events of order {order.id} cannot be overwritten.")
    states = [stored.status if stored else None, *(event.status for event in order.events[len(past) :])]
    for before, after in pairwise(states):
        if after not in MOVES[before]:
            raise LedgerError(f"Order {order.id} cannot move from {before} to {after}.")
