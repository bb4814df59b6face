"""An execution waits for a person, and what is then sent is what they were shown."""

import uuid
from collections.abc import Callable

from ..types import _json
from ..types._calls import Pending, Refused, Request
from ..types._pending import PendingExecution
from ..types._profiles import EXECUTE_DECISION, SIMULATE
from ._rule import Facts, Rule, Verdict

_CHANGED = (
    "It is not the execution that was shown for approval: the decision, destination, metadata or key "
    "differs. Tell the user."
)


class Approval(Rule):
    """Comes last, so that it sees the call as it would be sent.

    Args:
        required: The guardrail.
        show_url: The model wrote the URL, so it is no secret and the approver needs it.
    """

    def __init__(self, required: bool | Callable[[PendingExecution], bool], *, show_url: bool) -> None:
        self._required, self._show_url = required, show_url
        self.needs_decision = required is not False

    def check(self, request: Request, facts: Facts) -> Verdict:
        if request.tool != EXECUTE_DECISION:
            return request
        if shown := request.approval:
            same = shown.seal == _seal(shown, request, facts)
            return request if same else Refused.of(request, _CHANGED, None)
        if self._required is False:
            return request
        asked = self.ask(request, facts)
        if self._required is True or not isinstance(asked, Pending) or asked.execution is None:
            return asked
        try:
            wanted: object = self._required(asked.execution)
        except Exception as error:
            wanted = error
        if not isinstance(wanted, bool):
            reason = f"require_approval must give True or False, but gave {type(wanted).__name__}: {wanted}"
            return Refused.of(request, reason, "developer")
        return asked if wanted else request

    def ask(self, request: Request, facts: Facts) -> Pending | Refused:
        """What an approver is shown of a call that the other rules have passed."""
        if (decision := facts.basis) is None:
            return facts.unread(request)
        pending = PendingExecution(
            id=uuid.uuid4().hex,
            decision_id=request.arguments["decision_id"],
            action=decision.action,
            rationale=decision.rationale,
            run_id=decision.run_id,
            inputs=decision.inputs,
            simulations=max(
                decision.simulations, sum(e.tool == SIMULATE and e.outcome == "ok" for e in facts.entries)
            ),
            destination=request.destination or "",
            webhook_url=request.arguments["webhook_url"] if self._show_url else None,
            metadata=request.arguments.get("metadata", {}),
            user=request.user,
            request_id=request.request_id,
            **decision.numbers,  # type: ignore[arg-type]
        )
        return Pending(pending.model_copy(update={"seal": _seal(pending, request, facts)}))


def _seal(shown: PendingExecution, request: Request, facts: Facts) -> str:
    """Whoever stores a pending value knows neither the key nor the webhook, and so cannot make this."""
    values = [shown.model_dump(mode="json", exclude={"seal", "webhook_url"}), request.arguments]
    return _json.digest(facts.scope, _as_any_store_keeps_it(values))


def _as_any_store_keeps_it(value: object) -> object:
    """A browser or a JSON column gives 1.0 back as 1."""
    if isinstance(value, dict):
        return {key: _as_any_store_keeps_it(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_any_store_keeps_it(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value
