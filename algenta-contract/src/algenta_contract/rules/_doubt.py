"""While an order may have acted, a model cannot order it again in other words."""

from ..types._asks import Ask, History, Need
from ..types._calls import Refused


def hold_while_in_doubt(ask: Ask, history: History) -> Refused | Need | None:
    """Refuse an order that the model worded, if its agent run, request or conversation has one in doubt.

    A declared action has one wording, so a repeat of it is a twin, and other orders can go on.
    """
    if ask.draft.declared or not ask.by_model:
        return None
    doubtful = [order for order in history.related if order.may_have_acted]
    if not (doubtful or ask.request.run.unanswered):
        return None
    # A model can ask for several orders at once. They take turns.
    siblings = [o for o in doubtful if o.status == "sending" and ask.run in o.placed_in]
    if siblings and siblings[0].id not in ask.awaited:
        return Need("end", siblings[0])
    subject = f"Order {doubtful[0].id}" if doubtful else "An earlier order"
    reason = f"{subject} may have been delivered, and nobody knows yet, so this run executes nothing more."
    return Refused.of(ask.request.tool, f"{reason} Tell the user.", None)
