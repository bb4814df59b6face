"""The one object that an adapter calls."""

import asyncio
import copy
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeVar

from mcp.types import Tool

from .config._caller import NOBODY, Caller
from .config._guardrails import Guardrails
from .config._settings import Settings
from .config._signing import secret_from_environment
from .engine import ServerFacts, close_idle_connections, connection_to, interrupt_with_this_thread, run
from .engine._client import EngineClient
from .engine._loop import is_on_shared_loop
from .engine._senders import HttpSender, Sender
from .ledger._databases import resolve_url
from .ledger._store import Store, Work, store_at
from .ledger._tables import Search, Transaction
from .pipeline._answering import answer_order
from .pipeline._context import Context
from .pipeline._functions import callers_loop
from .pipeline._offers import Offers
from .pipeline._pipeline import Pipeline, carry
from .pipeline._reporting import report
from .pipeline._sending import settle_orders
from .pipeline._writing import settle_decisions
from .rules._policy import Policy
from .telemetry._tracing import trace_meta
from .tools import render
from .tools._actions import read_actions
from .types._asks import Answer
from .types._calls import Failed, Outcome, Refused, Request
from .types._entry import LedgerEntry
from .types._errors import ConfigurationError, Fault
from .types._order import Order

T = TypeVar("T")

_LEDGER_SECONDS = 15.0
_ASKING_SECONDS = 3.0
_OPERATOR_SECONDS = 3600.0


class Gateway:
    """Lists and calls tools, from any thread or event loop. It holds nothing that must be closed.

    It reads the environment when it is built. Listing raises `AlgentaError`; a call returns an `Outcome`.

    Args:
        settings: The application's settings.
        sender: Carries the calls, in place of our transport. Then only the async methods work.
        store: The ledger and its clock, in place of the one that the settings name.
        sees_all: It reads the orders of every key, as an operator does.
    """

    def __init__(
        self,
        settings: Settings,
        sender: Sender | None = None,
        store: Store | None = None,
        *,
        sees_all: bool = False,
    ) -> None:
        self.settings, self.caller, self._sees_all = settings, NOBODY, sees_all
        self.sender = self._own_sender = sender or HttpSender(settings.endpoint())
        self.actions, self._secret = read_actions(settings.actions), secret_from_environment()
        self._store, self._ledger_url = store, resolve_url(settings.ledger_url)
        guardrails = settings.guardrails or Guardrails()
        self.offers = self._make_offers(guardrails, guardrails.resolve_webhooks())
        self._pipeline: Pipeline | None = None
        self.store  # noqa: B018  A wrong URL is an error now, not at the first order.

    @property
    def store(self) -> Store:
        """The ledger. It is looked up each time, because a forked child has its own."""
        return self._store or store_at(self._ledger_url)

    @property
    def pipeline(self) -> Pipeline:
        """The path of this gateway's calls."""
        store, policy = self.store, self.offers.policy
        if self._pipeline is None or self._pipeline.context.store is not store:
            secrets = [self._secret.get_secret_value()] if self._secret else []
            client = EngineClient(self.sender, policy.webhooks.values(), secrets, trace_meta)
            timeout = min(self.settings.read_timeout, _LEDGER_SECONDS)
            context = Context(
                client, store, policy, self.caller, self._own_sender.scope, timeout, self._secret
            )
            self._pipeline = Pipeline(context, self.offers)
        return self._pipeline

    def acting_for(self, caller: Caller | None, **credentials: Any) -> Self:
        """This gateway with one agent run's tenant, guardrails, key and other credentials."""
        if caller is not None and not isinstance(caller, Caller):
            raise ConfigurationError(f"A run's caller must be a Caller(...), not {type(caller).__name__}.")
        caller, sender = caller or NOBODY, self._own_sender
        if caller.api_key:
            credentials["api_key"] = caller.api_key.get_secret_value()
        if credentials:
            if not isinstance(sender, HttpSender):
                raise ConfigurationError("A wrapped toolset has its own key, so a Caller cannot give one.")
            endpoint = replace(self.settings, **credentials).endpoint()
            sender = HttpSender(endpoint, by_login=not credentials.get("api_key"))
        own, policy = self.through(sender), self.offers.policy
        guardrails, webhooks = policy.guardrails, policy.webhooks
        if caller.guardrails:
            guardrails = caller.guardrails.over(guardrails)
            if caller.guardrails.names_a_webhook:
                webhooks = guardrails.resolve_webhooks(default=False)
        if caller.tenant and not credentials and guardrails.datasets is None:
            guardrails = replace(guardrails, datasets=())  # A shared key reaches every tenant's data.
        if guardrails is not policy.guardrails:
            own.offers = self._make_offers(guardrails, webhooks)
        own.caller = caller
        return own

    def through(self, sender: Sender) -> Self:
        """This gateway with another sender."""
        own = copy.copy(self)
        own.sender, own._pipeline = sender, None
        return own

    def tools(self, *, refresh: bool = False, hints: bool = True) -> Mapping[str, Tool]:
        """The model's tools. `refresh` asks the engine even if its list is cached; `hints` names data."""
        interrupt_with_this_thread()
        cached = not refresh and self.offers.cached(self.sender, hints=hints)
        return cached or run(self.tools_async(refresh=refresh, hints=hints))

    async def tools_async(self, *, refresh: bool = False, hints: bool = True) -> Mapping[str, Tool]:
        """`tools`, for async callers."""
        cached = not refresh and self.offers.cached(self.sender, hints=hints)
        client = self.pipeline.context.client
        return cached or await self.perform(self.offers.load(client, hints=hints, refresh=refresh))

    def call(self, request: Request) -> Outcome:
        """Check a call, send it, and read the reply."""
        return run(self.call_async(request))

    async def call_async(self, request: Request) -> Outcome:
        """`call`, for async callers."""
        return await self.perform(self.pipeline.call(request))

    async def refuse(self, request: Request, reason: str) -> Outcome:
        """End a call that the adapter could not make, for a reason that only the developer can fix."""

        async def fail(request: Request) -> Outcome:
            return Failed(f"Nothing was sent: {reason}", "developer")

        return await self.pipeline.audited(fail)(request)

    def render(self, tool: str, text: str) -> str:
        """What the model reads of a result's text."""
        return render(tool, text, self.settings.max_result_chars)

    async def answer(self, order_id: str, answer: Answer) -> Outcome:
        """Act on what a person says of an order."""
        if (order := await self.find_order(order_id)) is None:
            return Refused(
                f"The ledger has no order {order_id!r:.80} that this key and tenant may answer.", None
            )
        work = partial(
            answer_order,
            self.pipeline.context,
            order,
            answer,
            url=answer.shown.webhook_url if answer.shown else None,
        )
        request = Request(order.tool, {"decision_id": order.decision_id})
        return await self.perform(
            carry(lambda cancelled: self.pipeline.audited(lambda _: work(cancelled))(request))
        )

    async def answer_call(self, request: Request, answer: Answer) -> Outcome | None:
        """Act on a framework's rejection of a call, or its approver's name. `None` if it has no order."""
        return await self.perform(self.pipeline.answer_call(request, answer))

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
            own = await self.restrict(search)
            return (own and await self.pipeline.context.read(lambda txn: read(txn, own))) or []

        return await self.perform(find())

    async def restrict(self, search: Search) -> Search | None:
        """A search for no more than this gateway may see, or `None` if that leaves nothing."""
        context, tenant = self.pipeline.context, self.caller.tenant
        if self._sees_all:
            return search
        if tenant and search.equal.get("tenant") not in (None, tenant):
            return None
        if not await context.has_ledger():
            return None
        equal = search.equal | ({"tenant": tenant} if tenant else {})
        if self.sender.scope != context.owner:
            return replace(search, equal=equal | {"organization": await context.organization_on_record()})
        if not isinstance(self.sender, HttpSender) or self.sender.endpoint.key:
            # A new key has not said whose it is yet. Without an engine, it sees only what it wrote itself.
            with suppress(TimeoutError, ConfigurationError, Fault):
                await asyncio.wait_for(context.organization_on_record(), _ASKING_SECONDS)
        return replace(search, equal=equal, owner=context.owner)

    async def write(self, work: Work[T]) -> T:
        """Change the ledger as an operator."""
        return await self.perform(self.store.write(work, "operator", _OPERATOR_SECONDS, durable=True))

    async def settle(self) -> list[LedgerEntry]:
        """Look up the organisation's unknown decisions and orders, and give their entries afterwards."""

        async def look_up(context: Context) -> list[LedgerEntry]:
            if not await context.has_ledger():
                return []
            organization = await context.organization()
            entries = [
                *await settle_decisions(context, organization),
                *await settle_orders(context, organization),
            ]
            return sorted(entries, key=lambda entry: entry.sent_at)

        return await self.perform(look_up(self.pipeline.context))

    async def server(self) -> ServerFacts | None:
        """What the server says of itself, if our transport speaks to it."""
        if not isinstance(self.sender, HttpSender):
            return None
        return await self.perform(connection_to(self.sender.endpoint).server())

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

    def _make_offers(self, guardrails: Guardrails, webhooks: Mapping[str, str]) -> Offers:
        settings = self.settings
        policy = Policy(
            settings.profile,
            guardrails,
            webhooks,
            settings.tool_names,
            self.actions,
            for_model=settings.for_model,
        )
        return Offers(policy, self.actions)
