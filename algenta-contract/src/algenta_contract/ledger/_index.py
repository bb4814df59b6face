"""The keys under which the rules find an order.

Each question that a rule asks is one key: "the twins in this request", "what this tenant has spent". An order
is listed under the keys that its state answers to, and listed anew at each move. So every question is one
short range of one index, however many orders a request or a tenant has.

A budget's range would be as long as its period is busy. So what was spent is also totalled for each quarter
of an hour, and only the period's first quarter is added up order by order.
"""

import math
from collections.abc import Iterator

from ..types import _json
from ..types._order import Order

Row = tuple[str, str, float, str, float | None, float | None]
"""The organisation, the key, the time, the order's id, when the row stops counting, and the amount."""

_QUARTER_HOUR = 900
_USES_THE_LIMIT = ("pending", "sending", "delivered", "failed", "unknown")
_LIMITED = ("run:", "request:")
_BOUND = (*_LIMITED, "conversation:")


def key(*parts: str | None) -> str:
    """One key. Those of a tenant start with its name; those of the whole organisation have none."""
    return _json.digest(*parts)


def index_rows(order: Order) -> list[Row]:
    """The order's rows. A pending order is dated at its expiry, so that a budget can leave it out then."""
    expires = order.expires_at.timestamp() if order.status == "pending" else None
    time = expires or order.events[-1].time.timestamp()
    lasting = [key("decision", order.decision_id)]
    lasting += [key(scope) for scope in order.asked_in if scope.startswith("question:")]
    rows: list[Row] = [(order.organization, one, time, order.id, None, None) for one in lasting]
    for parts in _tenants_keys(order):
        rows.append((order.organization, key(order.tenant, *parts), time, order.id, expires, order.amount))
    return rows


def total_rows(before: Order | None, after: Order) -> list[Row]:
    """What a move adds to the totals. They are in the organisation's name, so that two can be merged."""
    changes: dict[float, float] = {}
    for order, sign in ((before, -1), (after, 1)):
        if order and order.amount and order.amount > 0 and _is_spent(order):
            end = _end_of_quarter(order.events[-1].time.timestamp())
            changes[end] = changes.get(end, 0) + sign * order.amount
    name, total = after.organization, key(after.tenant, "total")
    return [(name, total, end, name, None, change) for end, change in changes.items() if change]


def budget_ranges(tenant: str | None, start: float, now: float) -> list[tuple[str, float, float]]:
    """The rows whose amounts a budget counts: each key, after one time and up to another."""
    edge = _end_of_quarter(start)
    ranges = {"spent": (start, edge), "total": (edge, math.inf), "held": (now, math.inf)}
    return [(key(tenant, kind), *times) for kind, times in ranges.items()]


def _end_of_quarter(time: float) -> float:
    return float(math.ceil(time / _QUARTER_HOUR) * _QUARTER_HOUR)


def _is_spent(order: Order) -> bool:
    return order.status == "delivered" or order.may_have_acted


def _tenants_keys(order: Order) -> Iterator[tuple[str, ...]]:
    status, twin = order.status, order.twin_key
    if status not in ("cancelled", "expired"):
        yield ("twin", twin)
        yield from (("twin", twin, scope) for scope in order.asked_in if scope.startswith(_LIMITED))
        if order.request_id is None:
            yield ("twin", twin, "no request")
    if status == "pending" or order.may_have_acted:
        yield ("twin", twin, "open")
    if status == "rejected" or order.may_have_acted:
        kind = "rejected" if status == "rejected" else "in doubt"
        yield from ((kind, scope) for scope in order.asked_in if scope.startswith(_BOUND))
    if status in _USES_THE_LIMIT:
        yield from (("executed", scope) for scope in order.placed_in if scope.startswith(_LIMITED))
    if (order.amount or 0) > 0 and (status == "pending" or _is_spent(order)):
        yield ("held" if status == "pending" else "spent",)
