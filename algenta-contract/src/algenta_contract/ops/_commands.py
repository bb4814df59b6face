"""What each command does.

Those that need only the ledger go straight to it. So they start without loading the MCP SDK, and a wrong
address, key or webhook in the operator's shell cannot stand in the way of a pause.
"""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar, cast

import algenta_contract as api

from ..config._checks import moment
from ..ledger._databases import LEDGER_VARIABLE, resolve_url
from ..ledger._entries import read_entries
from ..ledger._queries import list_pauses, set_paused
from ..ledger._store import Store, Work, store_at
from ..ledger._tables import CALLS_MATTER_FOR, Search, Transaction
from ..types._profiles import LOG_DECISION, SIMULATE, ToolProfile
from . import _text

if TYPE_CHECKING:
    from .._gateway import Gateway

T = TypeVar("T")

PAGE = 1000
_WAIT_SECONDS = 10
_LEDGER_SECONDS = 60  # The first use of an older ledger migrates it.


@dataclass(frozen=True)
class Result:
    """What a command found: as JSON values, and as lines for a person. Only one of the two is read."""

    ok: bool
    data: Any
    lines: Iterable[str]


def check(profile: ToolProfile, webhook_env: str | None) -> Result:
    """Check a toolset that takes its settings from the environment."""
    report = _check(webhook_env, profile=profile)
    return Result(report.ok, report.model_dump(), [str(report)])


def pending(tenant: str | None) -> Result:
    """List the orders that wait, the oldest first."""
    orders = _read(lambda txn: txn.orders(Search({"status": "pending", "tenant": tenant})))
    paused, now = _read(list_pauses), _open_ledger().now()
    lines = [_text.format_pending(order, now) for order in orders] or ["No order waits for approval."]
    if paused:
        lines.append(_text.wrap(_text.describe_pauses(paused)))
    return Result(True, {"orders": [order.to_dict() for order in orders], "paused": paused}, lines)


def approve(id: str, by: str, webhook_env: str | None) -> Result:
    """Send a pending order."""
    return _report(_open_orders(webhook_env).approve(id, by=by), "delivered")


def reject(id: str, by: str, reason: str | None) -> Result:
    """Close a pending order."""
    return _report(_open_orders().reject(id, by=by, reason=reason), "rejected")


def retry(id: str, by: str, webhook_env: str | None) -> Result:
    """Send an unknown or failed order again."""
    return _report(_open_orders(webhook_env).retry(id, by=by), "delivered")


def close(id: str, by: str, status: str, reason: str | None) -> Result:
    """Record what a person found out about an unknown or failed order."""
    return _report(_open_orders().close(id, delivered=status == "delivered", by=by, reason=reason), status)


def pause(tenant: str | None, *, paused: bool = True) -> Result:
    """Begin a pause. One in the wrong ledger, or for a mistyped name, stops nothing, so this says where."""
    store = _open_ledger()
    change = partial(set_paused, tenant=tenant, paused=paused)
    tenants = asyncio.run(store.write(change, "operator", _LEDGER_SECONDS, durable=True))
    lines = [_text.describe_pauses(tenants), f"Ledger: {store.database.path}"]
    searches = [Search({column: tenant}, limit=1) for column in ("tenant", "organization")]
    is_stranger = paused and tenant and not _read(lambda txn: any(read_entries(txn, s) for s in searches))
    if is_stranger:
        lines.append(f"This ledger has no entry of a tenant {tenant!r}. Check the spelling.")
    return Result(not is_stranger, {"paused": tenants}, map(_text.wrap, lines))


def resume(tenant: str | None) -> Result:
    """End one tenant's pause, or every pause."""
    return pause(tenant, paused=False)


def prune(before: datetime | None, user: str | None) -> Result:
    """Delete what is no longer needed."""
    count = _open_orders().prune(before=before, user=user)
    lines = [f"Orders deleted: {count}", "Open orders are kept, and so is whatever a limit still counts."]
    return Result(True, {"deleted": count}, lines)


def history(
    csv: bool, limit: int | None, since: datetime | None, until: datetime | None, **equal: str | None
) -> Result:
    """List the entries that match, oldest first: the newest so many, or all."""
    search = Search(equal, since=moment(since, "since"), until=moment(until, "until"))
    newest = _read(partial(read_entries, search=replace(search, limit=(limit or 0) + 1)))
    entries = newest[-limit:] if limit else _stream(search)
    notes = [] if newest else ["No entry matches."]
    if limit and len(newest) > limit:
        notes = ["", f"These are the newest {limit}. For more, raise --limit, or use --csv."]
    lines = _text.format_csv(entries) if csv else chain(map(_text.format_entry, entries), notes)
    return Result(bool(newest), (entry.to_dict() for entry in entries), lines)


def show(id: str) -> Result:
    """Tell the story of an order, or of a decision. Each organisation that has the id has its own."""
    search = Search({"id": id.strip()})
    if not _read(partial(read_entries, search=search)):
        search = Search({"decision_id": id.strip()})
    orders = {order.id: order for order in _read(lambda txn: txn.orders(search))}
    stories: dict[str, list[api.LedgerEntry]] = {}
    # An action's order is asked for before its decision is logged, but it ends the story.
    for entry in sorted(_read(partial(read_entries, search=search)), key=lambda entry: entry.id in orders):
        story = stories.setdefault(entry.organization, [])
        if entry.tool == LOG_DECISION and entry.run_id:
            evidence = {"organization": entry.organization, "run_id": entry.run_id, "tool": SIMULATE}
            story += _read(partial(read_entries, search=Search(evidence, until=entry.time, limit=1)))
        story.append(entry)
    data, lines = [], []
    for story in stories.values():
        own = [orders[entry.id] for entry in story if entry.id in orders]
        records = {"entries": [e.to_dict() for e in story], "orders": [order.to_dict() for order in own]}
        data.append({"decision_id": story[-1].decision_id, **records})
        lines += ["", f"Of the organisation {story[0].organization!r}:"] if len(stories) > 1 else []
        lines += [_text.format_entry(entry) for entry in story if entry.id not in orders]
        lines += [f"\n{_text.format_terms(order)}\n\n{_text.format_events(order)}" for order in own]
    text = "\n".join(lines).lstrip() or _text.wrap(f"The ledger has no entry for {id}.")
    return Result(bool(stories), data, [text])


def settle() -> Result:
    """Look up the unknowns of this key's organisation, and count those that remain."""
    settled, organization = [], None
    if _read(_find_unknowns):
        # A lookup that the key may not make finds nothing, which would read as if there were no record.
        for finding in _check().findings:
            if finding.status == "failed" and finding.name in ("settings", "address", "key"):
                raise api.AlgentaError(f"Nothing was looked up. {finding.message}")
        gateway = _build_gateway()
        settled = [entry for entry in gateway.wait(gateway.settle()) if entry.outcome != "unknown"]
        organization = gateway.wait(gateway.organization_on_record())
    left = _read(_find_unknowns)
    own = [entry for entry in left if entry.organization == organization]
    others = len(left) - len(own)

    lines = [f"Settled: {len(settled)}", *map(_text.format_entry, settled)]
    lines += [f"Still unknown: {len(own)}", *map(_text.format_entry, own)]
    if own:
        lines.append("The engine's records do not show these. Ask the receiver, then retry or close.")
    if others:
        lines.append(f"Unknown in other organisations: {others}. Run settle with their ALGENTA_API_KEY.")
    data = {"settled": [e.to_dict() for e in settled], "unknown": [e.to_dict() for e in own]}
    return Result(not left, data | {"other_keys": others}, lines)


def _find_unknowns(txn: Transaction) -> list[api.LedgerEntry]:
    """The unknown orders, and the recent other writes. Nobody can close those, so they must lapse.

    A lost simulation does no harm, and a write that is still under way is not lost.
    """
    search, now = Search({"status": "unknown"}), txn.now.timestamp()
    recent = txn.calls(replace(search, since=txn.now - CALLS_MATTER_FOR))
    calls = [call for call in recent if call.tool != SIMULATE and (call.lease_expires_at or 0) < now]
    return calls + [order.to_entry() for order in txn.orders(search)]


def _report(order: api.Order, wanted: str) -> Result:
    """The first answer to an order stands, so it may not be in the state that was asked for."""
    lines = [f"Order {order.id} is {order.status}.", _text.wrap(order.describe()), _text.format_events(order)]
    return Result(order.status == wanted, order.to_dict(), lines)


def _stream(search: Search) -> Iterator[api.LedgerEntry]:
    """Read a page at a time, each in a transaction of its own, so that a slow reader holds nothing up."""
    after = (0.0, "")
    while page := _read(partial(read_entries, search=replace(search, after=after, limit=PAGE))):
        yield from page
        after = page[-1].sent_at, page[-1].id


def _read(work: Work[T]) -> T:
    return cast(T, asyncio.run(_open_ledger().read(work, _LEDGER_SECONDS)))


def _open_ledger() -> Store:
    """The application's ledger. Only the application makes it, or a mistyped URL would give an empty one."""
    store = store_at(resolve_url(None))
    if not (store.is_ready or asyncio.run(store.read(lambda txn: True, _LEDGER_SECONDS))):
        raise api.LedgerError(
            f"There is no ledger in {store.database.path or 'memory'}. Set {LEDGER_VARIABLE} to the "
            "application's, or if it uses the default ledger, run this as its user. In sqlite:///ledger.db "
            "the path is relative; an absolute one takes four slashes."
        )
    return store


def _open_orders(webhook_env: str | None = None) -> "api.Orders":
    _open_ledger()
    gateway = _build_gateway(webhook_env)
    return api.Orders(lambda caller: gateway)


def _check(webhook_env: str | None = None, **settings: Any) -> "api.CheckReport":
    from ..adapter import Gateway, check  # noqa: PLC0415  Slow to import.

    return Gateway.wait(check(lambda: _build_gateway(webhook_env, read_timeout=_WAIT_SECONDS, **settings)))


def _build_gateway(webhook_env: str | None = None, **settings: Any) -> "Gateway":
    from ..adapter import Gateway, Settings  # noqa: PLC0415  Slow to import.

    guardrails = api.Guardrails(webhook_url_env=webhook_env)
    return Gateway(Settings(guardrails=guardrails, connect_timeout=_WAIT_SECONDS, **settings), sees_all=True)
