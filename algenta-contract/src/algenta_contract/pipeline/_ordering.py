"""An order's way to the rules: its terms are stated, and each fact that the rules ask for is fetched."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ..engine._lookup import read_record
from ..ledger._queries import latest_entry, read_history
from ..ledger._tables import Transaction
from ..rules._decide import NOT_THIS_TENANTS, decide
from ..rules._evidence import NO_NUMBERS
from ..tools._actions import Action, read_scenario
from ..types import _json
from ..types._asks import Allow, Ask, DecisionRecord, Need, Report, Ruling
from ..types._calls import Data, Failed, Outcome, Refused, Request
from ..types._entry import Evidence
from ..types._errors import Fault
from ..types._order import Order, new_order_id, twin_key
from ..types._profiles import LOG_DECISION, SIMULATE
from ..types._secrets import digest_url
from ._context import Context
from ._functions import run_function
from ._reporting import report
from ._sending import follow, lease_seconds, reserve, send_order
from ._writing import is_cancelled, was_begun, write


async def place_decision(context: Context, request: Request) -> Outcome:
    """Place the order of a decision that has been logged. The call has passed the policy."""
    guardrails, organization = context.policy.guardrails, await context.organization()
    wanted = {"decision_id": request.arguments["decision_id"], "organization": organization}
    entry = await context.read(lambda txn: latest_entry(txn, LOG_DECISION, wanted, request.evidence))
    if entry and entry.tenant not in (None, context.caller.tenant):
        return Refused.of(request.tool, NOT_THIS_TENANTS, None)
    record = None
    if entry:
        evidence = entry.as_evidence()
    else:
        record, evidence = await _read_evidence(context, **wanted)
        if evidence.action is None and (guardrails.require_evidence or guardrails.require_approval):
            return Refused.of(request.tool, f"The decision could not be read. {record.problem}", None)
    if guardrails.require_evidence and not evidence.has_gated_numbers:
        return Refused.of(request.tool, NO_NUMBERS)
    # What the `Caller` overrides is never sent, so it is neither shown to an approver nor signed.
    given = request.arguments.get("metadata", {})
    arguments = {name: value for name, value in given.items() if name not in context.caller.metadata}
    ask = await _make_ask(context, request, evidence, arguments, action=evidence.action, arguments=arguments)
    return await _place(context, replace(_rest_on(context, ask, evidence), record=record))


async def place_action(context: Context, request: Request, action: Action) -> Outcome:
    """Place the order of a declared action: its function, a simulation, a decision and its execution."""
    name = request.tool
    if "order" in context.caller.metadata:
        reason = "The Caller's metadata has the key 'order', where the webhook gets the order. Rename it."
        return Refused.of(name, reason, "developer")
    if isinstance(routed := context.policy.route(request, action.destination), Refused):
        return routed
    if isinstance(valid := await run_function(name, name, action.validate, request.arguments), Refused):
        return valid
    terms = {"declared": True, "action": name, "arguments": valid.model_dump(mode="json", by_alias=True)}
    ask = await _make_ask(context, routed, name, valid.model_dump(), **terms)
    return await _place(context, ask, partial(action.call, valid, context.caller))


async def _place(context: Context, ask: Ask | Outcome, function: Callable[[], Any] | None = None) -> Outcome:
    """Let the rules decide until they need nothing more. Each round adds a fact, so this ends.

    Args:
        function: Gives a declared action's scenario.
    """
    while isinstance(ask, Ask):
        if is_cancelled() and not ask.request.resumed:  # An approver would be asked for nobody.
            return Refused.of(ask.request.tool, "It was cancelled.", None)
        match ruling := await reserve(context, ask.draft.organization, partial(_decide, context, ask)):
            case Allow(order):
                return await send_order(context, order, ask.request)
            case Report(order, repeated):
                return report(order, repeated=repeated)
            case Need("end", order):
                await follow(context, order, abandoned=ask.request.resumed and ask.call in order.placed_in)
                ask = replace(ask, awaited=ask.awaited | {order.id})
            case Need("record", order):
                ask = replace(ask, record=await read_record(context.client, order.decision_id))
            case Need("same evidence", order):
                ask = replace(_rest_on(context, ask, order.evidence), record=None)
            case Need("approval", order):
                ask = await _consult(context, ask, order)
            case Need("scenario") if function:
                ask = await _ask_for_scenario(context, ask, function)
            case Need():
                ask = await _simulate_and_log(context, ask)
            case _:
                return ruling
    return ask


def _decide(context: Context, ask: Ask, txn: Transaction) -> Ruling:
    guardrails = context.policy.guardrails
    return decide(ask, read_history(txn, ask, guardrails.max_executions), guardrails, txn.now)


async def _consult(context: Context, ask: Ask, order: Order) -> Ask | Outcome:
    """Ask `require_approval`. It runs on the server, so it is shown the `Caller`'s metadata too."""
    tool, pending = ask.request.tool, order.to_pending()
    pending = pending.model_copy(update={"metadata": pending.metadata | order.metadata})
    function: Any = context.policy.guardrails.require_approval
    if isinstance(wanted := await run_function(tool, "require_approval", function, pending), Refused):
        return wanted
    if not isinstance(wanted, bool):
        reason = f"require_approval must give True or False, but gave {type(wanted)}."
        return Refused.of(tool, reason, "developer")
    return replace(ask, consulted=ask.consulted | {order.id: wanted})


async def _ask_for_scenario(context: Context, ask: Ask, function: Callable[[], Any]) -> Ask | Outcome:
    name = ask.request.tool
    if isinstance(scenario := await run_function(name, name, function), Refused):
        return scenario
    try:
        simulation, amount = read_scenario(scenario)
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        return Refused.of(name, f"Its function gave no sound scenario. {error}.", "developer")
    if ask.request.resumed and await was_begun(context, _make_step(ask, SIMULATE, simulation)):
        # The first attempt wrote to this ledger, and it has no order. So none was sent.
        reason = "Its worker stopped before anything was ordered. You may call it again."
        return Refused.of(name, reason, None)
    draft = ask.draft.changed(scenario_key=_json.digest(_json.canonical([simulation, amount])), amount=amount)
    return replace(ask, draft=draft, simulation=simulation)


async def _simulate_and_log(context: Context, ask: Ask) -> Ask | Outcome:
    """Get a declared action its evidence. Neither step orders anything, so the model may always ask again."""
    step = _make_step(ask, SIMULATE, ask.simulation)
    outcome = await write(context, step, declared=True)
    if isinstance(outcome, Data) and outcome.entry:
        logged = {"chosen_action": ask.draft.describe(), "run_id": outcome.entry.run_id}
        step = replace(_make_step(ask, LOG_DECISION, logged), evidence=outcome.entry)
        outcome = await write(context, step, declared=True)
    entry = outcome.entry if isinstance(outcome, Data) else None
    if entry and entry.decision_id and entry.has_gated_numbers:
        return _rest_on(context, ask, entry.as_evidence())
    if isinstance(outcome, Failed) and outcome.recoverable_by == "developer":
        return outcome
    cause = outcome.text if isinstance(outcome, Failed | Refused) else f"{step.tool} got no usable answer."
    return Failed(f"{ask.draft.action} was not sent, and nothing was ordered. {cause}")


async def _read_evidence(
    context: Context, decision_id: str, organization: str
) -> tuple[DecisionRecord, Evidence]:
    """The engine's record of a decision that the ledger did not see logged, and the evidence in it."""
    try:
        record = await read_record(context.client, decision_id)
    except Fault:
        if context.policy.guardrails.require_evidence:
            raise
        record = DecisionRecord()
    if record.evidence is None or record.evidence.action is None:
        return replace(record, evidence=None), Evidence(decision_id=decision_id)
    wanted = {"run_id": record.evidence.run_id or "", "organization": organization}
    simulation = await context.read(lambda txn: latest_entry(txn, SIMULATE, wanted))
    return record, record.evidence.model_copy(update=simulation.as_basis() if simulation else {})


async def _make_ask(
    context: Context, request: Request, subject: str | Evidence, alike: Any, /, **terms: Any
) -> Ask:
    """State the order's terms. `subject` and `alike` are what its twins share."""
    organization, policy, guardrails = await context.organization(), context.policy, context.policy.guardrails
    url, origin, now = request.arguments["webhook_url"], context.origin_of(request), context.store.now()
    budget = guardrails.budget
    periods = [guardrails.max_age, guardrails.duplicate_window, *([budget.per] if budget else [])]
    counts_for_ever = guardrails.max_executions is not None and context.caller.request_id
    draft = Order(
        **origin | terms,
        id=new_order_id(),
        organization=organization,
        request_id=context.caller.request_id,
        conversation_id=request.run.conversation_id,
        metadata=context.caller.metadata,
        destination=request.destination or "",
        created_at=now,
        expires_at=now + guardrails.max_age,
        twin_key=twin_key(origin["user"], request.destination, subject, alike),
        webhook_digest=digest_url(url),
        webhook_url=url if policy.for_model and not policy.webhooks else None,
        webhook_timeout=request.arguments.get("timeout_seconds", guardrails.webhook_timeout),
        signed=context.secret is not None,
        allow_self_approval=guardrails.allow_self_approval,
        budget_limit=budget.limit if budget else None,
        budget_seconds=budget.per.total_seconds() if budget else None,
        counts_for=None if counts_for_ever else max(periods).total_seconds(),
    )
    return Ask(request, draft, lease_seconds(context), policy.for_model)


def _rest_on(context: Context, ask: Ask, evidence: Evidence) -> Ask:
    """The ask with its evidence, which completes the order's terms and starts its time."""
    now = context.store.now()
    expires_at = min(evidence.simulated(now), now) + context.policy.guardrails.max_age
    return replace(ask, draft=ask.draft.changed(evidence=evidence, created_at=now, expires_at=expires_at))


def _make_step(ask: Ask, tool: str, arguments: dict[str, Any]) -> Request:
    """One of the engine calls that a declared action is made of."""
    call = ask.request
    return Request(tool, arguments, call.call_id, call.run, call.step, meta=call.meta)
