"""The start and the end of every call."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import replace
from functools import partial
from typing import Any

from ..engine._loop import spawn
from ..rules._ids import with_safe_ids
from ..telemetry._audit import Audit
from ..telemetry._tracing import traced
from ..tools import read_arguments, with_datasets
from ..tools._queries import warn_of_other_column
from ..types import _json
from ..types._asks import Answer
from ..types._calls import Data, Executed, Failed, Outcome, Request, Send
from ..types._errors import AlgentaError, CallRefused
from ..types._profiles import EXECUTE_DECISION, GET_CONTRACT, PROFILE_READS, QUERY_DATA, is_read
from ..types._secrets import REDACTED
from ._answering import answer_call
from ._context import Context
from ._offers import Offers
from ._ordering import Ordering
from ._writing import write


async def carry(work: Callable[[Callable[[], bool]], Coroutine[Any, Any, Outcome]]) -> Outcome:
    """Carry a write to its end and onto the record, even if its caller is cancelled.

    The work is given a function that says whether that has happened, so that it can stop before it sends.
    """
    cancelled = False
    try:
        return await asyncio.shield(spawn(work(lambda: cancelled)))
    finally:
        cancelled = True


class Pipeline:
    """Takes a call through the rules to its outcome. Its coroutines run on the sender's loop."""

    def __init__(self, context: Context, offers: Offers) -> None:
        self.context, self.offers = context, offers
        known = {name: getattr(context.caller, name) for name in ("user", "tenant", "request_id")}
        self._audit = Audit(known | {"profile": context.policy.profile}, context.client.parser.redact)

    async def call(self, request: Request) -> Outcome:
        """Make a call."""
        stripped = self.context.policy.strip(request)

        async def observe(is_cancelled: Callable[[], bool]) -> Outcome:
            send = self.audited(partial(self._govern, request, is_cancelled))
            return await traced(send, self.context.client.sender.address)(stripped)

        return await (observe(lambda: False) if request.tool in PROFILE_READS else carry(observe))

    async def answer_call(self, request: Request, answer: Answer) -> Outcome | None:
        """Record what a person said of a call, which the framework has not passed on to the tool."""
        try:
            outcome = await answer_call(self.context, request, lambda: False, answer)
        except AlgentaError as error:
            return Failed(f"The answer to {request.tool} could not be recorded. {error}", "developer")
        if (
            outcome
            and (order := outcome.order)
            and (answer.verb == "reject" or order.approved_by == answer.by)
        ):
            status = "" if answer.verb == "reject" else "approved"
            self._audit.record(replace(request, tool=order.tool), outcome, status=status)
        return outcome

    def audited(self, send: Send) -> Send:
        """A layer that gives each call its audit record, and turns our errors into outcomes."""

        async def with_outcome(request: Request) -> Outcome:
            try:
                return await send(request)
            except AlgentaError as error:
                return self.context.client.parser.parse_error(request, error)

        return self._audit.around(with_outcome)

    async def _govern(self, original: Request, is_cancelled: Callable[[], bool], request: Request) -> Outcome:
        context, policy = self.context, self.context.policy
        action = self.offers.actions.get(request.tool)
        is_order = action or request.tool == EXECUTE_DECISION
        if is_order and request.approved and (answered := await answer_call(context, original, is_cancelled)):
            return self._for_caller(request, answered)
        listed = await context.client.list_tools()
        if request.tool not in self.offers.build(listed):
            raise CallRefused(f"The {policy.profile!r} toolset has no such tool.")
        ordering = Ordering(context, original, is_cancelled)
        if action:
            return await ordering.place_action(request, action)
        tool = next(tool for tool in listed if tool.name == request.tool)
        request = replace(request, arguments=with_safe_ids(tool, read_arguments(tool, request.arguments)))
        if is_order and isinstance(policy.guardrails.metadata_schema, type):
            verdict: Request | Outcome = await ordering.run_function("metadata_schema", policy.check, request)
        else:
            verdict = policy.check(request)
        if not isinstance(verdict, Request):
            return verdict
        if is_order:
            return self._for_caller(request, await ordering.execute(verdict))
        outcome = await (
            context.client.send(verdict) if is_read(tool) else write(context, verdict, is_cancelled)
        )
        return await self._for_model(request, outcome) if isinstance(outcome, Data) else outcome

    def _for_caller(self, request: Request, outcome: Outcome) -> Outcome:
        """A receipt names no webhook but one that the call itself gave."""
        url = request.tool == EXECUTE_DECISION and request.arguments.get("webhook_url")
        if isinstance(outcome, Executed) and url and not self.context.policy.webhooks:
            return replace(outcome, value=outcome.value | {"webhook_url": url})
        return outcome

    async def _for_model(self, request: Request, result: Data) -> Data:
        """A result with what its reader needs beside it, and without what it may not see."""
        if request.tool == QUERY_DATA and (warned := warn_of_other_column(request.arguments, result.text)):
            return Data(warned)
        if not self.context.policy.for_model:
            return result
        if request.tool == GET_CONTRACT:
            return Data(with_datasets(result.text, await self.offers.load_datasets(self.context.client)))
        record = result.value if request.tool == "get_decision" else None
        if isinstance(record, dict) and record.get("execution_webhook_url"):
            return Data(_json.dump(record | {"execution_webhook_url": REDACTED}))
        return result
