"""The one path of a call.

arguments -> rules -> ledger: reserved -> send -> settle, if no answer came -> ledger: recorded
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from mcp.types import Tool
from msgspec.structs import replace

from .engine._answers import Answers
from .engine._senders import Sender
from .ledger import Ledger, Writer
from .rules import Facts, Policy
from .telemetry._audit import audited, record
from .telemetry._tracing import trace_meta, traced
from .tools import Dataset, with_datasets
from .tools._dataset_cache import cached_datasets, load_datasets
from .tools._queries import warn_of_other_column
from .types import _json
from .types._calls import Data, Executed, Failed, Outcome, Request, Send
from .types._errors import AlgentaError, CallRefused
from .types._profiles import GET_CONTRACT, PROFILE_TOOLS, PROFILE_WRITES, QUERY_DATA, is_read
from .types._secrets import REDACTED, Redactor

_READS = PROFILE_TOOLS - PROFILE_WRITES
_NO_FACTS = Facts()
_carried: set[asyncio.Future[Outcome]] = set()


class Path:
    """One policy joined to one sender and a ledger. Its coroutines run on the sender's loop."""

    def __init__(self, policy: Policy, sender: Sender, ledger: Ledger) -> None:
        self.policy, self.sender = policy, sender
        self._answers = Answers(sender.address, Redactor(sender.secrets, policy.webhooks.values()))
        self.writer = Writer(ledger, sender.scope, policy, self.read)
        self._hinted = policy.for_model and policy.allows(QUERY_DATA)

    def cached_offer(self) -> Mapping[str, Tool] | None:
        """The model's tools, if they need no request. Safe from any thread."""
        listed = self.sender.cached_tools()
        allowed = self.policy.guardrails.datasets
        datasets = cached_datasets(self.sender.login, allowed) if self._hinted else ()
        if listed is None or datasets is None:
            return None
        return self.policy.offer(listed, self.policy.visible(datasets))

    async def offer(self, *, refresh: bool) -> Mapping[str, Tool]:
        """The model's tools."""
        return self.policy.offer(await self._listed(refresh=refresh), await self._datasets())

    async def call(self, request: Request) -> Outcome:
        """Make a call. Once a write has left, it is carried to its end even if the caller is cancelled."""
        request, cancelled = self.policy.strip(request), False
        send: Send = partial(self._governed, given_up=lambda: cancelled)
        send = traced(audited(send, self.policy.profile, self._answers.redact), self.sender.address)
        if request.tool in _READS:
            return await send(request)
        _carried.add(task := asyncio.ensure_future(send(request)))
        task.add_done_callback(_carried.discard)
        try:
            return await asyncio.shield(task)
        finally:
            cancelled = True

    def refuse(self, request: Request, reason: str) -> Outcome:
        """The audited outcome of a call that could not be started."""
        outcome = Failed(f"Nothing was sent: {reason}", "developer")
        record(request, outcome, self.policy.profile, self._answers.redact)
        return outcome

    async def answer(self, request: Request, reason: str | None) -> Outcome | None:
        """Record a rejection, or an approver whose name came after the call. `None` if there is no news."""
        try:
            outcome = await self.writer.answer(request, reason)
        except AlgentaError as error:
            return self._answers.of_error(request, error)
        if outcome and outcome.entry and (request.approved or outcome.entry.outcome == "rejected"):
            word, profile = "approved" if request.approved else "rejected", self.policy.profile
            record(request.changed(approved_by=None), outcome, profile, self._answers.redact, word=word)
        return outcome

    async def preview(self, request: Request) -> Outcome:
        """What an approver would be shown of an execution, or why it would not be sent. It writes nothing."""
        try:
            _, request = await self._admitted(self.policy.strip(request))
            facts = await self.writer.facts(request, decision=True)
        except AlgentaError as error:
            return self._answers.of_error(request, error)
        if not isinstance(verdict := self.policy.check(request, facts, ask=False), Request):
            return verdict
        return self.policy.approval.ask(verdict, facts)

    async def read(self, name: str, arguments: dict[str, Any]) -> Outcome:
        """A read of the adapter's own. It needs no profile, and is not audited."""
        request = Request(name, arguments)
        try:
            tool = _named(await self._listed(), name)
        except AlgentaError as error:
            return self._answers.of_error(request, error)
        return await self._send(tool, request) if tool else Failed(f"The engine lists no {name} tool.")

    async def _governed(self, request: Request, given_up: Callable[[], bool]) -> Outcome:
        try:
            tool, request = await self._admitted(request)
            if is_read(tool):
                verdict = self.policy.check(request, _NO_FACTS)
                outcome = await self._send(tool, verdict) if isinstance(verdict, Request) else verdict
            else:
                timeout = self.sender.timeout(tool.name, request.arguments)
                outcome = await self.writer.write(request, partial(self._send, tool), timeout, given_up)
            return await self._finished(request, outcome)
        except AlgentaError as error:
            return self._answers.of_error(request, error)

    async def _admitted(self, request: Request) -> tuple[Tool, Request]:
        """The tool as the engine lists it, and the arguments in the engine's form."""
        listed = await self._listed()
        if request.tool not in self.policy.offer(listed) or not (tool := _named(listed, request.tool)):
            raise CallRefused(f"The {self.policy.profile!r} toolset has no such tool.")
        return tool, self.policy.read(tool, request)

    async def _send(self, tool: Tool, request: Request) -> Outcome:
        writing = not is_read(tool)
        try:
            envelope = await self.sender.call_tool(tool, request.arguments, request.meta | trace_meta())
            return self._answers.of_reply(request, envelope, writing=writing)
        except AlgentaError as error:
            return self._answers.of_error(request, error, writing=writing)

    async def _finished(self, request: Request, outcome: Outcome) -> Outcome:
        """What the caller may read of an outcome: no webhook but one that it gave itself."""
        match outcome:
            case Executed():
                url = REDACTED if self.policy.webhooks else request.arguments.get("webhook_url")
                return replace(outcome, value=outcome.value | {"webhook_url": url})
            case Data() if request.tool == GET_CONTRACT and self.policy.for_model:
                return Data(with_datasets(outcome.text, await self._datasets()))
            case Data() if request.tool == QUERY_DATA:
                if warned := warn_of_other_column(request.arguments, outcome.text):
                    return Data(warned)
            case Data() if request.tool == "get_decision" and self.policy.for_model:
                if isinstance(found := outcome.value, dict) and found.get("execution_webhook_url"):
                    return Data(_json.dump(found | {"execution_webhook_url": REDACTED}))
        return outcome

    async def _listed(self, *, refresh: bool = False) -> Sequence[Tool]:
        cached = None if refresh else self.sender.cached_tools()
        return await self.sender.list_tools(refresh=refresh) if cached is None else cached

    async def _datasets(self) -> tuple[Dataset, ...]:
        allowed = self.policy.guardrails.datasets
        return self.policy.visible(
            await load_datasets(self.sender.login, allowed, self.read) if self._hinted else ()
        )


def _named(listed: Sequence[Tool], name: str) -> Tool | None:
    return next((tool for tool in listed if tool.name == name), None)
