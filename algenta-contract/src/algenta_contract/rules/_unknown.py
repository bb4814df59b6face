"""A run that does not know how an execution ended makes no other."""

from .._calls import Refused, Request
from .._profiles import EXECUTE_DECISION
from ._rule import Facts, Rule, Verdict


class StopAfterUnknown(Rule):
    """Keeps a model from ordering again, under any id, what may have been delivered."""

    def check(self, request: Request, facts: Facts) -> Verdict:
        if request.tool != EXECUTE_DECISION:
            return request
        lost = [entry for entry in facts.executions if entry.outcome == "unknown" and entry.deadline is None]
        if not request.run.unanswered and request.run.id not in {entry.agent_run for entry in lost}:
            return request
        return Refused.of(
            request,
            "An earlier execution in this run got no answer and may have been delivered, so this run "
            "executes nothing more. Tell the user.",
            None,
        )
