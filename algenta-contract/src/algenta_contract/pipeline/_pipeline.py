"""The start and the end of every call."""

import time
from collections.abc import Awaitable
from dataclasses import replace

from ..rules._ids import with_safe_ids
from ..telemetry._audit import write_record
from ..telemetry._tracing import traced
from ..tools._arguments import read_arguments
from ..tools._dataset_hints import with_datasets
from ..tools._query_data import warn_of_other_column
from ..types import _json
from ..types._asks import Answer, scopes_of_question
from ..types._calls import Data, Executed, Failed, Outcome, Request, Unknown
from ..types._errors import AlgentaError, CallRefused
from ..types._profiles import EXECUTE_DECISION, GET_CONTRACT, PROFILE_READS, QUERY_DATA, is_read
from ..types._secrets import REDACTED
from ._answering import answer_call
from ._context import Context
from ._functions import run_function
from ._ordering import place_action, place_decision
from ._writing import carry, write


async def make_call(context: Context, original: Request) -> Outcome:
    """Take a call through the rules to its outcome."""
    request = context.policy.strip(original)
    work = audited(context, request, _govern(context, request, original))
    work = traced(request, context.sender.address, work)
    return await (work if request.tool in PROFILE_READS else carry(work))


async def record_answer(context: Context, request: Request, answer: Answer) -> Outcome | None:
    """Record what a person said of a call, which the framework has not passed on to the tool."""
    try:
        outcome = await answer_call(context, request, answer)
    except AlgentaError as error:
        return Failed(f"The answer to {request.tool} could not be recorded. {error}", "developer")
    if outcome and (order := outcome.order):
        if answer.verb == "reject":
            audit(context, replace(request, tool=order.tool), outcome)
        elif order.approved_by == answer.by:
            audit(context, replace(request, tool=order.tool), outcome, status="approved")
    return outcome


async def audited(context: Context, request: Request, work: Awaitable[Outcome]) -> Outcome:
    """Await a call, turn our errors into its outcome, and audit it however it ends."""
    started = time.perf_counter()
    # This stands if the call is cut off. A write may then have acted.
    outcome: Outcome = Failed("") if request.tool in PROFILE_READS else Unknown("")
    try:
        outcome = await work
    except AlgentaError as error:
        outcome = context.client.parser.parse_error(request, error)
    finally:
        audit(context, request, outcome, time.perf_counter() - started)
    return outcome


def audit(context: Context, request: Request, outcome: Outcome, seconds: float = 0, status: str = "") -> None:
    """Log a call in its caller's name. `status` is a word in place of the outcome's own."""
    known = {name: getattr(context.caller, name) for name in ("user", "tenant", "request_id")}
    known |= {"profile": context.policy.profile, "outcome": status or outcome.status}
    write_record(request, outcome, known, seconds, context.client.parser.redact)


async def _govern(context: Context, request: Request, original: Request) -> Outcome:
    """`original` still has the hidden arguments. A framework names a call by those when it is answered."""
    policy, action = context.policy, context.actions.get(request.tool)
    is_order = action or request.tool == EXECUTE_DECISION
    if is_order:
        if request.approved and (answered := await answer_call(context, original)):
            return _for_caller(context, request, answered)
        request = replace(request, questions=scopes_of_question(original))
    listed = await context.client.list_tools()
    if request.tool not in context.offers.build(listed):
        raise CallRefused(f"The {policy.profile!r} toolset has no such tool.")
    if action:
        return await place_action(context, request, action)
    tool = next(tool for tool in listed if tool.name == request.tool)
    request = replace(request, arguments=with_safe_ids(tool, read_arguments(tool, request.arguments)))
    if is_order and isinstance(policy.guardrails.metadata_schema, type):  # Its validators are the user's.
        verdict = await run_function(request.tool, "metadata_schema", policy.check, request)
    else:
        verdict = policy.check(request)
    if not isinstance(verdict, Request):
        return verdict
    if is_order:
        return _for_caller(context, request, await place_decision(context, verdict))
    outcome = await (context.client.send(verdict) if is_read(tool) else write(context, verdict))
    return await _for_model(context, request, outcome) if isinstance(outcome, Data) else outcome


def _for_caller(context: Context, request: Request, outcome: Outcome) -> Outcome:
    """A receipt names no webhook but one that the call itself gave."""
    url = request.tool == EXECUTE_DECISION and request.arguments.get("webhook_url")
    if isinstance(outcome, Executed) and url and not context.policy.webhooks:
        return replace(outcome, value=outcome.value | {"webhook_url": url})
    return outcome


async def _for_model(context: Context, request: Request, result: Data) -> Data:
    """A result with what its reader needs beside it, and without what it may not see."""
    if request.tool == QUERY_DATA and (warned := warn_of_other_column(request.arguments, result.text)):
        return Data(warned)
    if not context.policy.for_model:
        return result
    if request.tool == GET_CONTRACT:
        return Data(with_datasets(result.text, await context.offers.load_datasets(context.client)))
    record = result.value if request.tool == "get_decision" else None
    if isinstance(record, dict) and record.get("execution_webhook_url"):
        return Data(_json.dump(record | {"execution_webhook_url": REDACTED}))
    return result
