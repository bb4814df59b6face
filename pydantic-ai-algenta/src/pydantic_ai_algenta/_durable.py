"""Keeping a write to one send under Temporal, DBOS and Prefect. None of them is imported here.

The whole path of a call runs in the engine's activity, step or task. What is left is to know whether
that unit has been tried before.
"""

import sys
import time
import uuid
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any

from pydantic_ai import RunContext, UserError

from algenta_contract.adapter import Request

Unit = Callable[..., Awaitable[Any]]
"""Runs one unit. Its keyword arguments reach the inner toolset, and `temporal` configures the activity."""

_MARGIN_SECONDS = 5
_marks: set[str] = set()


def is_durable(ctx: RunContext[Any]) -> bool:
    """Whether this code runs in a workflow or flow. An engine that could repeat a write is refused."""
    dbos = getattr(sys.modules.get("dbos"), "DBOS", None)
    prefect = sys.modules.get("prefect.context")
    if _in_temporal() or (dbos and dbos.workflow_id and dbos.step_id is None):
        return True
    if prefect and prefect.FlowRunContext.get() and ctx.durability.name in (None, "Prefect"):
        return True
    if ctx.durability.active:
        raise UserError(
            f"Under {ctx.durability.name} a write could be sent twice, so Algenta's tools are refused. "
            "Use Temporal, DBOS or Prefect, or call the agent from outside the workflow."
        )
    return False


async def run_once(
    unit: Unit, request: Request, temporal: dict[str, Any], seconds: float, *, writes: bool
) -> Any:
    """Run a call's unit so that a second try at a write only looks up what the first did."""
    plain = request.to_plain()
    if not _in_temporal():
        # DBOS and Prefect run an unfinished unit again. A unit before it leaves a mark in this process,
        # and the write's first try takes that mark. Any later try, here or elsewhere, finds none.
        # Prefect reuses a unit's result for the same inputs, so the mark's inputs name the run too.
        return await unit(request=plain, mark=await unit(leave_mark=request.run.id) if writes else None)
    # By default Temporal gives an activity 60 s, and then tries it again without limit.
    config = {"start_to_close_timeout": timedelta(seconds=seconds + _MARGIN_SECONDS), **temporal}
    errors, since = sys.modules["temporalio.exceptions"], sys.modules["temporalio.workflow"].time()
    try:
        once = {"retry_policy": {"maximum_attempts": 1}} if writes else {}
        return await unit(request=plain, temporal=config | once)
    except errors.ActivityError as error:
        if not writes or errors.is_cancelled_exception(error):
            raise
    spent = {"id": "", "time": since}
    return await unit(request=plain, mark=spent, temporal=config | {"retry_policy": {"maximum_attempts": 3}})


def leave_mark() -> dict[str, Any]:
    """A mark that only this process has."""
    _marks.add(name := uuid.uuid4().hex)
    return {"id": name, "time": time.time()}


def first_tried(mark: dict[str, Any]) -> float | None:
    """Take a unit's mark. If an earlier try has taken it, this gives the time of that try."""
    try:
        _marks.remove(mark["id"])
    except KeyError:
        return float(mark["time"])
    return None


def _in_temporal() -> bool:
    workflow = sys.modules.get("temporalio.workflow")
    return bool(workflow and workflow.in_workflow())
