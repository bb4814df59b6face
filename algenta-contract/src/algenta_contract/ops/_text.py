"""Orders and entries as text: for a person in 80 columns, as JSON and as CSV."""

import csv
import json
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from types import SimpleNamespace

from ..ledger._queries import EVERY_TENANT
from ..types._entry import LedgerEntry
from ..types._order import Order
from ..types._pending import format_numbers, printable

_WIDTH = 80
_CSV_COLUMNS = (
    *("time", "id", "tool", "outcome", "tenant", "user", "request_id", "action", "arguments", "amount"),
    *("decision_id", "run_id", "destination", "approved_by", "rejected_by", "gate", "message"),
)


def wrap(text: str, indent: int = 2, max_lines: int | None = None) -> str:
    """Break text into lines that a terminal will not obey. Later ones are indented, so none can be forged."""
    wrapper = textwrap.TextWrapper(_WIDTH, "", " " * indent, break_on_hyphens=False, max_lines=max_lines)
    return wrapper.fill(printable(text))


def describe_pauses(tenants: Sequence[str]) -> str:
    """Say for whom orders are paused."""
    names = "all tenants" if EVERY_TENANT in tenants else ", ".join(tenants)
    return f"Orders are paused for {names}." if tenants else "Orders are not paused."


def format_pending(order: Order, now: datetime) -> str:
    """What an approver needs at a glance. The arguments are whole, because they are what is approved."""
    waited, left = _format_duration(now - order.created_at), _format_duration(order.expires_at - now)
    amount = None if order.amount is None else f"{order.amount:,.15g}"
    facts = _join(amount=amount, verdict=order.evidence.recommendation, user=order.user, tenant=order.tenant)
    return _format_block(f"{order.id}  has waited {waited}, expires in {left}", order.describe(), facts)


def format_entry(entry: LedgerEntry) -> str:
    """A line with the entry's id, and its details below."""
    subject = entry.id if entry.destination else entry.decision_id or entry.run_id
    detail = f"{entry.action} {printable(entry.arguments or '')}" if entry.action else ""
    people = {"approved by": entry.approved_by, "rejected by": entry.rejected_by}
    return _format_block(
        f"{entry.time:%Y-%m-%d %H:%M:%S}  {entry.tool}  {entry.outcome}  {subject or ''}",
        detail or format_numbers(entry.numbers),
        _join(user=entry.user, tenant=entry.tenant, request=entry.request_id, gate=entry.gate, **people),
        entry.outcome in ("error", "refused") and entry.message,
        max_lines=3,
    )


def format_terms(order: Order) -> str:
    """What was ordered, by whom, and on which evidence."""
    return "\n".join(wrap(line, len("Simulations: ")) for line in str(order.to_pending()).splitlines())


def format_events(order: Order) -> str:
    """Each move at its own time, and what the engine said of the last."""
    blocks = [
        _format_block(f"{e.time:%Y-%m-%d %H:%M:%S} UTC  {e.status:<9}  {_join(by=e.by)}", e.reason)
        for e in order.events
    ]
    facts: dict[str, object] = {"gate": order.denial and order.denial.gate}
    if receipt := order.receipt:
        facts = {"the webhook answered": receipt.response_code, "policy": receipt.policy_snapshot_id}
        facts["read back from"] = "the engine's record" if receipt.read_back else None
    return "\n".join(filter(None, [*blocks, _format_block("", _join(**facts))]))


def format_json(data: object) -> Iterator[str]:
    """JSON in printable ASCII. An iterator is written as it is read, an item a line."""
    if not isinstance(data, Iterator):
        yield json.dumps(data, indent=2)
        return
    line = "["
    for place, item in enumerate(data):
        yield line + ("," if place else "")
        line = json.dumps(item)
    yield f"{line}\n]"


def format_csv(entries: Iterable[LedgerEntry]) -> Iterator[str]:
    """A heading, and a line for each entry."""
    # `writerow` gives back what `write` does.
    format_row = csv.writer(SimpleNamespace(write=str), lineterminator="").writerow
    yield format_row(_CSV_COLUMNS)
    for entry in entries:
        yield format_row([_format_cell(getattr(entry, column)) for column in _CSV_COLUMNS])


def _format_cell(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str | dict):
        return value
    text = printable(value or "")
    return f"'{text}" if unicodedata.normalize("NFKC", text).lstrip().startswith(tuple('=+-@"')) else text


def _format_block(heading: str, *details: object, max_lines: int | None = None) -> str:
    lines = [heading, *(f"    {detail}" for detail in details if detail)]
    return "\n".join(wrap(line, 6, max_lines) for line in lines if line)


def _join(**facts: object) -> str:
    return ", ".join(f"{name} {value}" for name, value in facts.items() if value is not None)


def _format_duration(span: timedelta) -> str:
    hours, minutes = divmod(max(int(span.total_seconds()), 0) // 60, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
