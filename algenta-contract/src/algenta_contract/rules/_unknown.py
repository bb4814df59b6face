"""A run that does not know how an execution ended makes no other."""

from ..types._calls import Refused, Request
from ..types._profiles import EXECUTE_DECISION
from ._rule import Facts, Rule, Verdict


class StopAfterUnknown(Rule):
    """Keeps a model from ordering again, under any id, what may have been delivered."""

    def check(self, request: Request, facts: Facts) -> Verdict:
        if request.tool != EXECUTE_DECISION:
            return request
        lost = [entry for entry in facts.executions if entry.outcome == "unknown" and entry.deadline is None]
        in_this_run = request.run.unanswered or any(entry.agent_run == request.run.id for entry in lost)
        # Another run of the same request may try the same decision, which the idempotency gate answers.
        request_id = request.caller.request_id
        open_ids = {entry.decision_id for entry in lost if request_id and entry.request_id == request_id}
        if not in_this_run and (not open_ids or request.arguments["decision_id"] in open_ids):
            return request
        return Refused.of(
            request,
            "An earlier execution for this request got no answer and may have been delivered, so this run "
            "executes nothing more. Tell the user.",
            None,
        )
