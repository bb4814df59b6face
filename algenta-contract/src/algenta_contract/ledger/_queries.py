"""What the rules ask the ledger: an order's history, a simulation or a decision, and the pauses."""

from collections.abc import Sequence

from ..types._asks import Ask, History
from ..types._entry import LedgerEntry
from ..types._order import Order
from ..types._profiles import SIMULATE
from ._index import budget_ranges, key
from ._tables import CALLS, INDEX, ORDERS, PAUSES, Search, Transaction, searchable

EVERY_TENANT = "*"
"""Stands for all tenants in the table of pauses."""

_NEWEST = 10
_MOST_SIMULATIONS = 100
_LISTED = f"FROM {INDEX} WHERE organization = ? AND key = ? AND (expires IS NULL OR expires > ?)"


def read_history(txn: Transaction, ask: Ask, max_executions: int | None) -> History:
    """The history of an ask. What a limit or a budget counts is read only if there is one."""
    draft, now = ask.draft, txn.now.timestamp()
    organization, tenant = draft.organization, draft.tenant
    twins = [(), ("open",)] if draft.request_id is None else [("no request",), ("open",)]
    twins += [(scope,) for scope in ask.limited_scopes]
    kinds = ["rejected"] if draft.declared else ["rejected", "in doubt"]
    same_decision, alike, related = listed_under(
        txn,
        organization,
        [key("decision", draft.decision_id)] if draft.decision_id else [],
        [key(tenant, "twin", draft.twin_key, *parts) for parts in twins],
        [key(tenant, kind, scope) for kind in kinds for scope in ask.scopes],
    )
    mentioned = filter(None, map(txn.order, ask.request.run.earlier_orders))
    related += [o for o in mentioned if (o.organization, o.tenant) == (organization, tenant)]
    count = f"SELECT count(*) FROM (SELECT 1 {_LISTED} LIMIT ?) AS counted"
    executions = [
        txn.value(count, organization, key(tenant, "executed", scope), now, max_executions)
        for scope in (ask.limited_scopes if max_executions else ())
    ]
    previous = ask.request.previous_order
    return History(
        tuple(same_decision),
        tuple(order for order in alike if order.status != "blocked" or not _is_superseded(txn, order)),
        tuple(related),
        executions=max(executions, default=0),
        spent=sum_spent(txn, draft),
        paused=is_paused(txn, draft),
        has_previous_order=previous is None or txn.order(previous) is not None,
    )


def sum_spent(txn: Transaction, order: Order) -> float:
    """What the budget of an order counts for its tenant."""
    if order.budget_seconds is None or order.amount is None:
        return 0
    now = txn.now.timestamp()
    ranges = budget_ranges(order.tenant, now - order.budget_seconds, now)
    one = f"SELECT amount FROM {INDEX} WHERE organization = ? AND key = ? AND time > ? AND time <= ?"
    query = f"SELECT sum(amount) FROM ({' UNION ALL '.join([one] * len(ranges))}) AS counted"
    return txn.value(query, *(value for part in ranges for value in (order.organization, *part))) or 0


def _is_superseded(txn: Transaction, denied: Order) -> bool:
    """Whether another order has since used a denied one's decision, which then cannot serve a twin."""
    [orders] = listed_under(txn, denied.organization, [key("decision", denied.decision_id)])
    return any(order.status not in ("blocked", "cancelled", "expired") for order in orders)


def listed_under(txn: Transaction, organization: str, *groups: Sequence[str]) -> list[list[Order]]:
    """For each group of keys, the newest orders under them, newest first. It takes one statement."""
    newest = f"(SELECT order_id, time {_LISTED} ORDER BY time DESC LIMIT {_NEWEST}) AS newest"
    keys = [(place, one) for place, group in enumerate(groups) for one in group]
    query = " UNION ".join(
        f"SELECT {place}, newest.time, body FROM {newest} JOIN {ORDERS} ON id = order_id" for place, _ in keys
    )
    values = (value for _, one in keys for value in (organization, one, txn.now.timestamp()))
    found: list[list[Order]] = [[] for _ in groups]
    for place, _, body in sorted(txn.execute(query, *values).fetchall(), reverse=True):
        found[place].append(txn.load_order(organization, body))
    return found


def is_paused(txn: Transaction, order: Order) -> bool:
    """Whether an operator has paused all tenants, or this order's, by its name or its organisation."""
    names = map(searchable, (EVERY_TENANT, order.tenant, order.organization))
    return bool(txn.value(f"SELECT 1 FROM {PAUSES} WHERE tenant IN (?, ?, ?)", *names))


def set_paused(txn: Transaction, tenant: str | None, *, paused: bool) -> list[str]:
    """Begin or end a pause, and give the tenants that are paused now. With no tenant, this is for all."""
    name = searchable(tenant or EVERY_TENANT)
    txn.execute(f"DELETE FROM {PAUSES} WHERE tenant = ? OR ? = 1", name, int(not (paused or tenant)))
    if paused:
        txn.execute(f"INSERT INTO {PAUSES} VALUES (?)", name)
    return list_pauses(txn)


def list_pauses(txn: Transaction) -> list[str]:
    """The tenants that are paused."""
    return [tenant for (tenant,) in txn.execute(f"SELECT tenant FROM {PAUSES} ORDER BY tenant").fetchall()]


def latest_entry(
    txn: Transaction, tool: str, wanted: dict[str, str], carried: LedgerEntry | None = None
) -> LedgerEntry | None:
    """The newest successful call of a tool with these values. An engine that was reset gives its ids again.

    Args:
        carried: An entry that a durable workflow brings along from another worker's ledger.
    """
    if stored := txn.calls(Search({**wanted, "tool": tool, "status": "ok"}, limit=1)):
        return stored[0]
    return carried if carried and carried.tool == tool and wanted.items() <= dict(carried).items() else None


def count_simulations(
    txn: Transaction, organization: str, agent_runs: set[str | None], request_id: str | None
) -> int:
    """The most simulations that one of these agent runs, or the request, has among its latest calls."""
    counts = []
    for column, value in [*(("agent_run", run) for run in agent_runs), ("request_id", request_id)]:
        latest = f"SELECT * FROM {CALLS} WHERE {column} = ? ORDER BY time DESC LIMIT ?"
        query = f"SELECT count(*) FROM ({latest}) AS c WHERE (tool, status, organization) = (?, 'ok', ?)"
        counts.append(txn.value(query, searchable(value), _MOST_SIMULATIONS, SIMULATE, organization))
    return int(max(counts))
