"""How a run ended, as a value that a web framework can return."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from haystack.dataclasses import ChatMessage
from pydantic import BaseModel, ConfigDict

from algenta_contract import (
    ExecutionBlocked,
    ExecutionReceipt,
    ExecutionUnknown,
    OrderStatus,
    PendingExecution,
)
from algenta_contract.adapter import PENDING_KEY, TOOL_KEY

from ._results import extract_execution_outcome_from_tool_result, find_orders
from .hooks import AlgentaToolDenied


class AlgentaReply(BaseModel):
    """What a service tells its client, such as the return value of a Hayhooks wrapper. It holds no secret.

    ```python
    return AlgentaReply.of(agent.run(messages=messages))
    ```
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    text: str
    """For a person: the denial and the lines of each pending execution, or else the last message."""
    orders: dict[str, OrderStatus] = {}
    """The state of each order, by its id."""
    receipts: list[ExecutionReceipt]
    """The executions that reached the webhook."""
    denials: list[ExecutionBlocked]
    """Those that a gate denied, without `override_hint`."""
    unknowns: list[ExecutionUnknown]
    """Those whose answer was lost."""
    pending: list[PendingExecution]
    """Those that wait for approval. `approve()` and `reject()` take one back as JSON."""

    @classmethod
    def of(cls, ending: Mapping[str, Any] | AlgentaToolDenied | ChatMessage) -> Self:
        """Read an Agent's result, its `AlgentaToolDenied`, or the message of `approve()` or `reject()`.

        It has the executions since the user's last message.
        """
        match ending:
            case AlgentaToolDenied():
                messages, pending = ending.messages, ending.pending
            case ChatMessage():
                messages, pending = [ending], []
            case _:
                messages, pending = ending["messages"], ending.get(PENDING_KEY) or []
        turn, paragraphs = _find_last_turn(messages), [str(one) for one in pending]
        outcomes = [_drop_hint(extract_execution_outcome_from_tool_result(message)) for message in turn]
        orders: dict[str, Any] = find_orders(turn) | {one.id: "pending" for one in pending}
        if isinstance(ending, AlgentaToolDenied):
            # Another hook may have rewritten the messages that told of these.
            on_the_wire = (_drop_hint(ending.blocked), *ending.receipts, *ending.unknowns)
            outcomes += [outcome for outcome in on_the_wire if outcome not in outcomes]
            paragraphs.insert(0, str(ending))
            if ending.blocked.order_id:
                orders.setdefault(ending.blocked.order_id, "blocked")
        return cls(
            text="\n\n".join(paragraphs) or messages[-1].text or "",
            orders=orders,
            receipts=[outcome for outcome in outcomes if isinstance(outcome, ExecutionReceipt)],
            denials=[outcome for outcome in outcomes if isinstance(outcome, ExecutionBlocked)],
            unknowns=[outcome for outcome in outcomes if isinstance(outcome, ExecutionUnknown)],
            pending=pending,
        )


def _drop_hint(outcome: object) -> object:
    """A client may not learn how to lift a gate."""
    hidden = {"override_hint": None}
    return outcome.model_copy(update=hidden) if isinstance(outcome, ExecutionBlocked) else outcome


def _find_last_turn(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    """The messages since the user's last. The answer to an approval has that role too, but starts no turn."""
    asked = [n for n, one in enumerate(messages) if one.is_from("user") and TOOL_KEY not in one.meta]
    return list(messages[asked[-1] + 1 :] if asked else messages)
