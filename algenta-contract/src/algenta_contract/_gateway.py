"""The one object that an adapter calls."""

import asyncio
import copy
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self, TypeVar

from mcp.types import Tool

from .config._caller import NOBODY, Caller
from .engine._loop import interrupt_with_this_thread, is_on_shared_loop, run
from .engine._pool import close_idle_connections
from .engine._senders import HttpSender, Sender
from .ledger._tables import Search, Transaction
from .pipeline._answering import answer_order
from .pipeline._context import Context
from .pipeline._functions import callers_loop
from .pipeline._pipeline import audit, audited, make_call, record_answer
from .pipeline._reporting import report
from .pipeline._sending import settle_orders
from .pipeline._writing import carry, settle_decisions
from .tools._rendering import render
from .types._asks import Answer
from .types._calls import Failed, Outcome, Refused, Request
from .types._entry import LedgerEntry
from .types._errors import ConfigurationError, Fault
from .types._order import Order

T = TypeVar("T")

_ASKING_SECONDS = 3.0


class Gateway(Context):
    """Lists and calls tools, from any thread or event loop. It holds nothing that must be closed.

    Listing raises `AlgentaError`; a call returns an `Outcome`.
    """

    def acting_for(self, caller: Caller | None, **credentials: Any) -> Self:
        """This gateway with one agent run's tenant, guardrails, key and other credentials."""
        if not isinstance(caller, Caller | None):
            raise ConfigurationError(f"A run's caller must be a Caller(...), not {type(caller).__name__}.")
        caller, sender = caller or NOBODY, self.sender
        if caller.api_key:
            credentials["api_key"] = caller.api_key.get_secret_value()
        if credentials:
            if not isinstance(sender, HttpSender):
                raise ConfigurationError("A wrapped toolset has its own key, so a Caller cannot give one.")
            endpoint = replace(self.settings, **credentials).endpoint()
            sender = HttpSender(endpoint, by_login=not credentials.get("api_key"))
        guardrails, webhooks = self.policy.guardrails, self.policy.webhooks
        if caller.guardrails:
            guardrails = caller.guardrails.over(guardrails)
            if caller.guardrails.names_a_webhook:
                webhooks = guardrails.resolve_webhooks(default=False)
        if caller.tenant and not credentials and guardrails.datasets is None:
            guardrails = replace(guardrails, datasets=())  # A shared key reaches every tenant's data.
        own = copy.copy(self)
        own.caller = caller
        if guardrails is not self.policy.guardrails:
            own._set_policy(guardrails, webhooks)
        own._set_sender(sender)
        return own

    def through(self, sender: Sender) -> Self:
        """This gateway with another sender."""
        own = copy.copy(self)
        own._set_sender(sender)
        return own

    def tools(self, *, refresh: bool = False, hints: bool = True) -> Mapping[str, Tool]:
        """The model's tools. `refresh` asks the engine even if its list is cached; `hints` names data."""
        interrupt_with_this_thread()
        cached = not refresh and self.offers.cached(self.sender, hints=hints)
        return cached or run(self.tools_async(refresh=refresh, hints=hints))

    async def tools_async(self, *, refresh: bool = False, hints: bool = True) -> Mapping[str, Tool]:
        """`tools`, for async callers."""
        cached = not refresh and self.offers.cached(self.sender, hints=hints)
        return cached or await self.perform(self.offers.load(self.client, hints=hints, refresh=refresh))

    def call(self, request: Request) -> Outcome:
        """Check a call, send it, and read the reply."""
        return run(self.call_async(request))

    async def call_async(self, request: Request) -> Outcome:
        """`call`, for async callers."""
        return await self.perform(make_call(self, request))

    async def refuse(self, request: Request, reason: str) -> Outcome:
        """End a call that the adapter could not make, for a reason that only the developer can fix."""
        audit(self, request, outcome := Failed(f"Nothing was sent: {reason}", "developer"))
        return outcome

    def render(self, tool: str, text: str) -> str:
        """What the model reads of a result's text."""
        return render(tool, text, self.settings.max_result_chars)

    async def answer(self, order_id: str, answer: Answer) -> Outcome:
        """Act on what a person says of an order."""
        if (order := await self.find_order(order_id)) is None:
            return Refused(
                f"The ledger has no order {order_id!r:.80} that this key and tenant may answer.", None
            )
        request = Request(order.tool, {"decision_id": order.decision_id})
        url = answer.shown.webhook_url if answer.shown else None
        return await self.perform(carry(audited(self, request, answer_order(self, order, answer, url))))

    async def answer_call(self, request: Request, answer: Answer) -> Outcome | None:
        """Act on a framework's rejection of a call, or its approver's name. `None` if it has no order."""
        return await self.perform(record_answer(self, request, answer))

    async def find_order(self, order_id: str) -> Order | None:
        """An order that this gateway may see."""
        search = Search({"id": str(order_id).strip()})
        return next(iter(await self.search(lambda txn, own: txn.orders(own), search)), None)

    async def recall(self, order_id: str) -> Outcome | None:
        """How an order now stands, as a call's outcome."""
        return report(order) if (order := await self.find_order(order_id)) else None

    async def search(self, read: Callable[[Transaction, Search], list[T]], search: Search) -> list[T]:
        """Read those of the ledger's rows that match, and that this gateway may see."""

        async def find() -> list[T]:
            if (own := await self.restrict(search)) is None:
                return []
            return await self.read(lambda txn: read(txn, own)) or []

        return await self.perform(find())

    async def restrict(self, search: Search) -> Search | None:
        """A search for no more than this gateway may see, or `None` if that leaves nothing."""
        tenant = self.caller.tenant
        if self.sees_all:
            return search
        if tenant and search.equal.get("tenant") not in (None, tenant):
            return None
        if not await self.has_ledger():
            return None
        equal = search.equal | ({"tenant": tenant} if tenant else {})
        if self.sender.key_digest != self.toolset_digest:
            return replace(search, equal=equal | {"organization": await self.organization_on_record()})
        if not isinstance(self.sender, HttpSender) or self.sender.endpoint.key:
            # A new key has not said whose it is yet. Without an engine, it sees only what it wrote itself.
            with suppress(TimeoutError, ConfigurationError, Fault):
                await asyncio.wait_for(self.organization_on_record(), _ASKING_SECONDS)
        return replace(search, equal=equal, toolset_digest=self.toolset_digest)

    async def settle(self) -> list[LedgerEntry]:
        """Look up the organisation's unknown decisions and orders, and give their entries afterwards."""

        async def look_up() -> list[LedgerEntry]:
            if not await self.has_ledger():
                return []
            organization = await self.organization()
            entries = await settle_decisions(self, organization) + await settle_orders(self, organization)
            return sorted(entries, key=lambda entry: entry.sent_at)

        return await self.perform(look_up())

    async def perform(self, work: Coroutine[Any, Any, T]) -> T:
        """Await work on the sender's loop, and let it find its way back to the caller's."""
        is_blocking = is_on_shared_loop()
        before = callers_loop.set(None if is_blocking else asyncio.get_running_loop())
        try:
            return await (work if is_blocking else self.sender.run(work))
        finally:
            callers_loop.reset(before)

    wait = staticmethod(run)
    close = staticmethod(close_idle_connections)
