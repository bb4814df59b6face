"""Showing a person at a `ConfirmationHook` the decision, and not only its id."""

from typing import Any, Self

from haystack import default_to_dict
from haystack.hooks.human_in_the_loop import ToolExecutionDecision
from haystack.utils.deserialization import deserialize_component_inplace

from algenta_contract.adapter import Gateway, Outcome, Pending, Request

from ._results import checked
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
        gateway, outcome = Gateway.wait(self._preview(call))
        if not isinstance(outcome, Pending):
            return _refusal(call, outcome)
        decision = self.strategy.run(**call | {"tool_description": str(outcome.execution)})
        return Gateway.wait(_recorded(gateway, outcome, decision))

    async def run_async(self, **call: Any) -> ToolExecutionDecision:
        """`run`, for async agents."""
        gateway, outcome = await self._preview(call)
        if not isinstance(outcome, Pending):
            return _refusal(call, outcome)
        decision = await self.strategy.run_async(**call | {"tool_description": str(outcome.execution)})
        return await _recorded(gateway, outcome, decision)

    def to_dict(self) -> dict[str, Any]:
        """Save the strategy."""
        return default_to_dict(self, toolset=self.toolset.to_dict(), strategy=self.strategy.to_dict())

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Load the strategy."""
        saved = dict(data["init_parameters"])
        deserialize_component_inplace(saved, key="strategy")
        return cls(AlgentaToolset.from_dict(saved["toolset"]), saved["strategy"])

    async def _preview(self, call: dict[str, Any]) -> tuple[Gateway, Outcome]:
        caller = caller_in(call.get("confirmation_strategy_context"), self.toolset.prefix)
        gateway = self.toolset._connection.gateway(caller)
        return gateway, await gateway.preview(Request("execute_decision", call["tool_params"]))


def _refusal(call: dict[str, Any], outcome: Outcome) -> ToolExecutionDecision:
    """Nobody is asked to approve what they cannot be shown."""
    if getattr(outcome, "fixer", None) == "developer":
        checked(call["tool_name"], outcome)
    return ToolExecutionDecision(call["tool_name"], False, call.get("tool_call_id"), outcome.text)


async def _recorded(
    gateway: Gateway, shown: Pending, decision: ToolExecutionDecision
) -> ToolExecutionDecision:
    if shown.execution and not decision.execute:
        request = Request.approving(shown.execution, None, gateway.caller).changed(approved=False)
        await gateway.answer(request, decision.feedback)
    return decision
