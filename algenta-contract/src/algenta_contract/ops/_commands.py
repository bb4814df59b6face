"""What each command finds out."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._gateway import Gateway
from ..config._guardrails import Guardrails
from ..config._settings import Settings
from ..ledger import LEDGER_VARIABLE, Ledger
from ..types._entry import LedgerEntry
from ..types._errors import AlgentaError, ConfigurationError, LedgerError
from ..types._profiles import SIMULATE, ToolProfile
from ._text import story, table

MOST_ENTRIES = 1_000_000
_WAIT_SECONDS = 10


class Result(NamedTuple):
    """What a command found: as JSON values, and as lines for a person."""

    ok: bool
    data: Any
    lines: Sequence[str]


def check(profile: ToolProfile, webhook_env: str | None) -> Result:
    """The check of a toolset that takes its settings from the environment."""
    report = Gateway.wait(
        Gateway.check(lambda: _gateway(profile=profile, guardrails=Guardrails(webhook_url_env=webhook_env)))
    )
    return Result(report.ok, report.model_dump(), str(report).splitlines())


def history(limit: int, **wanted: str | None) -> Result:
    """The newest entries that match, oldest first."""
    found = _whole_ledger().find(**wanted, limit=limit + 1)
    entries = found[-limit:]
    lines = table(entries) if entries else ["No entry matches."]
    if len(found) > limit:
        lines += ["", f"These are the newest {limit}. For more, raise --limit."]
    return Result(bool(entries), _plain(entries), lines)


def show(decision_id: str) -> Result:
    """A decision's entries, with its simulation's. Each engine and key that has the id has its own story."""
    ledger, decision_id = _whole_ledger(), decision_id.strip()
    stories: dict[str, list[LedgerEntry]] = {}
    for entry in ledger.find(decision_id=decision_id):
        entries = stories.setdefault(entry.scope, [])
        if entry.run_id and all(other.run_id != entry.run_id for other in entries):
            evidence = ledger.store.select({"scope": entry.scope, "run_id": entry.run_id, "tool": SIMULATE})
            entries += [other for other in evidence if other.sent_at <= entry.sent_at][-1:]
        entries.append(entry)
    lines = []
    for place, entries in enumerate(stories.values(), 1):
        which = f" ({place} of {len(stories)}: each is of another key or engine)" * (len(stories) > 1)
        lines += ["", f"Decision {decision_id}{which}", *story(entries)]
    data = [{"decision_id": decision_id, "entries": _plain(entries)} for entries in stories.values()]
    return Result(bool(stories), data, lines[1:] or [f"The ledger has no entry for {decision_id}."])


def settle() -> Result:
    """Look up this key's unknowns, and count those that remain."""
    ledger, gateway = _whole_ledger(), _gateway()
    looked_up = []
    if gateway.ledger.store.select({"outcome": "unknown", "scope": (scope := gateway.path.sender.scope)}, 1):
        # A lookup that fails finds nothing, which would read as if the engine had no record.
        for finding in Gateway.wait(Gateway.check(lambda: gateway)).findings:
            if finding.status == "failed" and finding.name in ("address", "key"):
                raise AlgentaError(f"Nothing was looked up. {finding.message}")
        looked_up = Gateway.wait(gateway.settle())
    settled = [entry for entry in looked_up if entry.outcome != "unknown"]
    # A lost simulation does no harm, and a write that is still under way is not lost.
    left = [
        entry
        for entry in ledger.find(outcome="unknown")
        if entry.tool != SIMULATE and (entry.deadline or 0) < time.time()
    ]
    own = [entry for entry in left if entry.scope == scope]
    others = len(left) - len(own)

    lines = [f"Settled: {len(settled)}", *table(settled), f"Still unknown: {len(own)}", *table(own)]
    if own:
        lines += ["The engine's records do not show these. Check at the receiver before you repeat one."]
    lines += [f"Unknown under other keys or addresses: {others}"]
    if others:
        lines += [
            "Run settle with their ALGENTA_API_KEY and ALGENTA_BASE_URL. "
            "`algenta-ops history --outcome unknown` lists them."
        ]
    return Result(not left, {"settled": _plain(settled), "unknown": _plain(own), "other_keys": others}, lines)


def _gateway(**settings: Any) -> Gateway:
    return Gateway(Settings(connect_timeout=_WAIT_SECONDS, read_timeout=_WAIT_SECONDS, **settings))


def _whole_ledger() -> Ledger:
    """Reading would make the tables, and so turn a mistyped URL into an empty ledger."""
    if not (ledger := Ledger()).in_database:
        raise ConfigurationError(
            f"Set {LEDGER_VARIABLE} to the database that the application's ledger is in, such as "
            "sqlite:///ledger.db. Without one, its ledger is in its own memory, which this cannot read."
        )
    if not ledger.store.probe():
        raise LedgerError(
            f"There is no ledger at {LEDGER_VARIABLE} yet. Check that the application has the same URL. "
            "sqlite:///ledger.db is in the current folder; an absolute path takes four slashes."
        )
    return ledger


def _plain(entries: Sequence[LedgerEntry]) -> list[dict[str, Any]]:
    return [entry.to_dict() for entry in entries]
