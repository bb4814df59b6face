"""How a run ended, as a value that a web framework can return."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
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
        denied: list[AlgentaToolDenied] = []
        if isinstance(ending, AlgentaToolDenied):
            denied, ending = [ending], {"messages": ending.messages, PENDING_KEY: ending.pending}
        elif isinstance(ending, ChatMessage):
            ending = {"messages": [ending]}
        messages, pending = ending["messages"], ending.get(PENDING_KEY) or []
        outcomes = [
            _drop_hint(extract_execution_outcome_from_tool_result(m)) for m in _find_last_turn(messages)
        ]
        for denial in denied:  # These came over the wire. Another hook may have rewritten their messages.
            sure = (_drop_hint(denial.blocked), *denial.receipts, *denial.unknowns)
            outcomes += [outcome for outcome in sure if outcome not in outcomes]
        orders: dict[str, Any] = find_orders(_find_last_turn(messages)) | {
            one.id: "pending" for one in pending
        }
        for denial in denied:
            orders.setdefault(denial.blocked.order_id or "", "blocked")
        return cls(
            orders={order_id: status for order_id, status in orders.items() if order_id},
            text="\n\n".join(map(str, [*denied, *pending])) or messages[-1].text or "",
            receipts=[outcome for outcome in outcomes if isinstance(outcome, ExecutionReceipt)],
            denials=[outcome for outcome in outcomes if isinstance(outcome, ExecutionBlocked)],
            unknowns=[outcome for outcome in outcomes if isinstance(outcome, ExecutionUnknown)],
            pending=pending,
        )


def _drop_hint(outcome: object) -> object:
    hidden = {"override_hint": None}
    return outcome.model_copy(update=hidden) if isinstance(outcome, ExecutionBlocked) else outcome


def _find_last_turn(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    """The answer to an approval has the user's role, but starts no turn."""
    return [*takewhile(lambda m: not m.is_from("user") or TOOL_KEY in m.meta, reversed(messages))][::-1]
