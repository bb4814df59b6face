"""What a person says of an order: approve, reject, retry or close. It needs no conversation."""

from dataclasses import replace

from ..config._signing import SECRET_VARIABLE
from ..engine._lookup import read_record
from ..ledger._index import key
from ..ledger._migration import fits_seal
from ..ledger._queries import is_paused, listed_under, sum_spent
from ..ledger._tables import Transaction
from ..rules._decide import decide_answer
from ..types._asks import Allow, Answer, DecisionRecord, History, Report, scope, scopes_of_question
from ..types._calls import Failed, Outcome, Refused, Request
from ..types._errors import ConfigurationError, Fault
from ..types._order import Order
from ..types._profiles import EXECUTE_DECISION
from ..types._secrets import digest_url
from ._context import Context
from ._reporting import report
from ._sending import follow, lease_seconds, reserve, send_order

_SENDS_FROM = {"approve": ("pending",), "retry": ("unknown", "failed")}


async def answer_order(context: Context, order: Order, answer: Answer, url: str | None = None) -> Outcome:
    """Move an order as a person says, and send it if that is what they ask.

    Args:
        url: A webhook to try besides the policy's. It is used only if it is the order's own.
    """
    record = DecisionRecord()
    if order.decision_id and order.status in _SENDS_FROM.get(answer.verb, ()):
        try:
            # This can move a migrated order to its organisation, so the order is read again.
            organization = await context.organization()
            adopted = await context.read(lambda txn: txn.order(order.id))
            order = adopted or order
            url = _find_webhook(context, order, organization, url)
            record = await read_record(context.client, order.decision_id)
        except Fault as fault:  # The person must learn that their word had no effect.
            return Failed(f"Order {order.id} is still {order.status}. {fault}", "developer")

    def rule(txn: Transaction) -> Allow | Report | Refused:
        current = txn.order(order.id) or order
        if current.events != order.events and answer.verb in _SENDS_FROM:
            return Report(current)  # Someone else was first, or it was not ours to send when it was read.
        history = History(spent=sum_spent(txn, current), paused=is_paused(txn, current))
        guardrails = context.policy.guardrails
        return decide_answer(current, answer, record, history, guardrails, lease_seconds(context), txn.now)

    match ruling := await reserve(context, order.organization, rule):
        case Allow(order):
            request = Request(EXECUTE_DECISION, {"webhook_url": url})
            outcome = await send_order(context, order, request)
            return replace(outcome, recoverable_by="developer") if isinstance(outcome, Failed) else outcome
        case Report(order):
            return report(await follow(context, order) if order.status == "sending" else order)
    return ruling


async def answer_call(context: Context, request: Request, answer: Answer | None = None) -> Outcome | None:
    """Answer the order that a framework's call was asked about. `None` if it was asked about none.

    By default the answer is the call's own approval. If that has other arguments than were shown last, the
    order that was shown is withdrawn, and the call is a new one.
    """
    if not request.call_id:
        return None
    exact, same_id = scopes_of_question(request)
    answer = answer or replace(Answer.of("approve", request.approved_by), shown=request.shown)
    if not await context.has_ledger():
        return None
    organization = await context.organization_on_record()
    migrated = scope("question", (request.call_id, request.arguments.get("decision_id")))
    groups = [key(exact), key(migrated)], [key(same_id)]
    found = await context.read(lambda txn: listed_under(txn, organization, *groups))
    order, latest = (
        next((o for o in some if context.caller.tenant in (None, o.tenant)), None)
        for some in found or ([], [])
    )
    # A person or a hook can edit a call. The history keeps its first arguments, whatever was shown last.
    if latest and (order is None or order.status == "expired"):
        if answer.verb == "approve" and latest.status == "pending":
            await answer_order(context, latest, Answer("withdraw", answer.by, "A person edited it."))
            return None
        if answer.verb != "approve" and (order or latest.status == "pending"):
            order = latest
    if order is None:
        return None
    if request.resumed:  # A second attempt sends nothing.
        return report(await follow(context, order, abandoned=True))
    return await answer_order(context, order, answer, request.arguments.get("webhook_url"))


def _find_webhook(context: Context, order: Order, organization: str, given: str | None) -> str:
    """The order's URL. The ledger has only its digest, so the approver's settings must have the URL."""
    if order.organization != organization:
        problem = "was asked for with another organisation's key. Use that key"
    elif order.signed and not context.secret:
        problem = f"must be signed. Set {SECRET_VARIABLE}"
    else:
        for url in filter(None, (*context.policy.webhooks.values(), order.webhook_url, given)):
            if digest_url(str(url)) == order.webhook_digest or fits_seal(order, url):
                return url
        problem = f"goes to a webhook ({order.destination!r}) that is not set here. "
        problem += "Set it (algenta-ops takes --webhook-env)"
    raise ConfigurationError(f"Nothing was sent: order {order.id} {problem}, or pass a Caller that has it.")
