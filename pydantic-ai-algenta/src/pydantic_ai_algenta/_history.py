"""Reading a message history. No rule believes one: this is for the application, and for the record."""

from collections.abc import Iterable, Iterator, Sequence

from pydantic_ai import ModelMessage, ModelRequest, RetryPromptPart, ToolCallPart, ToolReturnPart

from algenta_contract import ExecutionBlocked, ExecutionOutcome, ExecutionReceipt, ExecutionUnknown
from algenta_contract.adapter import EXECUTE_DECISION, Answer, declared_names, read_outcome

from ._signals import RECEIPT_KEY

_SIGNALLED_AS = {"success": ExecutionReceipt, "denied": ExecutionBlocked, "failed": ExecutionUnknown}
_INTERRUPTED = "The run was interrupted during this order. toolset.orders says what became of it."


def execution_outcomes(messages: Iterable[ModelMessage]) -> list[ExecutionOutcome]:
    """The receipts, denials and unknowns in a history, in order.

    It reads the results of declared actions and of `execute_decision`, under any prefix, also after the
    history has been stored. An order that was interrupted is an unknown. For what a history has lost, use
    `toolset.orders`.

    ```python
    for outcome in execution_outcomes(result.all_messages()):
        print(outcome)
    ```
    """
    outcomes: list[ExecutionOutcome] = []
    waiting: dict[str, object] = {}  # The decision of each order that has no result yet.
    for message in messages:
        for part in message.parts:
            if isinstance(part, ToolCallPart) and _places_an_order(part.tool_name):
                waiting[part.tool_call_id] = part.args_as_dict().get("decision_id", "")
            elif isinstance(part, ToolReturnPart | RetryPromptPart):
                decision_id = waiting.pop(part.tool_call_id, None)
                if isinstance(part, ToolReturnPart) and (outcome := _outcome_of(part, decision_id)):
                    outcomes.append(outcome)
        if isinstance(message, ModelRequest) and message.state == "interrupted":
            outcomes += map(_interrupted, waiting.values())
            waiting.clear()
    return outcomes


def find_answers(messages: Sequence[ModelMessage]) -> Iterator[tuple[ToolCallPart, ToolReturnPart, Answer]]:
    """Each rejection and each named approval in the latest results. The ledger knows which are ours."""
    for part in (part for part in messages[-1].parts if isinstance(part, ToolReturnPart)):
        if part.outcome == "denied" and read_outcome(part.content) is None:
            answer = Answer("reject", part.answered_by, str(part.content))
        elif part.answered_by:
            answer = Answer("name approver", part.answered_by)
        else:
            continue
        calls = (p for message in reversed(messages) for p in message.parts if isinstance(p, ToolCallPart))
        if call := next((call for call in calls if call.tool_call_id == part.tool_call_id), None):
            yield call, part, answer


def _places_an_order(tool: str) -> bool:
    """Whether this is `execute_decision` or a declared action, with or without a prefix."""
    return f"_{tool}".endswith(tuple(f"_{name}" for name in (EXECUTE_DECISION, *declared_names)))


def _outcome_of(part: ToolReturnPart, decision_id: object) -> ExecutionOutcome | None:
    """What a result says of an order. `decision_id` is `None` unless its call is known to be one."""
    if part.outcome == "interrupted":
        return None if decision_id is None else _interrupted(decision_id)
    content = part.content
    tool = part.tool_name if decision_id is None else EXECUTE_DECISION
    if isinstance(part.metadata, dict) and RECEIPT_KEY in part.metadata:
        content, tool = part.metadata[RECEIPT_KEY], EXECUTE_DECISION
    elif part.outcome == "success" and not f"_{part.tool_name}".endswith(f"_{EXECUTE_DECISION}"):
        return None  # Another tool's data, which can say anything.
    if isinstance(content, ExecutionReceipt):
        return content if part.outcome == "success" else None
    outcome = read_outcome(content, tool, decision_id or None)
    return outcome if isinstance(outcome, _SIGNALLED_AS.get(part.outcome, ())) else None


def _interrupted(decision_id: object) -> ExecutionUnknown:
    return ExecutionUnknown(decision_id=str(decision_id).strip(), message=_INTERRUPTED)
