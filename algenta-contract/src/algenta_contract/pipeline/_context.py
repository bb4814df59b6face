"""What every step of a call has at hand."""

import asyncio
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import SecretStr

from ..config._caller import Caller
from ..engine._client import EngineClient
from ..engine._lookup import read_organization
from ..engine._loop import spawn
from ..ledger._store import NO_LOCK, Store, Work
from ..rules._policy import Policy
from ..telemetry._tracing import trace_id
from ..types._calls import Request

T = TypeVar("T")

GRACE_SECONDS = 2.0
"""How long a lease outlasts its sender's timeout, so that a live sender records its own result."""

_MOST_LOGINS = 4096
_asking: dict[object, asyncio.Task[str]] = {}


@dataclass(frozen=True)
class Context:
    """One engine, one ledger and one policy, for one caller.

    Attributes:
        owner: A digest of the toolset's own address and key, whichever caller it acts for.
        timeout: The seconds to wait for the ledger.
        secret: Signs each order.
    """

    client: EngineClient
    store: Store
    policy: Policy
    caller: Caller
    owner: str
    timeout: float
    secret: SecretStr | None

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
        return {"owner": self.owner, "tenant": tenant, "user": user, **ids}

    async def organization(self) -> str:
        """The key's organisation, by the engine's word. It is asked once, by however many calls."""
        login, store = self.client.sender.login, self.store
        if known := store.organizations.get(login):
            return known
        slot = asyncio.get_running_loop(), store, login
        if slot not in _asking:
            _asking[slot] = spawn(self._ask_for_organization())
            _asking[slot].add_done_callback(lambda _: _asking.pop(slot))
        return await asyncio.shield(_asking[slot])

    async def organization_on_record(self) -> str:
        """The key's organisation, by the ledger's word if it has one. So reading needs no engine."""
        sender = self.client.sender
        known = self.store.organizations.get(sender.login)
        return (
            known
            or await self.read(lambda txn: txn.organization_of(sender.scope))
            or await self.organization()
        )

    async def _ask_for_organization(self) -> str:
        """Where the engine will not tell, the digest of its address and the key stands in."""
        sender, organizations = self.client.sender, self.store.organizations
        told = await read_organization(self.client)
        # A large migrated ledger can take longer than a call waits, and must not begin again each time.
        organization = await self.write(
            lambda txn: txn.adopt(sender.scope, told), told or sender.scope, durable=True, late=True
        )
        if len(organizations) >= _MOST_LOGINS:
            organizations.clear()
        organizations[sender.login] = organization
        return organization
