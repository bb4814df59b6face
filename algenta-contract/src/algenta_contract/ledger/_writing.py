"""A write's way through the ledger: checked, reserved, sent, settled and recorded."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from ..engine._lookup import Lookup, Read, settled
from ..rules import Facts, Policy
from ..types import _json
from ..types._calls import Failed, Outcome, Pending, Refused, Request, Send, Unknown
from ..types._entry import LedgerEntry
from ..types._errors import LedgerError
from ..types._profiles import EXECUTE_DECISION, LOG_DECISION
from ._entries import CALL, FLIGHT, closed, opened, recalled
from ._facts import gather
from ._ledger import Ledger

_logger = logging.getLogger("algenta.ledger")
_UNSENT = ("pending", "refused", "error")
_MOST_TRIES = 100
_GRACE_SECONDS = 2.0
_LONGEST_PAUSE = 0.25


@dataclass(frozen=True)
class Writer:
    """Makes writes to one engine, with one key, under one policy."""

    ledger: Ledger
    scope: str
    policy: Policy
    read: Read

    async def write(
        self, request: Request, send: Send, timeout: float, given_up: Callable[[], bool]
    ) -> Outcome:
        """Send a write at most once. `given_up` says whether its caller has been cancelled.

        The rules decide on the facts as they were read. If a racing call has changed those, the ledger
        refuses the entry's claims, and the rules decide again.
        """
        request = await self._identified(request)
        for _ in range(_MOST_TRIES):
            facts = await self.facts(request)
            if (earlier := _same_call(request, facts)) is not None:
                return await self._shared(request, await self._repeat(request, earlier, facts, timeout))
            verdict = self.policy.check(request, facts)
            if isinstance(verdict, Refused):
                return verdict
            if isinstance(verdict, Pending):
                if asked := await self._ask(request, verdict, facts):
                    return asked
                continue
            entry = self._opened(verdict, facts, timeout)
            if rival := _in_flight(entry, facts):
                rival = await self._ended(rival)
                if rival.fingerprint == entry.fingerprint and rival.outcome not in _UNSENT:
                    return await self._shared(request, recalled(rival))
            elif await self.ledger.put(entry, _UNSENT if request.approval else ()):
                if given_up():
                    return await self._record(entry, Refused.of(request, "It was cancelled.", None))
                return await self._send(verdict, entry, facts, send, timeout)
        raise LedgerError("The ledger kept refusing the entry of a write, so it was not sent.")

    async def resume(self, request: Request, since: float, call: Send) -> Outcome:
        """Make a call again whose first try, at that Unix time, may have been sent.

        That try joins the run's entries. Whatever stops this one says nothing of what became of it.
        """
        first_try = LedgerEntry(id="", sent_at=since, tool=request.tool, outcome="unknown")
        run = replace(request.run, entries=[*request.run.entries, first_try])
        outcome = await call(request.changed(resumed=True, run=run))
        unproven = Failed if self.ledger.in_database else Failed | Refused
        if outcome.entry is None and isinstance(outcome, unproven):
            cause = "Its sender stopped before an answer came, and it could not be looked up."
            return Unknown.of(request.tool, request.arguments.get("decision_id"), cause)
        return outcome

    async def facts(self, request: Request, *, decision: bool = False) -> Facts:
        """What the rules may know. `decision` wants the decision's record even if no rule does."""
        wanted = decision or self.policy.needs_decision
        return await gather(self.ledger, self.scope, request, self.read if wanted else None)

    async def answer(self, request: Request, reason: str | None) -> Outcome | None:
        """Record who approved a pending execution or, if it was not approved, that it is rejected."""
        request, by = await self._identified(request, asked=True), request.approved_by
        if request.approval is None:
            return None
        stored = await self.ledger.read({"id": request.approval.id})
        if stored and stored[0].scope != self.scope:
            return Refused.of(request, "It was asked for with another key, so this one cannot answer.", None)
        entry = (
            stored[0]
            if stored
            else self._opened(request, await gather(self.ledger, self.scope, request, None), 0)
        )
        if request.approved:
            named = replace(entry, approved_by=by)
            changed = stored and not entry.approved_by and await self.ledger.put(named, [entry.outcome])
            return recalled(named) if changed else None
        words = f"{by or 'A person'} rejected it{f': {reason}' if reason else '.'} Do not try again."
        ended = closed(entry, Refused.of(request, words, None))
        ended = replace(ended, outcome="rejected", approved_by=None, rejected_by=by, message=reason)
        if not await self.ledger.put(ended, _UNSENT):
            [ended] = await self.ledger.read({"id": entry.id})
        return recalled(await self._ended(ended))

    async def settle(self) -> list[LedgerEntry]:
        """Look up each unknown decision and execution once, and give their entries as they then stand."""
        entries = []
        for entry in await self.ledger.read({"outcome": "unknown", "scope": self.scope}):
            if entry.tool in (LOG_DECISION, EXECUTE_DECISION):
                subject = "run_id" if entry.tool == LOG_DECISION else "decision_id"
                others = await self.ledger.read({"scope": self.scope, subject: getattr(entry, subject) or ""})
                if found := await Lookup(entry, others, self.read).once():
                    await self.ledger.put(entry := closed(entry, found), ["unknown"])
                entries.append(entry)
        return entries

    async def _identified(self, request: Request, *, asked: bool = False) -> Request:
        """With the claim that marks this one call, and with the approval that it answers."""
        if (request.approved or asked) and not request.approval and request.call_id:
            # Providers use a call's id again, so the decision must agree too, and if possible the request.
            decision_id = str(request.arguments.get("decision_id")).strip()
            where = {"call_id": request.call_id, "decision_id": decision_id, "scope": self.scope}
            entries = sorted(await self.ledger.read(where), key=lambda e: e.request_id == request.request_id)
            request = request.changed(
                approval=next((e.pending for e in reversed(entries) if e.pending), None)
            )
        # Identical executions of one step are one call. Other writes may be meant twice.
        call_id = "" if request.tool == EXECUTE_DECISION else request.call_id
        if request.step is None or call_id is None:
            return request
        call = (self.scope, ascii((request.run.id, request.step, call_id)), request.tool, request.arguments)
        return request.changed(claims=(CALL + _json.digest(*call, request.approved),))

    def _opened(self, request: Request, facts: Facts, timeout: float) -> LedgerEntry:
        if request.tool == EXECUTE_DECISION:
            flight = FLIGHT + _json.digest(self.scope, request.arguments.get("decision_id"))
            request = request.changed(claims=(*request.claims, flight))
        return opened(request, facts, self.ledger.owner or self.scope, timeout + _GRACE_SECONDS)

    async def _ask(self, request: Request, pending: Pending, facts: Facts) -> Outcome | None:
        assert pending.execution is not None
        shown = pending.execution
        request = request.changed(approval=shown, approved_by=None, destination=shown.destination)
        if request.call_id:  # The framework asks about each call by its id, so each needs its own entry.
            request = request.changed(claims=())
        entry = closed(self._opened(request.sending(metadata=shown.metadata), facts, 0), pending)
        return replace(pending, entry=entry) if await self.ledger.put(entry) else None

    async def _send(
        self, request: Request, entry: LedgerEntry, facts: Facts, send: Send, timeout: float
    ) -> Outcome:
        if may_be_sent := request.resumed and not self.ledger.in_database:
            entry = _as_first_tried(entry, request)
        lookup, outcome = Lookup(entry, facts.entries, self.read), recalled(entry)
        try:
            if may_be_sent:
                outcome = await lookup.within(timeout) or outcome
            else:
                outcome = await settled(send, lookup, timeout)(request)
        finally:
            outcome = await self._record(
                entry, replace(outcome, entry=None), request.arguments.get("webhook_url")
            )
        return outcome

    async def _repeat(self, request: Request, entry: LedgerEntry, facts: Facts, timeout: float) -> Outcome:
        """The outcome of a call that the framework has made before."""
        if not request.resumed:
            entry = await self._ended(entry)
        if entry.outcome != "unknown" or not request.resumed:
            return recalled(entry)
        found = await Lookup(entry, facts.entries, self.read).within(timeout)
        return await self._record(entry, found or replace(recalled(entry), entry=None))

    async def _shared(self, request: Request, outcome: Outcome) -> Outcome:
        """An approval that gets another call's outcome no longer waits."""
        for entry in await self.ledger.read({"id": request.approval.id}) if request.approval else ():
            if entry.scope == self.scope:
                same = Refused.of(request, "An identical execution was sent in its place.", None)
                await self.ledger.put(closed(entry, same), ["pending"])
        return outcome

    async def _ended(self, entry: LedgerEntry) -> LedgerEntry:
        """Wait for a write that another call, perhaps in another process, has under way."""
        pause = 0.002
        while entry.deadline is not None:
            if time.time() > entry.deadline:
                await self.ledger.put(
                    entry := closed(entry, replace(recalled(entry), entry=None)), ["unknown"]
                )
                return replace(entry, fingerprint="")  # Its sender is gone, so there is no answer to share.
            await asyncio.sleep(pause := min(pause * 2, _LONGEST_PAUSE))
            entry = next(iter(await self.ledger.read({"id": entry.id})), entry)
        return entry

    async def _record(self, entry: LedgerEntry, outcome: Outcome, webhook_url: str | None = None) -> Outcome:
        """The caller gets the outcome even if the ledger fails now. The entry then stays unknown."""
        entry = closed(entry, outcome, webhook_url)
        try:
            if not await self.ledger.put(entry, ["unknown"]) and isinstance(outcome, Unknown):
                return recalled(next(iter(await self.ledger.read({"id": entry.id})), entry))
        except LedgerError as error:
            _logger.error("Entry %s stays unknown, though it ended as %s. %s", entry.id, entry.outcome, error)
        return replace(outcome, entry=entry)


def _same_call(request: Request, facts: Facts) -> LedgerEntry | None:
    for entry in facts.entries:
        answered = request.approval and entry.id == request.approval.id and entry.outcome not in _UNSENT
        if answered or not set(request.claims).isdisjoint(entry.claims):
            return entry
    return None


def _as_first_tried(entry: LedgerEntry, request: Request) -> LedgerEntry:
    """The engine's record was read after the first try, so a delivery in it can be that try's own."""
    since = next((own.sent_at for own in request.run.entries if not own.id), entry.sent_at)
    delivered = entry.earlier and entry.earlier.is_delivered()
    return replace(entry, sent_at=since, earlier=None if delivered else entry.earlier)


def _in_flight(entry: LedgerEntry, facts: Facts) -> LedgerEntry | None:
    """Whether the engine's idempotency gate holds during a first delivery is not published."""
    flights = {claim for claim in entry.claims if claim.startswith(FLIGHT)}
    return next((other for other in facts.entries if not flights.isdisjoint(other.claims)), None)
