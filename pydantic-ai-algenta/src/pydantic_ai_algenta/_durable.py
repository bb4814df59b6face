"""Keeping a write to one send under Temporal, DBOS and Prefect. None of them is imported here.

The whole path of a call runs in the engine's activity, step or task. What is left is to know whether
that unit has been tried before.
"""

import sys
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import timedelta
from typing import Any

from pydantic_ai import RunContext, ToolsetTool, UserError

from algenta_contract.adapter import Request

from ._units import LeaveMark, MakeCall, Unit
from ._wrapped import is_write

RunUnit = Callable[[Unit, dict[str, Any] | None], Awaitable[Any]]
"""Runs one unit, under Temporal with these options for its activity."""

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


async def run_once(run_unit: RunUnit, request: Request, tool: ToolsetTool[Any], seconds: float) -> Any:
    """Run a call's unit so that a second attempt at a write only looks up what the first did."""
    writes = is_write(tool)
    if not _in_temporal():
        # DBOS and Prefect run an unfinished unit again. A unit before it leaves a mark in this process,
        # and the write's first attempt takes that mark. Any later attempt, here or elsewhere, finds none.
        mark = await run_unit(LeaveMark(request.run.id), None) if writes else None
        return await run_unit(MakeCall(request, mark), None)
    # By default Temporal gives an activity 60 s, and then tries it again without limit.
    options = {"start_to_close_timeout": timedelta(seconds=seconds + _MARGIN_SECONDS)}
    options |= (tool.tool_def.metadata or {}).get("temporal") or {}
    errors = sys.modules["temporalio.exceptions"]
    try:
        once = {"retry_policy": {"maximum_attempts": 1}} if writes else {}
        return await run_unit(MakeCall(request), options | once)
    except errors.ActivityError as error:
        if not writes or errors.is_cancelled_exception(error):
            raise
    second_attempt = MakeCall(replace(request, resumed=True))
    return await run_unit(second_attempt, options | {"retry_policy": {"maximum_attempts": 3}})


def leave_mark() -> str:
    """A mark that only this process has."""
    _marks.add(mark := uuid.uuid4().hex)
    return mark


def take_mark(mark: str) -> bool:
    """Take a mark, and say whether it was still there."""
    try:
        _marks.remove(mark)
    except KeyError:
        return False
    return True


def _in_temporal() -> bool:
    workflow = sys.modules.get("temporalio.workflow")
    return bool(workflow and workflow.in_workflow())
