"""Reading a message history: its outcomes, and its evidence."""

from collections.abc import Iterable
from typing import Any

from pydantic_ai import ModelMessage, RetryPromptPart, RunContext, ToolCallPart, ToolReturnPart

from algenta_contract import ExecutionBlocked, ExecutionOutcome, ExecutionReceipt, ExecutionUnknown
from algenta_contract.adapter import (
    EXECUTE_DECISION,
    LOG_DECISION,
    Evidence,
    PastCall,
    find_evidence,
    read_outcome,
)

_SIGNALLED_AS = {"success": ExecutionReceipt, "denied": ExecutionBlocked, "failed": ExecutionUnknown}


def execution_outcomes(messages: Iterable[ModelMessage]) -> list[ExecutionOutcome]:
    """The receipts, denials and unknowns in a history, in order.

    It reads the results of `execute_decision`, under any prefix, also after the history has been stored.
    """
    outcomes: list[ExecutionOutcome] = []
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, ToolReturnPart) and f"_{part.tool_name}".endswith(f"_{EXECUTE_DECISION}"):
            outcome = (
                part.content if isinstance(part.content, ExecutionReceipt) else read_outcome(part.content)
            )
            if outcome and isinstance(outcome, _SIGNALLED_AS.get(part.outcome, ())):
                outcomes.append(outcome)
    return outcomes


def evidence_for(arguments: dict[str, Any], ctx: RunContext[Any]) -> Evidence | None:
    """The evidence for the `log_decision` call that is running, from what stands before it."""
    calls: list[ToolCallPart] = []
    answers: dict[int, ToolReturnPart | RetryPromptPart] = {}
    latest: dict[str, int] = {}  # Some providers use a call's id again in later steps.
    for part in (part for message in ctx.messages for part in message.parts):
        if isinstance(part, ToolCallPart):
            latest[part.tool_call_id] = len(calls)
            calls.append(part)
        elif isinstance(part, ToolReturnPart | RetryPromptPart) and part.tool_call_id in latest:
            answers[latest[part.tool_call_id]] = part
    if (position := latest.get(ctx.tool_call_id or "")) is None:
        return None
    if calls[position].args_as_dict().get("run_id") not in (None, arguments.get("run_id")):
        return {"problem": "run_id was changed on its way, so the conversation would not show it as used."}
    own_name = calls[position].tool_name
    prefix = own_name.removesuffix(LOG_DECISION) if own_name.endswith(LOG_DECISION) else ""
    history = (
        _past_call(
            LOG_DECISION if call.tool_name == own_name else call.tool_name[len(prefix) :],
            call,
            answers.get(i),
        )
        for i, call in enumerate(calls)
        # A later call of this step counts once answered, as it may be while this one awaits approval.
        if call.tool_name.startswith(prefix) and (i < position or (i > position and i in answers))
    )
    return find_evidence(arguments.get("run_id"), history)


def _past_call(tool: str, call: ToolCallPart, answer: ToolReturnPart | RetryPromptPart | None) -> PastCall:
    arguments = call.args_as_dict() if tool == LOG_DECISION else {}
    if answer is None or (isinstance(answer, ToolReturnPart) and answer.outcome == "interrupted"):
        return PastCall(tool, arguments, "unanswered")
    succeeded = isinstance(answer, ToolReturnPart) and answer.outcome == "success"
    return PastCall(tool, arguments, "succeeded" if succeeded else "failed", answer.content)
