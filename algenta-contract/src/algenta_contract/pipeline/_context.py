"""What every step of a call has at hand."""

import asyncio
from collections.abc import Mapping
from typing import Any, TypeVar

from ..config._caller import NOBODY
from ..config._guardrails import Guardrails
from ..config._settings import Settings
from ..config._signing import secret_from_environment
from ..engine._client import EngineClient
from ..engine._lookup import read_organization
from ..engine._loop import spawn_shared
from ..engine._senders import HttpSender, Sender
from ..ledger._databases import resolve_url
from ..ledger._store import NO_LOCK, Store, Work, store_at
from ..rules._policy import Policy
from ..telemetry._tracing import trace_id, trace_meta
from ..tools._actions import read_actions
from ..types._calls import Request
from ._offers import Offers

T = TypeVar("T")

GRACE_SECONDS = 2.0
"""How long a lease outlasts its sender's timeout, so that a live sender records its own result."""

_LEDGER_SECONDS = 15.0
_MOST_LOGINS = 4096


class Context:
    """One engine, one ledger and one policy, for one caller. It reads the environment when it is built.

    Args:
        sender: Carries the calls, in place of our transport. Then only the async methods work.
        store: The ledger and its clock, in place of the one that the settings name.
        sees_all: It reads the orders of every key, as an operator does.

    Attributes:
        toolset_digest: A digest of the toolset's own address and key, whichever caller it acts for.
        timeout: The seconds to wait for the ledger.
        secret: Signs each order.
    """

    def __init__(
        self,
        settings: Settings,
        sender: Sender | None = None,
        store: Store | None = None,
        sees_all: bool = False,
    ) -> None:
        self.settings, self.caller, self.sees_all = settings, NOBODY, sees_all
        self.actions, self.secret = read_actions(settings.actions), secret_from_environment()
        self._store, self._ledger_url = store, resolve_url(settings.ledger_url)
        guardrails = settings.guardrails or Guardrails()
        self._set_policy(guardrails, guardrails.resolve_webhooks())
        self._set_sender(sender or HttpSender(settings.endpoint()))
        self.toolset_digest, self.timeout = (
            self.sender.key_digest,
            min(settings.read_timeout, _LEDGER_SECONDS),
        )
        self.store  # noqa: B018  A wrong URL is an error now, not at the first order.

    def _set_policy(self, guardrails: Guardrails, webhooks: Mapping[str, str]) -> None:
        self.policy = Policy(self.settings, guardrails, webhooks, self.actions)
        self.offers = Offers(self.policy, self.actions)

    def _set_sender(self, sender: Sender) -> None:
        """This comes after the policy, whose webhooks the client takes out of each reply."""
        secrets = [self.secret.get_secret_value()] if self.secret else []
        self.sender = sender
        self.client = EngineClient(sender, self.policy.webhooks.values(), secrets, trace_meta)

    @property
    def store(self) -> Store:
        """The ledger. It is looked up each time, because a forked child has its own."""
        return self._store or store_at(self._ledger_url)

    async def read(self, work: Work[T]) -> T | None:
        """`Store.read`."""
        return await self.store.read(work, self.timeout)

    async def write(self, work: Work[T], lock: str = NO_LOCK, **options: bool) -> T:
        """`Store.write`."""
        return await self.store.write(work, lock, self.timeout, **options)

    async def has_ledger(self) -> bool:
        """Whether anything has been written yet. Reading makes no ledger."""
        return self.store.is_ready or bool(await self.read(lambda txn: True))

    def origin_of(self, request: Request) -> dict[str, Any]:
        """Who made a call and where, under the names that an entry and an order share."""
        user, tenant = self.caller.user or request.run.user, self.caller.tenant
        ids = {"agent_run": request.run.id, "call_id": request.call_id, "trace_id": trace_id()}
        return {"owner": self.toolset_digest, "tenant": tenant, "user": user, **ids}

    async def organization(self) -> str:
        """The key's organisation, by the engine's word. It is asked once, by however many calls."""
        login, store = self.sender.login_digest, self.store
        if known := store.organizations.get(login):
            return known
        return await asyncio.shield(spawn_shared((store, login), self._ask_for_organization))

    async def organization_on_record(self) -> str:
        """The key's organisation, by the ledger's word if it has one. So reading needs no engine."""
        sender = self.sender
        known = self.store.organizations.get(sender.login_digest)
        return (
            known
            or await self.read(lambda txn: txn.organization_of(sender.key_digest))
            or await self.organization()
        )

    async def _ask_for_organization(self) -> str:
        """Where the engine will not tell, the digest of its address and the key stands in."""
        sender, organizations = self.sender, self.store.organizations
        told = await read_organization(self.client)
        # A large migrated ledger can take longer than a call waits, and must not begin again each time.
        organization = await self.write(
            lambda txn: txn.adopt(sender.key_digest, told), told or sender.key_digest, durable=True, late=True
        )
        if len(organizations) >= _MOST_LOGINS:
            organizations.clear()
        organizations[sender.login_digest] = organization
        return organization
