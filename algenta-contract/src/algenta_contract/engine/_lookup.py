"""Asking the engine what became of a write whose answer was lost."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from ..ledger._entries import receipt_in
from ..types import _json
from ..types._calls import Data, Executed, Outcome, Request, Send, Unknown
from ..types._entry import LedgerEntry
from ..types._outcomes import ExecutionReceipt
from ..types._profiles import EXECUTE_DECISION, LOG_DECISION

Read = Callable[[str, dict[str, Any]], Awaitable[Outcome]]
"""One of the adapter's own reads. It needs no profile and leaves no audit record."""

LOOK_SECONDS = 15.0
PAUSES = (0, 0.1, 0.2, 0.5, 1, 2, 3, 3, 4)
_CLOCKS_DIFFER_BY = timedelta(minutes=1)
_SAME_MOMENT = timedelta(seconds=1)
_PAGE = 200
_STALLED_AFTER = 0.2  # Of the time for looking.


class Lookup:
    """Looks for one write in the engine's records.

    Args:
        entry: The write's entry.
        others: The other entries of its decision or simulation, whose effects are not this write's.
        read: Reads from the engine.
    """

    def __init__(self, entry: LedgerEntry, others: Sequence[LedgerEntry], read: Read) -> None:
        self._entry, self._read = entry, read
        others = [other for other in others if other.id != entry.id]
        receipts = [entry.earlier, *(o.receipt for o in others if o.decision_id == entry.decision_id)]
        self._earlier = [receipt for receipt in receipts if receipt]
        self._not_it = {other.decision_id for other in others if other.tool == LOG_DECISION}
        self.possible = entry.tool == EXECUTE_DECISION or (entry.tool == LOG_DECISION and bool(entry.run_id))

    async def once(self) -> Outcome | None:
        """The write's outcome, if the records show it now."""
        if not self.possible:
            return None
        return await (self._execution() if self._entry.tool == EXECUTE_DECISION else self._decision())

    async def within(self, seconds: float) -> Outcome | None:
        """Keep looking, as the engine may still be at work. A look that stalls does not hold up the next."""
        seconds, pauses = min(seconds, LOOK_SECONDS), list(PAUSES if self.possible else ())
        looks: set[asyncio.Future[Outcome | None]] = set()
        try:
            async with asyncio.timeout(seconds):
                while pauses or looks:
                    if pauses:
                        await asyncio.sleep(pauses.pop(0))
                        looks.add(asyncio.ensure_future(self.once()))
                    done, looks = await asyncio.wait(
                        looks, timeout=seconds * _STALLED_AFTER, return_when=asyncio.FIRST_COMPLETED
                    )
                    if found := next(filter(None, (look.result() for look in done)), None):
                        return found
        except TimeoutError:
            pass
        finally:
            for look in looks:
                look.cancel()
        return None

    async def _execution(self) -> Outcome | None:
        record = await self._get("get_decision", decision_id=self._entry.decision_id)
        if not (payload := receipt_in(record)):
            return None
        found = Executed(payload | {"decision_id": self._entry.decision_id})
        if self._is_older(payload["executed_at"]) or any(_same(found.execution, e) for e in self._earlier):
            return None
        return found

    async def _decision(self) -> Outcome | None:
        """The list has no `run_id` and no search, so each recent row with this action is fetched."""
        for page in itertools.count(1):
            rows = (await self._get("list_decisions", page=page, limit=_PAGE)).get("decisions")
            for row in (row for row in rows if isinstance(row, dict)) if isinstance(rows, list) else ():
                if self._is_older(row.get("created_at")):
                    return None
                same_action = str(row.get("chosen_action")).strip() == str(self._entry.action).strip()
                if same_action and (decision_id := str(row.get("id"))) not in self._not_it:
                    record = await self._get("get_decision", decision_id=decision_id)
                    if record.get("run_id") == self._entry.run_id:
                        kept = ("chosen_action", "expected_value", "confidence", "created_at")
                        logged = {name: record.get(name) for name in kept}
                        return Data(_json.dump({"decision_id": decision_id, **logged, "read_back": True}))
                    if record:
                        self._not_it.add(decision_id)
            if not isinstance(rows, list) or len(rows) < _PAGE:
                break
        return None

    async def _get(self, tool: str, **arguments: Any) -> dict[str, Any]:
        match await self._read(tool, arguments):
            case Data(value=dict(payload)):
                return payload
        return {}

    def _is_older(self, stamp: object) -> bool:
        moment = _moment(stamp)
        return moment is not None and moment < self._entry.time - _CLOCKS_DIFFER_BY


def settled(send: Send, lookup: Lookup, timeout: float) -> Send:
    """A layer that looks a write up if its answer is lost, or so late that the time would run out."""

    async def layer(request: Request) -> Outcome:
        deadline = time.monotonic() + timeout
        sending = asyncio.ensure_future(send(request))
        looking = None
        try:
            await asyncio.wait([sending], timeout=timeout - min(LOOK_SECONDS, timeout / 3))
            if sending.done() and not isinstance(sending.result(), Unknown):
                return sending.result()
            looking = asyncio.ensure_future(lookup.within(deadline - time.monotonic()))
            await asyncio.wait([sending, looking], return_when=asyncio.FIRST_COMPLETED)
            if not sending.done() and (found := looking.result()):
                return found
            outcome = await sending
            return (await looking or outcome) if isinstance(outcome, Unknown) else outcome
        finally:
            for task in filter(None, (sending, looking)):
                task.cancel()

    return layer if lookup.possible else send


def _same(one: ExecutionReceipt, other: ExecutionReceipt) -> bool:
    """Whether two receipts could be of one execution. The record keeps only the latest."""
    first, second = _moment(one.executed_at), _moment(other.executed_at)
    close = first is None or second is None or abs(first - second) <= _SAME_MOMENT
    return close and one.execution_status == other.execution_status


def _moment(stamp: object) -> datetime | None:
    try:
        moment = datetime.fromisoformat(str(stamp))
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
