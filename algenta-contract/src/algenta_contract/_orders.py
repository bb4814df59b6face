"""`toolset.orders` and `toolset.ledger`: the application's own way to its orders and calls."""

from collections.abc import Callable, Coroutine, Mapping
from datetime import date, datetime
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from ._gateway import Gateway
from .config import _checks
from .config._caller import Caller
from .config._declaring import DECLARATION, ActionFunction
from .ledger._entries import OUTCOMES, STATUSES, read_entries
from .ledger._queries import set_paused
from .ledger._store import Work
from .ledger._tables import Search
from .types._asks import Answer, Verb
from .types._calls import Failed, Outcome, Refused, Request
from .types._entry import LedgerEntry
from .types._errors import AlgentaError, ConfigurationError, OrderRefused
from .types._order import Order, OrderStatus

P = ParamSpec("P")
T = TypeVar("T")

GatewayFor = Callable[[Caller | None], Gateway]

_OPERATOR_SECONDS = 3600.0


def blocking(method: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """The form of an async method that waits for its result."""

    @wraps(method)
    def wait(*args: P.args, **kwargs: P.kwargs) -> T:
        return Gateway.wait(method(*args, **kwargs))

    return wait


class Orders:
    """Finds, places and answers orders, in any process and with no conversation.

    Each method has a form without `_async` that blocks. It sees what toolsets with the same address and key
    wrote, for whichever `Caller`, and all else of that key's organisation. With `caller=`, it sees only that
    caller's tenant, and uses that caller's key and webhook.

    ```python
    for order in toolset.orders.find(status="pending"):
        toolset.orders.approve(order.id, by="grace")
    ```

    A method that moves an order gives it as it then stands. So read its `status`: if someone else has
    answered first, their answer stands. If nothing could be done, the method raises `OrderRefused` for a
    rule, `ConfigurationError` for a setting, and `AlgentaError` for a failure of the engine or the ledger.
    """

    def __init__(self, gateway_for: GatewayFor, *, needs_caller: bool = False) -> None:
        self._gateway_for, self._needs_caller = gateway_for, needs_caller

    async def find_async(
        self,
        *,
        status: OrderStatus | None = None,
        tenant: str | None = None,
        user: str | None = None,
        request_id: str | None = None,
        since: datetime | date | None = None,
        until: datetime | date | None = None,
        limit: int | None = None,
        caller: Caller | None = None,
    ) -> list[Order]:
        """The orders that have all of the given values, oldest first. `limit` keeps only the newest."""
        equal = {
            "status": _one_of(status, STATUSES),
            "tenant": tenant,
            "user_id": user,
            "request_id": request_id,
        }
        search = _search(equal, since, until, limit)
        return await self._gateway_for(caller).search(lambda txn, own: txn.orders(own), search)

    async def get_async(self, id: str, *, caller: Caller | None = None) -> Order | None:
        """The order with this id, or `None`."""
        return await self._gateway_for(caller).find_order(id)

    async def place_async(
        self, action: str | ActionFunction, arguments: Mapping[str, Any], *, caller: Caller | None = None
    ) -> Order:
        """Place an order of a declared action without a model, under the same rules.

        A denial raises nothing: the order is `blocked`. If it repeats an earlier one, that one is given,
        with `duplicate` set.
        """
        if self._needs_caller and caller is None:
            raise ConfigurationError(
                "This toolset asks each agent run who is calling. Say so here, with caller=."
            )
        gateway = self._gateway_for(caller)
        name = action if isinstance(action, str) else getattr(action, DECLARATION, [repr(action)])[0]
        if name not in gateway.actions:
            raise ConfigurationError(
                f"The toolset has no action {name}. It has: {', '.join(gateway.actions)}."
            )
        return _order_of(await gateway.call_async(Request(name, dict(arguments))))

    async def approve_async(self, id: str, *, by: str | None, caller: Caller | None = None) -> Order:
        """Send a pending order. Approving it again gives the same receipt."""
        return await self._answer(id, "approve", by, None, caller)

    async def reject_async(
        self, id: str, *, by: str | None, reason: str | None = None, caller: Caller | None = None
    ) -> Order:
        """Close a pending order for good. The model may read the reason."""
        return await self._answer(id, "reject", by, reason, caller)

    async def retry_async(self, id: str, *, by: str, caller: Caller | None = None) -> Order:
        """Send an unknown or failed order again, with the same id. First check that it never arrived."""
        return await self._answer(id, "retry", by, None, caller)

    async def close_async(
        self,
        id: str,
        *,
        delivered: bool = False,
        by: str,
        reason: str | None = None,
        caller: Caller | None = None,
    ) -> Order:
        """Record what you found out about an order that is unknown or failed. It sends nothing."""
        verb: Verb = "close as delivered" if _checks.switch(delivered, "delivered") else "close as cancelled"
        return await self._answer(id, verb, by, reason, caller)

    async def pause_async(self, tenant: str | None = None) -> list[str]:
        """Stop all workers on this ledger from sending, for one tenant or for all. Gives what is paused."""
        tenant = _checks.name(tenant, "tenant")
        return await self._write(lambda txn: set_paused(txn, tenant, paused=True))

    async def resume_async(self, tenant: str | None = None) -> list[str]:
        """End one tenant's pause, or with none every pause. Gives what is still paused."""
        tenant = _checks.name(tenant, "tenant")
        return await self._write(lambda txn: set_paused(txn, tenant, paused=False))

    async def prune_async(self, *, before: datetime | date | None = None, user: str | None = None) -> int:
        """Delete old orders and calls, or one user's, and give the number of orders.

        It keeps the orders that are open, and whatever a limit, the budget or the check for repeats counts.
        """
        if before is None and user is None:
            raise ConfigurationError("Say what to prune: give before, user or both.")
        gateway = self._gateway_for(None)
        search = await gateway.perform(gateway.restrict(_search({"user_id": user}, None, before, None)))
        return await self._write(lambda txn: txn.prune(search)) if search else 0

    async def _write(self, work: Work[T]) -> T:
        gateway = self._gateway_for(None)
        return await gateway.perform(gateway.store.write(work, "operator", _OPERATOR_SECONDS, durable=True))

    async def _answer(self, id: str, verb: Verb, by: object, reason: object, caller: Caller | None) -> Order:
        return _order_of(await self._gateway_for(caller).answer(id, Answer.of(verb, by, reason)))

    find = blocking(find_async)
    get = blocking(get_async)
    place = blocking(place_async)
    approve = blocking(approve_async)
    reject = blocking(reject_async)
    retry = blocking(retry_async)
    close = blocking(close_async)
    pause = blocking(pause_async)
    resume = blocking(resume_async)
    prune = blocking(prune_async)


class Ledger:
    """The list of every call that wrote to the engine: simulations, decisions and executions.

    It sees what `toolset.orders` sees.

    ```python
    for entry in toolset.ledger.find(user="ada"):
        print(entry.tool, entry.outcome)
    ```
    """

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    async def find_async(
        self,
        *,
        decision_id: str | None = None,
        run_id: str | None = None,
        tenant: str | None = None,
        user: str | None = None,
        request_id: str | None = None,
        outcome: str | None = None,
        since: datetime | date | None = None,
        until: datetime | date | None = None,
        limit: int | None = None,
    ) -> list[LedgerEntry]:
        """The entries that have all of the given values, oldest first. `limit` keeps only the newest.

        `find` is the form that blocks.
        """
        equal = {"decision_id": decision_id, "run_id": run_id, "tenant": tenant, "user_id": user}
        equal |= {"request_id": request_id, "status": _one_of(outcome, OUTCOMES)}
        return await self._gateway.search(read_entries, _search(equal, since, until, limit))

    find = blocking(find_async)


def _order_of(outcome: Outcome) -> Order:
    """The order that a call has placed or moved, or else the exception that says why there is none."""
    if outcome.order and not isinstance(outcome, Failed):
        return outcome.order
    if isinstance(outcome.cause, BaseException):
        raise outcome.cause
    if isinstance(outcome, Refused):
        raise (ConfigurationError if outcome.recoverable_by == "developer" else OrderRefused)(outcome.text)
    raise AlgentaError(outcome.text)


def _search(equal: dict[str, Any], since: date | None, until: date | None, limit: int | None) -> Search:
    if limit is not None:
        _checks.count(limit, "limit", 1)
    return Search(
        equal, since=_checks.moment(since, "since"), until=_checks.moment(until, "until"), limit=limit
    )


def _one_of(word: str | None, words: tuple[str, ...]) -> str | None:
    if word not in (None, *words):
        raise ConfigurationError(f"There is no state {word!r}. Choose one of: {', '.join(words)}.")
    return word
