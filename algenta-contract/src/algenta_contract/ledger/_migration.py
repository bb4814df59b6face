"""Format 1 to format 2, inside the transaction that makes the new tables.

Format 1 had one table of calls. Each execution that got as far as a state of an order becomes that order,
with the entry's id. Everything else stays a call. The old tables are dropped, so a worker that still runs
the old release fails at its next write, before it sends anything.
"""

import json
import logging
from datetime import datetime, timedelta
from typing import Any

from ..types import _json
from ..types._asks import scope
from ..types._entry import LedgerEntry
from ..types._order import Order, twin_key
from ..types._outcomes import ExecutionBlocked
from ..types._profiles import EXECUTE_DECISION, NUMBERS
from ._states import MOVES
from ._tables import Transaction

_logger = logging.getLogger("algenta.ledger")
_ENTRIES, _CLAIMS = "algenta_ledger_entries", "algenta_ledger_claims"
_PAGE = 1000
_TIME_TO_ANSWER = timedelta(days=1)


def lock_out_old_workers(txn: Transaction) -> None:
    """Renaming their table waits for an open transaction, and lets no other begin. Only its owner may."""
    txn.execute(f"ALTER TABLE {_ENTRIES} RENAME TO {_ENTRIES}_1")


def migrate(txn: Transaction) -> None:
    """Copy every entry, and drop the old tables."""
    lock_out_old_workers(txn)
    txn.take_time()
    _logger.warning("The ledger is being migrated from format 1. Until that is done, calls wait or time out.")
    page, last = f"SELECT id, entry FROM {_ENTRIES}_1 WHERE id > ? ORDER BY id LIMIT {_PAGE}", ""
    while rows := txn.execute(page, last).fetchall():
        last = rows[-1][0]
        for old in (json.loads(text) for _, text in rows):
            spent = (claim for claim in old.get("claims", ()) if claim.startswith("evidence:"))
            renamed = {
                "organization": old["scope"],
                "simulation_key": next(spent, "").removeprefix("evidence:") or None,
                "simulated_at": old["sent_at"],
                "lease_expires_at": old.get("deadline"),
            }
            known = {name: value for name, value in old.items() if value is not None}
            entry = LedgerEntry.model_validate(_shown_to_approver(old) | known | renamed)
            if entry.tool == EXECUTE_DECISION and entry.outcome in MOVES:
                txn.save_order(_as_order(entry, old, txn.now), migrated=True)
            else:
                txn.save_call(entry)
    txn.execute(f"DROP TABLE {_ENTRIES}_1")
    txn.execute(f"DROP TABLE {_CLAIMS}")


def _shown_to_approver(old: dict[str, Any]) -> dict[str, Any]:
    """The rejection of what another ledger had asked has its evidence only here."""
    shown = old.get("pending") or {}
    return shown | {"numbers": {name: shown[name] for name in NUMBERS if shown.get(name) is not None}}


def _as_order(entry: LedgerEntry, old: dict[str, Any], now: datetime) -> Order:
    """Format 1 kept one time for an entry, and one id for its request or conversation."""
    scopes = [scope("run", entry.agent_run)]
    if entry.request_id:
        scopes += [scope("request", entry.request_id), scope("conversation", entry.request_id)]
    # Pydantic AI names each conversation, and that is no word from the application that two orders differ.
    limited = any(claim.startswith("slot:") for claim in old.get("claims", ()))
    named_by_framework = entry.call_id and not limited
    copied = ("id", "organization", "owner", "user", "action", "agent_run", "call_id", "trace_id")
    order = Order(
        **{name: getattr(entry, name) for name in copied},
        **{"conversation_id" if named_by_framework else "request_id": entry.request_id},  # type: ignore[arg-type]
        arguments=entry.metadata,
        destination=entry.destination or "",
        evidence=entry.as_evidence(),
        created_at=entry.time,
        # Nothing expired in format 1, so what waits or is in doubt gets a day from now.
        expires_at=(now if entry.outcome in ("pending", "unknown") else entry.time) + _TIME_TO_ANSWER,
        twin_key=twin_key(entry.user, entry.destination, entry, entry.metadata),
        counts_for=None if limited else _TIME_TO_ANSWER.total_seconds(),
        seal={"scope": old["scope"], "shown": old["pending"]} if entry.pending else None,
        placed_in=tuple(scopes),
        asked_in=(*scopes, scope("question", (entry.call_id, entry.decision_id))),
    )
    if entry.pending:
        order = order.moved("pending", entry.time, entry.user)
    if entry.outcome == "rejected":
        order = order.moved("rejected", entry.time, entry.rejected_by, entry.message)
    elif entry.lease_expires_at:  # An old worker may still be sending it.
        order = order.leased(
            entry.time, entry.lease_expires_at - entry.sent_at, entry.approved_by or entry.user
        )
    elif entry.outcome != "pending":
        order = order.moved("sending", entry.time, entry.approved_by or entry.user)
        order = order.moved(entry.outcome, entry.time, reason=entry.message)  # type: ignore[arg-type]
    denial = entry.gate and ExecutionBlocked.model_validate(old["answer"]["execution"])
    state = {name: getattr(entry, name) for name in ("receipt", "approved_by", "rejected_by")}
    return Order.model_validate(
        dict(order) | state | {"denial": denial, "earlier_receipt": old.get("earlier")}
    )


def fits_seal(order: Order, url: str) -> bool:
    """Whether a URL is the one that a migrated order was shown for. Format 1 sealed it with the rest."""
    if order.seal is None:
        return False
    shown = {
        name: value for name, value in order.seal["shown"].items() if name not in ("seal", "webhook_url")
    }
    arguments = {"decision_id": order.decision_id, "webhook_url": url}
    sealed = [shown, arguments | ({"metadata": order.arguments} if order.arguments else {})]
    whole_numbers = json.loads(json.dumps(sealed), parse_float=_as_sealed)
    return bool(_json.digest(order.seal["scope"], whole_numbers) == order.seal["shown"]["seal"])


def _as_sealed(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
