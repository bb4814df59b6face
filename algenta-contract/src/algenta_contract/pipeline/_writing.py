"""A write that is no order, such as a simulation: recorded, sent at most once, and completed."""

import asyncio
import logging
import time
import uuid
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar, copy_context
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from ..engine._lookup import (
    as_text,
    find_decision,
    keep_looking,
    read_decision,
    read_numbers,
    send_or_look_up,
)
from ..engine._loop import spawn
from ..ledger._queries import count_simulations, latest_entry
from ..ledger._store import NO_LOCK
from ..ledger._tables import CALLS_MATTER_FOR, Search, Transaction
from ..rules._evidence import fill_in_numbers, refuse_simulation
from ..types import _json
from ..types._calls import Data, Outcome, Pending, Refused, Request, Unknown
from ..types._entry import LedgerEntry
from ..types._errors import LedgerError
from ..types._order import STOPPED
from ..types._profiles import LOG_DECISION, NUMBERS, PROFILE_WRITES, SIMULATE
from ._context import GRACE_SECONDS, Context

T = TypeVar("T")

logger = logging.getLogger("algenta.ledger")
_LONGEST_PAUSE = 0.25
_caller_left: ContextVar[asyncio.Event] = ContextVar("algenta_caller_left")


async def carry(work: Coroutine[Any, Any, Outcome]) -> Outcome:
    """Carry a write to its end and onto the record, even if its caller is cancelled."""
    left, variables = asyncio.Event(), copy_context()
    variables.run(_caller_left.set, left)
    try:
        return await asyncio.shield(spawn(work, variables))
    finally:
        left.set()


def is_cancelled() -> bool:
    """Whether the caller of the write that is being carried has left. It can then stop before it sends."""
    left = _caller_left.get(None)
    return left is not None and left.is_set()


async def write(context: Context, request: Request, *, declared: bool = False) -> Outcome:
    """Make a write. A framework that makes the same call again gets the first one's outcome.

    Args:
        declared: It is a step of a declared action, which is no use unless it is on record.
    """
    timeout = context.sender.timeout(request.tool, request.arguments)
    try:
        organization = await context.organization()
        needs_lock = request.tool == LOG_DECISION or _call_key(request)
        begin = partial(_begin, context, request, organization, timeout, declared)
        begun = await context.write(begin, organization if needs_lock else NO_LOCK)
    except LedgerError as error:
        if request.tool != SIMULATE or declared:
            raise
        logger.warning("A simulation is not recorded, so no decision can rest on it. %s", error)
        return await context.client.send(request)
    if isinstance(begun, Refused):
        return begun
    entry, to_send = begun
    if to_send is None and not request.resumed:
        entry = await wait_for_completion(partial(_reread, context, entry), timeout) or entry
    if to_send is None and entry.result is not None:
        return Data(entry.result, entry=entry)
    outcome: Outcome = Unknown.of(request.tool, None, STOPPED)
    look = _make_lookup(context, entry)
    if to_send is None or request.resumed:
        if look and (found := await keep_looking(look, timeout)):
            outcome = found
    elif is_cancelled():
        outcome = Refused.of(request.tool, "It was cancelled.", None)
    elif look:
        outcome = await send_or_look_up(context.client.send(to_send, timeout=timeout), look, timeout)
    else:
        outcome = await context.client.send(to_send)
    return await _complete(context, entry, outcome)


async def settle_decisions(context: Context, organization: str) -> list[LedgerEntry]:
    """Look up each recent decision whose logging got no answer, and give their entries as they then stand."""
    lost = {"organization": organization, "status": "unknown", "tool": LOG_DECISION}
    search = Search(lost, since=context.store.now() - CALLS_MATTER_FOR)
    entries = []
    for entry in await context.read(lambda txn: txn.calls(search)) or ():
        if (look := _make_lookup(context, entry)) and (found := await look()):
            entry = (await _complete(context, entry, found)).entry or entry
        entries.append(entry)
    return entries


async def was_begun(context: Context, request: Request) -> bool:
    """Whether this very call has an entry in this ledger, whatever came of it."""
    search = Search({"call_key": _call_key(request) or ""}, limit=1)
    return bool(await context.read(lambda txn: txn.calls(search)))


async def wait_for_completion(read_if_ended: Callable[[], Awaitable[T | None]], timeout: float) -> T | None:
    """Wait for a write that another call has under way. It may be in another process, so this polls."""
    deadline, pause = time.monotonic() + timeout, 0.002
    while not (ended := await read_if_ended()) and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(pause := min(pause * 2, _LONGEST_PAUSE))
    return ended


def _begin(
    context: Context, request: Request, organization: str, timeout: float, declared: bool, txn: Transaction
) -> tuple[LedgerEntry, Request | None] | Refused:
    """Store the call's entry, and give it with what to send. For a repeat, give the first entry alone."""
    key, now = _call_key(request), txn.now.timestamp()
    for earlier in txn.calls(Search({"call_key": key, "organization": organization})) if key else ():
        if earlier.outcome in ("ok", "unknown"):
            return earlier, None
    known: dict[str, Any] = {"inputs": request.arguments} if request.tool == SIMULATE else {}
    if request.tool == LOG_DECISION:
        if isinstance(prepared := _prepare_decision(context, request, organization, declared, txn), Refused):
            return prepared
        request, known = prepared
    entry = LedgerEntry(
        **{"simulated_at": now, **known, **context.origin_of(request)},
        id=uuid.uuid4().hex,
        tool=request.tool,
        outcome="unknown",
        sent_at=now,
        organization=organization,
        request_id=context.caller.request_id or request.run.conversation_id,
        call_key=key,
        lease_expires_at=now + timeout + GRACE_SECONDS,
    )
    txn.save_call(entry)
    return entry, request


def _prepare_decision(
    context: Context, request: Request, organization: str, declared: bool, txn: Transaction
) -> tuple[Request, dict[str, Any]] | Refused:
    """A call of `log_decision` with its simulation's numbers, and the evidence for its entry."""
    policy, known = context.policy, dict[str, Any]()
    same_run = {"run_id": request.arguments.get("run_id", ""), "organization": organization}
    simulation = latest_entry(txn, SIMULATE, same_run, request.evidence)
    if simulation and simulation.tenant not in (None, context.caller.tenant):
        simulation = None
    if policy.for_model and policy.guardrails.require_evidence:
        decisions = txn.calls(Search({**same_run, "tool": LOG_DECISION}, limit=100))
        if refusal := refuse_simulation(simulation, decisions):
            return refusal
    if simulation:
        runs = {simulation.agent_run, request.run.id}
        request_id = context.caller.request_id or request.run.conversation_id
        tries = 1 if declared else count_simulations(txn, organization, runs, request_id)
        known |= simulation.as_basis() | {"simulations": max(tries, 1)}
        if policy.guardrails.require_evidence or declared:
            request = fill_in_numbers(request, simulation)
            known["simulation_key"] = _json.digest(simulation.id)
    if not policy.for_model:  # A new simulation of the same scenario makes no other order.
        drawn = (*NUMBERS, "run_id") if simulation else ()
        own = {name: value for name, value in request.arguments.items() if name not in drawn}
        known["details"] = _json.digest(_json.canonical(own))
    return request, known | read_decision(request.arguments)


async def _complete(context: Context, entry: LedgerEntry, outcome: Outcome) -> Outcome:
    """Record how a write ended. Its caller gets the outcome even if the ledger fails now."""
    learnt: dict[str, Any] = {"outcome": outcome.status, "lease_expires_at": None, "message": None}
    if isinstance(outcome, Data):
        result = outcome.value if isinstance(outcome.value, dict) else {}
        # The result of another tool may be a new key.
        learnt["result"] = (
            outcome.text if entry.tool in PROFILE_WRITES else '{"note":"This call was already made."}'
        )
        if entry.tool == SIMULATE:
            learnt["numbers"] = read_numbers({name: result.get(source) for name, source in NUMBERS.items()})
            learnt["run_id"] = as_text(result.get("run_id"))
            learnt["recommendation"] = as_text(result.get("recommended_action"))
        elif entry.tool == LOG_DECISION:
            learnt["decision_id"] = as_text(result.get("decision_id"))
    elif not isinstance(outcome, Pending):
        learnt["message"] = outcome.text
    entry = entry.model_copy(update=learnt)

    def save(txn: Transaction) -> None:
        # A lookup that found nothing must not undo what the sender has recorded meanwhile.
        if entry.outcome != "unknown" or not txn.calls(Search({"id": entry.id, "status": "ok"})):
            txn.save_call(entry)

    try:
        await context.write(save, late=True)
    except LedgerError as error:
        logger.error("Entry %s stays unknown, though it ended as %s. %s", entry.id, entry.outcome, error)
    return replace(outcome, entry=entry)


def _make_lookup(context: Context, entry: LedgerEntry) -> Callable[[], Awaitable[Data | None]] | None:
    """What looks a lost write up. Only a decision can be found, and only by its simulation."""
    if entry.tool != LOG_DECISION or not entry.run_id:
        return None
    others: set[str | None] = set()

    async def look() -> Data | None:
        search = Search({"run_id": entry.run_id, "organization": entry.organization})
        calls = await context.read(lambda txn: txn.calls(search)) or ()
        others.update(call.decision_id for call in calls if call.id != entry.id)
        return await find_decision(context.client, entry, others)

    return look


async def _reread(context: Context, entry: LedgerEntry) -> LedgerEntry | None:
    [entry] = await context.read(lambda txn: txn.calls(Search({"id": entry.id}))) or [entry]
    return entry if (entry.lease_expires_at or 0) < context.store.now().timestamp() else None


def _call_key(request: Request) -> str | None:
    """Names one call of a framework. Two calls with the same arguments may both be meant."""
    if request.step is None or request.call_id is None:
        return None
    return _json.digest(request.step, request.call_id, request.tool, request.arguments)
