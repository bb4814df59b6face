"""Reading a message history. No rule believes one: this is for the application, and for the record."""

from collections.abc import Iterable, Iterator, Sequence

from pydantic_ai import ModelMessage, ModelRequest, RetryPromptPart, ToolCallPart, ToolReturnPart

from algenta_contract import ExecutionBlocked, ExecutionOutcome, ExecutionReceipt, ExecutionUnknown
from algenta_contract.adapter import Request, Run, read_outcome

EXECUTE = "execute_decision"
_SIGNALLED_AS = {"success": ExecutionReceipt, "denied": ExecutionBlocked, "failed": ExecutionUnknown}
_INTERRUPTED = "The run was interrupted during this execution. The toolset's ledger says what became of it."


def execution_outcomes(messages: Iterable[ModelMessage]) -> list[ExecutionOutcome]:
    """The receipts, denials and unknowns in a history, in order.

    It reads the results of `execute_decision`, under any prefix, also after the history has been stored.
    An execution that was interrupted is an unknown. For what a history has lost, use `toolset.ledger`.
    """
    outcomes: list[ExecutionOutcome] = []
    waiting: dict[str, object] = {}  # The decision of each call that has no result yet.
    for message in messages:
        for part in message.parts:
            if not isinstance(part, ToolCallPart | ToolReturnPart | RetryPromptPart) or not _executes(part):
                continue
            if isinstance(part, ToolCallPart):
                waiting[part.tool_call_id] = part.args_as_dict().get("decision_id")
                continue
            decision_id = waiting.pop(part.tool_call_id, None)
            if isinstance(part, ToolReturnPart) and (outcome := _outcome_of(part, decision_id)):
                outcomes.append(outcome)
        if isinstance(message, ModelRequest) and message.state == "interrupted":
            outcomes += map(_interrupted, waiting.values())
            waiting.clear()
    return outcomes


def answers_in(messages: Sequence[ModelMessage], run: Run) -> Iterator[tuple[Request, str | None]]:
    """Each approval by name and each rejection in the latest results, with a rejection's reason."""
    for part in (part for part in messages[-1].parts if isinstance(part, ToolReturnPart)):
        rejected = part.outcome == "denied" and read_outcome(part.content) is None
        if rejected or part.answered_by:
            calls = (
                p for message in reversed(messages) for p in message.parts if isinstance(p, ToolCallPart)
            )
            arguments = next((c.args_as_dict() for c in calls if c.tool_call_id == part.tool_call_id), {})
            if "decision_id" in arguments:  # Under any name: the ledger knows which calls were its own.
                answer = {"approved": not rejected, "approved_by": part.answered_by}
                yield (
                    Request(EXECUTE, arguments, part.tool_call_id, run=run).changed(**answer),
                    str(part.content) * rejected,
                )


def _executes(part: ToolCallPart | ToolReturnPart | RetryPromptPart) -> bool:
    return f"_{part.tool_name}".endswith(f"_{EXECUTE}")


def _outcome_of(part: ToolReturnPart, decision_id: object) -> ExecutionOutcome | None:
    if part.outcome == "interrupted":
        return None if decision_id is None else _interrupted(decision_id)
    content = part.content
    outcome = (
        content if isinstance(content, ExecutionReceipt) else read_outcome(content, EXECUTE, decision_id)
    )
    return outcome if isinstance(outcome, _SIGNALLED_AS.get(part.outcome, ())) else None


def _interrupted(decision_id: object) -> ExecutionUnknown:
    return ExecutionUnknown(decision_id=str(decision_id).strip(), message=_INTERRUPTED)
