"""Asking for an order's approval at a `ConfirmationHook`, without ending the agent run."""

from dataclasses import replace
from typing import Any, Self

from haystack import default_to_dict
from haystack.hooks.human_in_the_loop import ToolExecutionDecision
from haystack.utils.deserialization import deserialize_component_inplace

from algenta_contract import ConfigurationError
from algenta_contract.adapter import (
    EXECUTE_DECISION,
    Answer,
    Failed,
    Gateway,
    Outcome,
    Pending,
    Refused,
    Request,
)

from ._results import raise_for_developer
from ._runs import caller_in, entered_run
from .toolset import AlgentaToolset


class AlgentaConfirmationStrategy:
    """Shows a person at a `ConfirmationHook` the whole order, and records their answer like any approval.

    The order becomes pending, and the other strategy gets its lines as the tool's description. The Agent
    needs `build_algenta_governance_hooks()`.

    ```python
    ConfirmationHook({"restock": AlgentaConfirmationStrategy(toolset, BlockingConfirmationStrategy(...))})
    ```

    Args:
        toolset: The Agent's toolset.
        strategy: The strategy that asks, such as a `BlockingConfirmationStrategy`.
    """

    def __init__(self, toolset: AlgentaToolset, strategy: Any) -> None:
        self.toolset, self.strategy = toolset, strategy

    def run(self, **call: Any) -> ToolExecutionDecision:
        """Ask about one call."""
        question = _Question(self.toolset, call)
        decision = Gateway.wait(question.prepare()) or self.strategy.run(**question.call)
        return Gateway.wait(question.record(decision))

    async def run_async(self, **call: Any) -> ToolExecutionDecision:
        """`run`, for async agents."""
        question = _Question(self.toolset, call)
        return await question.record(
            await question.prepare() or await self.strategy.run_async(**question.call)
        )

    def to_dict(self) -> dict[str, Any]:
        """Save the strategy."""
        return default_to_dict(self, toolset=self.toolset.to_dict(), strategy=self.strategy.to_dict())

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Load the strategy."""
        saved = dict(data["init_parameters"])
        deserialize_component_inplace(saved, key="strategy")
        return cls(AlgentaToolset.from_dict(saved["toolset"]), saved["strategy"])


class _Question:
    """One call on its way to a person and back. If they confirm it, the tool itself approves the order."""

    def __init__(self, toolset: AlgentaToolset, call: dict[str, Any]) -> None:
        context, run = call.get("confirmation_strategy_context"), entered_run()
        if run is None or run.data.get("hook_context") is not context:
            raise ConfigurationError(
                "AlgentaConfirmationStrategy needs hooks=build_algenta_governance_hooks(...)."
            )
        self.call, self._run = call, run
        self._gateway = toolset._connection.gateway(caller_in(run.callers, toolset.prefix))
        tool = call["tool_name"].removeprefix(f"{toolset.prefix}_" if toolset.prefix else "")
        self._places_order = tool == EXECUTE_DECISION or tool in self._gateway.actions
        self._request: Request = run.request(tool, call["tool_params"], places_order=self._places_order)
        self._shown: Outcome | None = None

    async def prepare(self) -> ToolExecutionDecision | None:
        """Make the order pending. If it does not wait, because it is refused or a repeat, nobody is asked."""
        if not self._places_order:
            return None
        shown = self._shown = await self._gateway.call_async(replace(self._request, needs_approval=True))
        raise_for_developer(shown)
        if isinstance(shown, Pending):
            self.call = self.call | {"tool_description": str(shown.execution)}
            return None
        has_result = not isinstance(shown, Refused | Failed)
        name, call_id, arguments = (
            self.call["tool_name"],
            self.call.get("tool_call_id"),
            self._request.arguments,
        )
        return ToolExecutionDecision(name, has_result, call_id, None if has_result else shown.text, arguments)

    async def record(self, decision: ToolExecutionDecision) -> ToolExecutionDecision:
        """Record a rejection, or leave word for the tool. An edited call is another order."""
        shown, edited = self._shown, decision.final_tool_params != self._request.arguments
        if isinstance(shown, Pending) and shown.execution and (edited or not decision.execute):
            answer = Answer("withdraw", None, "A person edited it.")
            answer = answer if decision.execute else Answer("reject", None, decision.feedback)
            outcome = await self._gateway.answer(shown.execution.id, answer)
            raise_for_developer(outcome)
            if not decision.execute or outcome.status != "expired":  # Someone else may have answered first.
                return replace(decision, execute=False, feedback=outcome.text)
        if shown and decision.execute:
            calls = self._run.confirmed.setdefault((self._request.step, self.call["tool_name"]), [])
            calls.append((decision.final_tool_params, None if edited else shown))
        return decision
