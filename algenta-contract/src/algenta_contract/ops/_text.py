"""Entries as lines for a person."""

from collections.abc import Iterator, Sequence

from ..types._entry import LedgerEntry
from ..types._pending import format_numbers, printable
from ..types._profiles import LOG_DECISION, SIMULATE

_HEADINGS = ("TIME (UTC)", "TOOL", "OUTCOME", "ID", "USER", "REQUEST", "DETAIL")
_LONGEST_DETAIL = 60
_EXECUTIONS = {
    "delivered": "Delivered",
    "failed": "Sent, but the webhook refused it",
    "blocked": "Denied by a gate",
    "unknown": "Sent, with an unknown outcome. `algenta-ops settle` looks it up",
    "pending": "Waiting for approval",
    "rejected": "Rejected",
    "refused": "Not sent",
    "error": "Not executed",
}


def table(entries: Sequence[LedgerEntry]) -> list[str]:
    """One line for each entry, under headings. Ids are whole, so that they can be copied."""
    rows = [[printable(cell or "-") for cell in row] for row in (_HEADINGS, *map(_row, entries))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows] if entries else []


def story(entries: Sequence[LedgerEntry]) -> Iterator[str]:
    """A paragraph for each entry, which leaves out what an earlier one has said of the decision."""
    said: dict[str, object] = {}
    for entry in entries:
        decision = {
            "Action": entry.action,
            "Rationale": entry.rationale,
            "Simulated": entry.inputs,
            "Numbers": format_numbers(entry.numbers),
            "Simulations": entry.simulations and f"{entry.simulations} in the run",
            "Request": entry.request_id,
            "Trace": entry.trace_id,
        }
        receipt = entry.receipt
        lines = {
            "Asked by": entry.user,
            "Evidence": (entry.run_id or "none") if entry.tool == LOG_DECISION else None,
            **{name: value for name, value in decision.items() if said.get(name) != value},
            "Approved by": entry.approved_by or (_approved(entry) and "someone who was not named"),
            "Rejected by": entry.rejected_by,
            "Destination": entry.destination,
            "Metadata": entry.metadata,
            "Gate": entry.gate,
            "Reason": entry.message,
            "Webhook": receipt and receipt.response_code and f"answered {receipt.response_code}",
            "Executed at": receipt and receipt.executed_at,
            "Policy": receipt and receipt.policy_snapshot_id,
            "Overridden": receipt and receipt.safety_overridden and "an operator lifted the safety gates",
            "Read back": receipt and receipt.read_back and "from the engine's record, as the reply was lost",
        }
        said |= {name: value for name, value in decision.items() if value}
        yield from ("", f"{_time(entry)} UTC  {_headline(entry)}")
        yield from (f"  {name + ':':<13}{printable(value)}" for name, value in lines.items() if value)


def _approved(entry: LedgerEntry) -> bool:
    return entry.pending is not None and entry.outcome not in ("pending", "rejected")


def _headline(entry: LedgerEntry) -> str:
    if entry.tool == SIMULATE:
        return f"Simulated as {entry.run_id}"
    if entry.tool == LOG_DECISION:
        return "Logged"
    return (entry.destination and _EXECUTIONS.get(entry.outcome)) or f"{entry.tool}: {entry.outcome}"


def _row(entry: LedgerEntry) -> tuple[str | None, ...]:
    details = (
        entry.gate and f"{entry.gate} gate",
        entry.approved_by and f"approved by {entry.approved_by}",
        entry.rejected_by and f"rejected by {entry.rejected_by}",
        entry.message if entry.outcome in ("error", "refused") else entry.action,
    )
    detail = "; ".join(filter(None, details))
    detail = detail if len(detail) <= _LONGEST_DETAIL else f"{detail[: _LONGEST_DETAIL - 3]}..."
    subject = entry.decision_id or entry.run_id
    return _time(entry), entry.tool, entry.outcome, subject, entry.user, entry.request_id, detail


def _time(entry: LedgerEntry) -> str:
    return f"{entry.time:%Y-%m-%d %H:%M:%S}"
