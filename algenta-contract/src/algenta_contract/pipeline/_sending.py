"""An order that the rules have allowed: sent once, looked up if no answer comes, and recorded."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from ..config._signing import TOKEN_FIELD, sign
from ..engine._lookup import keep_looking, read_record, send_or_look_up
from ..engine._loop import spawn
from ..ledger._states import MOVES
from ..ledger._tables import Search, Transaction
from ..types._asks import Allow, Report
from ..types._calls import Blocked, Executed, Failed, Outcome, Refused, Request, Unknown
from ..types._entry import LedgerEntry
from ..types._errors import AlgentaError, LedgerError
from ..types._order import STOPPED, Order
from ..types._profiles import EXECUTE_DECISION
from ._context import GRACE_SECONDS, Context
from ._reporting import report
from ._writing import is_cancelled, logger, wait_for_completion

T = TypeVar("T")

RECORDING_PAUSES = (0.1, 1, 2, 5, 10, 30, 60, 120)
_LOOK_EVERY = 1.0


def lease_seconds(context: Context) -> float:
    """How long an order may stay `sending`."""
    return _timeout(context) + GRACE_SECONDS


async def reserve(context: Context, organization: str, rule: Callable[[Transaction], T]) -> T:
    """Let the rules decide under the organisation's lock, and store the order that they give.

    If the commit fails or stalls, nobody knows whether it took. The order is then not sent, and is cancelled
    as soon as the ledger answers again.
    """
    allowed: list[Order] = []

    def decide_and_store(txn: Transaction) -> T:
        if isinstance(ruling := rule(txn), Allow | Report):
            txn.save_order(ruling.order)
        if isinstance(ruling, Allow):
            allowed.append(ruling.order)
        return ruling

    try:
        return await context.write(decide_and_store, organization, durable=True)
    except LedgerError as error:
        for order in allowed:
            _keep_recording(context, order, Failed(f"{order.tool} was not sent. {error}"))
        raise


async def send_order(context: Context, order: Order, request: Request) -> Outcome:
    """Send an order that is `sending`, to the request's `webhook_url`. A second attempt is only looked up."""
    outcome: Outcome = Unknown.of(EXECUTE_DECISION, order.decision_id, STOPPED)
    look = partial(look_up, context, order)
    # Only the end of the process cancels this task. What is known by then is still recorded and audited.
    with suppress(asyncio.CancelledError):
        if request.resumed:
            outcome = await keep_looking(look, _timeout(context)) or outcome
        elif is_cancelled():
            outcome = Refused.of(order.tool, "It was cancelled.", None)
        else:
            outcome = await send_or_look_up(_send(context, order, request), look, _timeout(context))
    return await _record(context, order, outcome)


async def look_up(context: Context, order: Order) -> Executed | None:
    """The order's receipt, if the engine's record shows one."""
    receipt = order.decision_id and (await read_record(context.client, order.decision_id)).receipt_of(order)
    return Executed.of(receipt.model_dump(exclude_unset=True)) if receipt else None


async def settle_order(context: Context, order: Order) -> Order:
    """Look an order up once, and give it as it then stands."""
    found = await look_up(context, order)
    if found is None or (found.status == order.status == "failed"):
        return order
    return (await _record(context, order, found)).order or order


async def settle_orders(context: Context, organization: str) -> list[LedgerEntry]:
    """Look up each order that has no answer, and give their entries as they then stand."""
    searches = [Search({"organization": organization, "status": status}) for status in ("sending", "unknown")]
    orders = await context.read(lambda txn: [order for search in searches for order in txn.orders(search)])
    return [(await settle_order(context, order)).to_entry() for order in orders or ()]


async def follow(context: Context, order: Order, *, abandoned: bool = False) -> Order:
    """Wait for the end of an order that another call has sent. Its sender may be dead, so ask the engine too.

    Args:
        abandoned: The sender is known to be gone, so there is nothing to wait for but the engine.
    """
    if abandoned and order.status == "sending":
        resumed = Request(EXECUTE_DECISION, {}, resumed=True)
        return (await send_order(context, order, resumed)).order or order
    next_look = time.monotonic() + _LOOK_EVERY

    async def read_if_ended() -> Order | None:
        nonlocal next_look
        current = await context.read(lambda txn: txn.order(order.id)) or order
        if current.status == "unknown" or (current.status == "sending" and next_look < time.monotonic()):
            next_look = time.monotonic() + _LOOK_EVERY
            with suppress(AlgentaError):
                current = await settle_order(context, current)
        return None if current.status == "sending" else current

    return await wait_for_completion(read_if_ended, _timeout(context)) or order


async def _send(context: Context, order: Order, request: Request) -> Outcome:
    url = request.arguments["webhook_url"]
    signature = {TOKEN_FIELD: sign(order, context.secret, context.store.now())} if context.secret else {}
    execution = Request(EXECUTE_DECISION, {}, meta=request.meta).with_arguments(
        decision_id=order.decision_id,
        webhook_url=url,
        timeout_seconds=order.webhook_timeout,
        metadata=order.payload | signature or None,
    )
    parser = context.client.hiding(url, *signature.values())
    outcome = await context.client.send(execution, timeout=_timeout(context), parser=parser)
    if isinstance(outcome, Executed) and (summary := outcome.value.get("payload_summary")):
        private = _without(summary, {*order.metadata, TOKEN_FIELD})
        return replace(outcome, value=outcome.value | {"payload_summary": private})
    return outcome


def _without(summary: Any, names: set[str]) -> Any:
    """The engine may repeat the payload in a receipt, and that goes to the model and to clients."""
    if not isinstance(summary, dict):
        return summary
    return {name: _without(value, names) for name, value in summary.items() if name not in names}


async def _record(context: Context, sent: Order, outcome: Outcome) -> Outcome:
    """Store how a send ended. Its caller gets the outcome even if the ledger fails now."""
    order = _conclude(sent, sent, outcome, context.store.now())
    try:
        order = await _store(context, sent, outcome) or order
    except (LedgerError, asyncio.CancelledError) as error:
        logger.error("Order %s ended as %s, which is not on record yet. %s", order.id, order.status, error)
        _keep_recording(context, sent, outcome)
    # The order may say more than this send does, such as an earlier doubt or another's lookup.
    is_whole_story = order.status == outcome.status or order.status in ("pending", "cancelled")
    return report(order, outcome if is_whole_story else None)


async def _store(context: Context, sent: Order, outcome: Outcome) -> Order | None:
    def conclude_and_save(txn: Transaction) -> Order | None:
        if (stored := txn.order(sent.id)) is None:
            return None
        txn.save_order(order := _conclude(stored, sent, outcome, txn.now))
        return order

    return await context.write(conclude_and_save, sent.organization, late=True)


def _keep_recording(context: Context, sent: Order, outcome: Outcome) -> None:
    async def keep_trying() -> None:
        for pause in RECORDING_PAUSES:
            await asyncio.sleep(pause)
            with suppress(LedgerError):
                await _store(context, sent, outcome)
                return

    spawn(keep_trying())


def _conclude(stored: Order, sent: Order, outcome: Outcome, now: datetime) -> Order:
    """The stored order after a send of it has ended. It stays as it is if it has moved on since."""
    later = [event.status for event in stored.events[len(sent.events) :]]
    is_this_send = stored.events[: len(sent.events)] == sent.events and later in ([], ["unknown"])
    if isinstance(outcome, Executed):
        receipt = outcome.execution
        is_news = is_this_send or (receipt.is_delivered() and "delivered" in MOVES[stored.status])
        return stored.with_receipt(receipt, now) if is_news else stored
    if not is_this_send:
        return stored
    if isinstance(outcome, Unknown):
        return stored if later else stored.moved("unknown", now, reason=outcome.message)
    reason = outcome.execution.message if isinstance(outcome, Blocked) else outcome.text
    if sent.retried_in_doubt:  # This send's failure says nothing of the last.
        reason = f"The retry was not carried out. {reason}"
        return stored if later else stored.moved("unknown", now, reason=reason)
    if isinstance(outcome, Blocked) and not later:
        return stored.moved("blocked", now, reason=reason).changed(denial=outcome.execution)
    was_approved = len(sent.events) > 1 and sent.events[-2].status == "pending"
    if was_approved and not later:
        return stored.moved("pending", now, reason=reason).changed(approved_by=None)
    return stored.moved("cancelled", now, reason=reason)


def _timeout(context: Context) -> float:
    return context.sender.timeout(EXECUTE_DECISION, {})
