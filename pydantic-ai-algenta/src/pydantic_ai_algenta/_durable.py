"""Keeping a call to one send and one record under Temporal and DBOS. Neither is imported here."""

import sys
import time
import uuid
from datetime import timedelta
from typing import Any

from algenta_contract.adapter import Call, Policy, Redactor

NOTE = "algenta"
"""The key of the tool metadata in which the workflow tells the activity about one call."""

INTERRUPTED = "The worker stopped while the call was under way."
ADDRESS = "The engine"
_MARGIN_SECONDS = 5


class OuterCall(Call):
    """A call that `AlgentaToolset` governs itself, and so perhaps in a Temporal workflow.

    A workflow may read only its own clock, and runs its code again at each replay.
    """

    def __init__(self, policy: Policy, name: str, arguments: dict[str, Any]) -> None:
        self._workflow = temporal_workflow()
        clock = self._workflow.time if self._workflow else time.perf_counter
        super().__init__(
            policy, name, arguments, address=ADDRESS, redactor=Redactor(policy.secrets), clock=clock
        )

    def __exit__(self, *exception: Any) -> bool:
        if self._workflow and self._workflow.unsafe.is_replaying():
            self.skip_audit()
        return super().__exit__(*exception)


def activity_config(given: dict[str, Any], *, is_read: bool, seconds: float) -> dict[str, Any]:
    """By default Temporal gives an activity 60 s, and then tries it again without limit."""
    config = {"start_to_close_timeout": timedelta(seconds=seconds + _MARGIN_SECONDS), **given}
    return config if is_read else {**config, "retry_policy": {"maximum_attempts": 1}}


def is_lost_activity(error: Exception) -> bool:
    """Whether Temporal gave an activity up, other than because the workflow was cancelled."""
    errors = sys.modules.get("temporalio.exceptions")
    return bool(
        errors and isinstance(error, errors.ActivityError) and not errors.is_cancelled_exception(error)
    )


def tool_error_in(error: Exception) -> str | None:
    """The text of the `ToolError` with which an activity failed. Temporal keeps only the type's name."""
    cause: Any = error.__cause__
    return cause.message if is_lost_activity(error) and getattr(cause, "type", None) == "ToolError" else None


def temporal_workflow() -> Any:
    """Temporal's `workflow` module, if this code runs in one of its workflows."""
    workflow = sys.modules.get("temporalio.workflow")
    return workflow if workflow and workflow.in_workflow() else None


def dbos_workflow() -> Any:
    """The `DBOS` class, if this code runs in one of its workflows."""
    dbos = getattr(sys.modules.get("dbos"), "DBOS", None)
    return dbos if dbos and dbos.workflow_id and dbos.step_id is None else None


async def is_recovering() -> bool:
    """Whether an earlier execution of this DBOS workflow came as far as this write.

    DBOS runs an unfinished step again. A step before it records a random mark, so a recovered
    workflow gets back a mark that is not its own. A write that had finished is not run at all.
    """
    if (dbos := dbos_workflow()) is None:
        return False
    mark = uuid.uuid4().hex

    async def record() -> str:
        return mark

    return bool(await dbos.run_step_async({"name": "algenta.before_write"}, record) != mark)
