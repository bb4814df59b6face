"""The same order again is the first one, and a decision is sent once.

Two orders are alike if tenant, user, destination, action and arguments are equal. People do order the same
thing twice, so being alike is not enough: `_is_twin` says when the second is taken for a repeat.
"""

from datetime import datetime

from ..config._guardrails import Guardrails
from ..types._asks import Ask, History, Need, Report
from ..types._order import Order

_NOT_CARRIED_OUT = ("blocked", "cancelled", "expired")
_MOST_SCOPES = 64


def earlier_orders(ask: Ask, history: History) -> list[Order]:
    """The orders of the same decision. An engine that was reset can give its id to another."""
    own = ask.draft.evidence.log_id
    return [order for order in history.same_decision if own is None or order.evidence.log_id in (None, own)]


def first_order(ask: Ask, history: History, guardrails: Guardrails, now: datetime) -> Report | Need | None:
    """The order whose outcome this call gets, if it repeats one. One that is under way is waited for."""
    earlier = earlier_orders(ask, history)
    for order in (*earlier, *_twins(ask, history, guardrails, now)):
        is_own = ask.call in order.placed_in
        if order.status in _NOT_CARRIED_OUT and not (is_own and ask.request.resumed):
            continue
        if order.status in ("sending", "unknown") and order.id not in ask.awaited:
            return Need("end", order)
        if is_own:
            return Report(order)
        # Calls that overlap cannot know of each other, so each gets the receipt and none a denial.
        overlaps = order.id in ask.awaited or ask.step in order.placed_in
        return Report(_asked_in(order, ask), "decision" if order in earlier and not overlaps else "twin")
    return None


def blocked_twin(ask: Ask, history: History, guardrails: Guardrails, now: datetime) -> Order | None:
    """A denied twin on whose evidence this order must go to the gates, so that asking again draws no luck."""
    draft = ask.draft
    if earlier_orders(ask, history):
        return None
    for twin in _twins(ask, history, guardrails, now):
        is_fresh = now < min(twin.expires_at, twin.evidence.simulated(now) + guardrails.max_age)
        if twin.status == "blocked" and twin.scenario_key == draft.scenario_key and is_fresh:
            return None if twin.decision_id == draft.decision_id else twin
    return None


def order_to_place(ask: Ask, history: History, guardrails: Guardrails) -> Order:
    """The order to put through the rules: the decision's own if it has these terms, or else the draft."""
    order = draft = ask.draft
    terms = ["user", "request_id", "arguments", "metadata", "destination", "webhook_digest", "signed"]
    terms += ["allow_self_approval", "expires_at", "webhook_timeout", "budget_limit", "budget_seconds"]
    if guardrails.max_executions:  # A run that an approval resumes goes on counting as the order's.
        terms.append("agent_run")
    for earlier in earlier_orders(ask, history):
        if earlier.status in ("blocked", "cancelled") and all(
            getattr(earlier, term) == getattr(draft, term) for term in terms
        ):
            order = earlier
            break
    return _asked_in(order, ask).changed(placed_in=(*ask.limited_scopes, ask.step, ask.call))


def _twins(ask: Ask, history: History, guardrails: Guardrails, now: datetime) -> list[Order]:
    """Those of this run or request come first, so that a retry learns of its own order."""
    twins = [order for order in history.alike if _is_twin(order, ask, guardrails, now)]
    return sorted(twins, key=lambda order: set(ask.limited_scopes).isdisjoint(order.asked_in))


def _is_twin(first: Order, ask: Ask, guardrails: Guardrails, now: datetime) -> bool:
    if first.status in ("cancelled", "expired"):
        return False
    if not set(ask.limited_scopes).isdisjoint(first.asked_in):
        return True
    # From its last move, so that an order which waited long for approval is still young when it is sent.
    age = now - first.events[-1].time
    if first.may_have_acted and age < guardrails.max_age:
        return True
    # Each `Caller` can have its own webhook under one name. A URL that a model wrote makes no other order.
    if first.webhook_digest not in (None, ask.draft.webhook_digest) and not ask.draft.webhook_url:
        return False
    if first.status == "pending":
        return True
    # Two request ids are the application's word that both orders are meant.
    return age < guardrails.duplicate_window and not (first.request_id and ask.draft.request_id)


def _asked_in(order: Order, ask: Ask) -> Order:
    """Note who was told of an order. Its rejection or its doubt then binds them too."""
    questions = ask.request.questions if order.events and order.status == "pending" else ()
    scopes = tuple(dict.fromkeys((*order.asked_in, *ask.scopes, *questions)))
    if len(scopes) > _MOST_SCOPES:  # The first asker's and the latest.
        scopes = scopes[: _MOST_SCOPES // 2] + scopes[-_MOST_SCOPES // 2 :]
    return order.changed(asked_in=scopes)
