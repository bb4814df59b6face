"""A run, or a request across its runs, executes only so often."""

from ..types import _json
from ..types._calls import Refused, Request
from ..types._profiles import EXECUTE_DECISION
from ._rule import Facts, Rule, Verdict


class MaxExecutions(Rule):
    """Each execution claims one of a fixed number of slots, so that racing calls cannot share the last."""

    def __init__(self, limit: int) -> None:
        self._limit = limit

    def check(self, request: Request, facts: Facts) -> Verdict:
        if request.tool != EXECUTE_DECISION:
            return request
        request_id = request.caller.request_id
        own = {entry.id for entry in request.run.entries}
        made = [
            entry
            for entry in facts.executions
            if entry.id in own
            or entry.agent_run in (facts.agent_run, request.run.id)
            or (request_id and entry.request_id == request_id)
        ]
        if len(made) >= self._limit:
            reason = f"The limit of {self._limit} execution(s) for this request is reached. Tell the user."
            return Refused.of(request, reason, None)
        held = {claim for entry in made for claim in entry.claims}
        slots = (
            f"slot:{_json.digest(facts.scope, request_id or facts.agent_run, n)}" for n in range(self._limit)
        )
        return request.changed(claims=(*request.claims, next(slot for slot in slots if slot not in held)))
