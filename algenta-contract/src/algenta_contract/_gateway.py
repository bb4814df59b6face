"""The one object that an adapter calls."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

from mcp.types import Tool

from ._pipeline import Path
from .config._caller import NOBODY, Caller
from .config._guardrails import Guardrails
from .config._settings import Settings
from .engine import ServerFacts, close_idle_connections, connection_to, interrupt_with_this_thread, run
from .engine._senders import HttpSender, Sender
from .ledger import Ledger
from .ops._check import CheckReport, check, report_of
from .rules import Policy
from .tools import render
from .types._calls import Outcome, Request
from .types._entry import LedgerEntry
from .types._errors import ConfigurationError


class Gateway:
    """Lists and calls tools, from any thread or event loop. It holds nothing that must be closed.

    It reads the environment when it is built. Listing raises `AlgentaError`; a call returns an `Outcome`.

    Args:
        settings: The application's settings.
        sender: Carries the calls, in place of our transport. Then only the async methods work.
    """

    def __init__(self, settings: Settings, sender: Sender | None = None) -> None:
        self.settings, self.caller = settings, NOBODY
        sender = sender or HttpSender(settings.endpoint())
        self.ledger, self.address = Ledger(settings.ledger_url, sender.scope), sender.address
        self.path = Path(self._policy(settings.guardrails), sender, self.ledger)

    def acting_for(self, caller: Caller | None, **credentials: Any) -> Self:
        """This gateway with one run's guardrails, key and other credentials."""
        if caller is not None and not isinstance(caller, Caller):
            raise ConfigurationError(f"A run's caller must be a Caller(...), not {type(caller).__name__}.")
        own, sender = copy.copy(self), self.path.sender
        own.caller = caller = caller or NOBODY
        if caller.api_key:
            credentials["api_key"] = caller.api_key.get_secret_value()
        if credentials:
            if not isinstance(sender, HttpSender):
                raise ConfigurationError("A wrapped toolset has its own key, so a Caller cannot give one.")
            endpoint = replace(self.settings, **credentials).endpoint()
            sender = HttpSender(endpoint, by_login=not credentials.get("api_key"))
        if caller.guardrails:
            own.path = Path(self._policy(caller.guardrails, self.settings.guardrails), sender, self.ledger)
        elif credentials:
            own.path = Path(self.path.policy, sender, self.ledger)
        return own

    def through(self, sender: Sender) -> Self:
        """This gateway with a sender that is bound to one call."""
        own = copy.copy(self)
        own.path = Path(self.path.policy, sender, self.ledger)
        return own

    def tools(self, *, refresh: bool = False) -> Mapping[str, Tool]:
        """The model's tools. `refresh` asks the engine even if its list is cached."""
        interrupt_with_this_thread()
        return (not refresh and self.path.cached_offer()) or run(self.path.offer(refresh=refresh))

    async def tools_async(self, *, refresh: bool = False) -> Mapping[str, Tool]:
        """`tools`, for async callers."""
        cached = not refresh and self.path.cached_offer()
        return cached or await self.path.sender.run(self.path.offer(refresh=refresh))

    def call(self, request: Request) -> Outcome:
        """Check a call, send it, and read the reply."""
        return run(self.path.call(self._own(request)))

    async def call_async(self, request: Request) -> Outcome:
        """`call`, for async callers."""
        return await self.path.sender.run(self.path.call(self._own(request)))

    def refuse(self, request: Request, reason: str) -> Outcome:
        """End a call that the adapter could not make, for a reason that only the developer can fix."""
        return self.path.refuse(request, reason)

    def render(self, tool: str, text: str) -> str:
        """What the model reads of a result's text."""
        return render(tool, text, self.settings.max_result_chars)

    async def preview(self, request: Request) -> Outcome:
        """`Pending` with what an approver should see of an execution, or why it would not be sent."""
        return await self.path.sender.run(self.path.preview(self._own(request)))

    async def answer(self, request: Request, reason: str | None = None) -> Outcome | None:
        """Record a rejection, or an approver whose name came after the call. `None` if there is no news."""
        return await self.path.sender.run(self.path.answer(self._own(request), reason and str(reason)))

    async def settle(self) -> list[LedgerEntry]:
        """Look up this key's unknown decisions and executions, and give their entries as they then stand."""
        return await self.path.sender.run(self.path.writer.settle())

    @staticmethod
    async def check(build: Callable[[], "Gateway"]) -> CheckReport:
        """Whether the gateway that `build` gives works. A setting that it refuses is a finding too."""
        try:
            gateway = build()
        except ConfigurationError as error:
            return report_of(settings=("failed", str(error)))
        return await gateway.path.sender.run(check(gateway.path, gateway.ledger))

    async def server(self) -> ServerFacts | None:
        """What the server says of itself, if our transport speaks to it."""
        sender = self.path.sender
        return (
            await sender.run(connection_to(sender.endpoint).server())
            if isinstance(sender, HttpSender)
            else None
        )

    wait = staticmethod(run)
    close = staticmethod(close_idle_connections)

    def _own(self, request: Request) -> Request:
        return request if self.caller is NOBODY else request.changed(caller=self.caller)

    def _policy(self, guardrails: Guardrails | None, replaced: Guardrails | None = None) -> Policy:
        """A toolset that names its own webhook has no use for the default one, so its callers have none."""
        settings, guardrails = self.settings, guardrails or Guardrails()
        webhooks = guardrails.resolve_webhooks(
            default=not (replaced and replaced.resolve_webhooks(default=False))
        )
        return Policy(
            settings.profile, guardrails, webhooks, settings.tool_names, for_model=settings.for_model
        )
