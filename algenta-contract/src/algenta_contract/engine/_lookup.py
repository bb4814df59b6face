"""Reading the engine's records: whose a key is, what a decision says, and what became of a lost write.

Nothing here compares the engine's clock with ours to the minute. A record is known by what it says.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from ..types import _json
from ..types._asks import DecisionRecord
from ..types._calls import Data, Failed, Outcome, Unknown
from ..types._entry import Evidence, LedgerEntry
from ..types._errors import AlgentaError, ConfigurationError, Fault
from ..types._outcomes import ExecutionReceipt
from ..types._profiles import NUMBERS
from ..types._secrets import REDACTED, digest_url
from ..types._values import read_time
from ._client import NOT_OFFERED, EngineClient

T = TypeVar("T")

LOOK_SECONDS = 15.0
PAUSES = (0, 0.1, 0.2, 0.5, 1, 2, 3, 3, 4)
_ONE_LOOK = 1 / 3  # Of the time for looking, so that a look which stalls leaves time for the next.
_PAGE, _MOST_PAGES = 200, 5
_CLOCKS_DIFFER_BY = 24 * 3600
_NOT_FOR_THIS_KEY = (403, NOT_OFFERED)


async def read_organization(client: EngineClient) -> str | None:
    """The key's organisation, or `None` if the engine does not offer to tell. Raises if it did not answer."""
    match outcome := await client.read("get_me", {}):
        case Data(value={"org": {"id": str() | int() as organization}}):
            return str(organization)
        case Failed() if outcome.http_status not in (404, *_NOT_FOR_THIS_KEY):
            raise _as_error(outcome, "The key's organisation could not be read.")
    return None


async def read_record(client: EngineClient, decision_id: str | None) -> DecisionRecord:
    """A decision's record. It is blank if the engine does not offer records. Raises if it did not answer."""
    match outcome := await client.read("get_decision", {"decision_id": decision_id}):
        case Data(value=dict(record)):
            logged_at, url = read_time(record.get("created_at")), record.get("execution_webhook_url")
            evidence = Evidence(decision_id=decision_id, simulated_at=logged_at, **read_decision(record))
            return DecisionRecord(evidence, _read_receipt(decision_id, record), url and digest_url(str(url)))
        case Failed(http_status=404):
            return DecisionRecord(Evidence(), problem=outcome.text)
        case Failed() if outcome.http_status in _NOT_FOR_THIS_KEY:
            return DecisionRecord(problem=outcome.text)
    raise _as_error(outcome, "The decision could not be read.")


async def find_decision(client: EngineClient, entry: LedgerEntry, others: set[str | None]) -> Data | None:
    """The result that a lost `log_decision` would have given, if the engine has its decision.

    The list has no `run_id` and no search, so each row with this action and confidence is fetched.

    Args:
        others: The decisions that are known not to be this one. More are added.
    """
    for page in range(1, _MOST_PAGES + 1):
        rows = await _list_decisions(client, page)
        for row in rows:
            if (read_time(row.get("created_at")) or entry.sent_at) < entry.sent_at - _CLOCKS_DIFFER_BY:
                return None
            decision_id = str(row.get("id"))
            if decision_id in others or not entry.could_be(Evidence(**read_decision(row))):
                continue
            logged = (await read_record(client, decision_id)).evidence
            if logged and logged.run_id == entry.run_id:
                kept = {name: row.get(name) for name in ("chosen_action", "confidence", "created_at")}
                return Data(_json.dump({"decision_id": decision_id, **kept, "read_back": True}))
            others.add(decision_id)
        if len(rows) < _PAGE:
            break
    return None


async def send_or_look_up(
    send: Coroutine[Any, Any, Outcome], look: Callable[[], Awaitable[Outcome | None]], timeout: float
) -> Outcome:
    """Send a write, and look it up if its answer is lost, or so late that the time would run out."""
    deadline = time.monotonic() + timeout

    def get_answer() -> Outcome | None:
        return sending.result() if sending.done() and not isinstance(sending.result(), Unknown) else None

    async def get_answer_or_look() -> Outcome | None:
        return get_answer() or await look()

    async with asyncio.TaskGroup() as group:
        sending = group.create_task(send)
        await asyncio.wait([sending], timeout=timeout - min(LOOK_SECONDS, timeout / 3))
        outcome = get_answer() or await keep_looking(get_answer_or_look, deadline - time.monotonic())
        if outcome:
            sending.cancel()
    return outcome or sending.result()


async def keep_looking(look: Callable[[], Awaitable[T | None]], seconds: float) -> T | None:
    """Look again and again, because the engine may still be at work."""
    seconds = min(seconds, LOOK_SECONDS)
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            for pause in PAUSES:
                await asyncio.sleep(pause)
                with suppress(TimeoutError, AlgentaError):
                    if found := await asyncio.wait_for(look(), max(seconds * _ONE_LOOK, 1)):
                        return found
    return None


def read_decision(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The evidence in a decision's record, or in the arguments of `log_decision`."""
    texts = {"run_id": "run_id", "action": "chosen_action", "rationale": "rationale"}
    words = {name: as_text(fields.get(source)) for name, source in texts.items()}
    return {**words, "numbers": read_numbers(fields)}


def read_numbers(fields: Mapping[str, Any]) -> dict[str, float]:
    """Those of a decision's numbers that are finite numbers."""
    numbers = {name: fields[name] for name in NUMBERS if type(fields.get(name)) in (int, float)}
    return {name: number for name, number in numbers.items() if abs(number) < 1e308}


def as_text(value: object) -> str | None:
    """An id or a word of the engine's, which does not say of what type it is."""
    return None if value is None else str(value)


async def _list_decisions(client: EngineClient, page: int) -> list[dict[str, Any]]:
    match await client.read("list_decisions", {"page": page, "limit": _PAGE}):
        case Data(value={"decisions": list(rows)}):
            return [row for row in rows if isinstance(row, dict)]
    return []


def _read_receipt(decision_id: str | None, record: Mapping[str, Any]) -> ExecutionReceipt | None:
    """The receipt that a record amounts to. A null status proves nothing."""
    if record.get("execution_status") not in ("delivered", "failed"):
        return None
    kept = {name: record.get(name) for name in ("execution_status", "executed_at")}
    kept["response_code"] = record.get("execution_response_code")
    ours = {"decision_id": decision_id, "webhook_url": REDACTED, "read_back": True}
    return ExecutionReceipt.from_payload(ours | kept)


def _as_error(outcome: Outcome, subject: str) -> AlgentaError:
    if isinstance(outcome, Failed) and outcome.recoverable_by == "developer":
        return ConfigurationError(outcome.text)
    return Fault(f"Nothing was sent. {subject} {outcome.text[:1000]}", may_have_acted=False)
