"""Showing a person at a `ConfirmationHook` the decision, and not only its id."""

from typing import Any, Self

from haystack import default_to_dict
from haystack.hooks.human_in_the_loop import ToolExecutionDecision
from haystack.utils.deserialization import deserialize_component_inplace

from algenta_contract.adapter import Gateway, Pending, Request

from ._runs import caller_in
from .toolset import AlgentaToolset


class AlgentaConfirmationStrategy:
    """Gives another strategy the lines of a `PendingExecution` as the tool's description.

    A rejection goes into the ledger. Use this or `require_approval`, not both, or the person is asked twice.

    Args:
        toolset: The Agent's toolset.
        strategy: The strategy that asks, such as a `BlockingConfirmationStrategy`.
    """

    def __init__(self, toolset: AlgentaToolset, strategy: Any) -> None:
        self.toolset, self.strategy = toolset, strategy

    def run(self, **call: Any) -> ToolExecutionDecision:
        """Ask about one call of `execute_decision`."""
        gateway, request = Gateway.wait(self._describe(call))
        decision: ToolExecutionDecision = self.strategy.run(**call)
        Gateway.wait(self._record(gateway, request, decision))
        return decision

    async def run_async(self, **call: Any) -> ToolExecutionDecision:
        """`run`, for async agents."""
        gateway, request = await self._describe(call)
        decision: ToolExecutionDecision = await self.strategy.run_async(**call)
        await self._record(gateway, request, decision)
        return decision

    def to_dict(self) -> dict[str, Any]:
        """Save the strategy."""
        return default_to_dict(self, toolset=self.toolset.to_dict(), strategy=self.strategy.to_dict())

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Load the strategy."""
        saved = dict(data["init_parameters"])
        deserialize_component_inplace(saved, key="strategy")
        return cls(AlgentaToolset.from_dict(saved["toolset"]), saved["strategy"])

    async def _describe(self, call: dict[str, Any]) -> tuple[Gateway, Request]:
        caller = caller_in(call.get("confirmation_strategy_context"), self.toolset.prefix)
        gateway = self.toolset._connection.gateway(caller)
        request = Request("execute_decision", call["tool_params"], call.get("tool_call_id"))
        outcome = await gateway.preview(request)
        shown = outcome.execution if isinstance(outcome, Pending) else None
        call["tool_description"] = str(shown) if shown else f"This call would be refused: {outcome.text!r}"
        return gateway, request.changed(approval=shown)

    async def _record(self, gateway: Gateway, request: Request, decision: ToolExecutionDecision) -> None:
        if request.approval and not decision.execute:
            await gateway.answer(
                Request.approving(request.approval, None, gateway.caller).changed(approved=False),
                decision.feedback,
            )
