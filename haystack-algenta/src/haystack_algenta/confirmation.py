"""Asking for an order's approval at a `ConfirmationHook`, without ending the agent run."""

from dataclasses import replace
from typing import Any, Self

from haystack import default_to_dict
from haystack.hooks.human_in_the_loop import ToolExecutionDecision
from haystack.hooks.human_in_the_loop.types import ConfirmationStrategy
from haystack.utils.deserialization import deserialize_component_inplace

from algenta_contract import ConfigurationError
from algenta_contract.adapter import Answer, Failed, Gateway, Outcome, Pending, Refused

from ._results import raise_for_developer
from ._runs import calling, find_asking_state, get_run
from ._settings import read_saved
from .toolset import AlgentaToolset


class AlgentaConfirmationStrategy:
    """Shows a person at a `ConfirmationHook` the whole order, and records their answer like any approval.

    The order becomes pending, and the other strategy gets its lines as the tool's description. A call that
    places no order goes to that strategy as it is. The Agent needs `build_algenta_governance_hooks()`.

    ```python
    ConfirmationHook({"restock": AlgentaConfirmationStrategy(toolset, BlockingConfirmationStrategy(...))})
    ```

    Args:
        toolset: The Agent's toolset.
        strategy: The strategy that asks, such as a `BlockingConfirmationStrategy`.
    """

    def __init__(self, toolset: AlgentaToolset, strategy: Any) -> None:
        self.toolset = toolset
        self.strategy: ConfirmationStrategy = strategy
        self._order_tools = {toolset._full_name(name): name for name in toolset._order_tools}

    def run(self, **call: Any) -> ToolExecutionDecision:
        """Ask about one call."""
        if (tool := self._order_tools.get(call["tool_name"])) is None:
            return self.strategy.run(**call)
        question = _Question(self.toolset, tool, call)
        if not isinstance(shown := Gateway.wait(question.place()), Pending):
            return question.end_with(shown)
        call["tool_description"] = str(shown.execution)
        return Gateway.wait(question.record(shown, self.strategy.run(**call)))

    async def run_async(self, **call: Any) -> ToolExecutionDecision:
        """`run`, for async agents."""
        if (tool := self._order_tools.get(call["tool_name"])) is None:
            return await self.strategy.run_async(**call)
        question = _Question(self.toolset, tool, call)
        if not isinstance(shown := await question.place(), Pending):
            return question.end_with(shown)
        call["tool_description"] = str(shown.execution)
        return await question.record(shown, await self.strategy.run_async(**call))

    def to_dict(self) -> dict[str, Any]:
        """Save the strategy."""
        return default_to_dict(self, toolset=self.toolset.to_dict(), strategy=self.strategy.to_dict())

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Load the strategy."""
        saved = read_saved(data, "init_parameters", {"toolset", "strategy"})
        deserialize_component_inplace(saved, key="strategy")
        return cls(AlgentaToolset.from_dict(saved["toolset"]), saved["strategy"])


class _Question:
    """One order on its way to a person and back.

    A confirmation is only noted. The tool approves the order, so that a later hook can still stop the call.
    """

    def __init__(self, toolset: AlgentaToolset, tool: str, call: dict[str, Any]) -> None:
        state = find_asking_state(call.get("confirmation_strategy_context"), call.get("tool_call_id"))
        if state is None:
            raise ConfigurationError(
                "AlgentaConfirmationStrategy needs hooks=build_algenta_governance_hooks(...)."
            )
        run = get_run(state)
        self._call, self._state, self._run = call, state, run
        self._gateway = toolset._gateway_among(run.callers)
        # Haystack fills these in only after the hook, and the person must see the order that will be sent.
        mapping = (toolset.inputs_from_state or {}).get(tool, {})
        self._from_state = {name: run.data[key] for key, name in mapping.items() if key in run.data}
        self._request = run.build_request(tool, self._from_state | call["tool_params"], places_order=True)

    async def place(self) -> Outcome:
        """Make the order pending. If it does not wait, because it is refused or a repeat, nobody is asked."""
        with calling(self._state):
            return await self._gateway.call_async(replace(self._request, needs_approval=True))

    async def record(self, shown: Pending, decision: ToolExecutionDecision) -> ToolExecutionDecision:
        """Act on the person's word. An edit withdraws the order, and the edited call is another."""
        assert shown.execution
        arguments = self._from_state | (decision.final_tool_params or {})
        if decision.execute and arguments == self._request.arguments:
            self._note(arguments, shown)
            return decision
        withdrawal = Answer("withdraw", None, "A person edited it.")
        answer = withdrawal if decision.execute else Answer("reject", None, decision.feedback)
        outcome = await self._gateway.answer(shown.execution.id, answer)
        if decision.execute and outcome.status == "expired":
            self._note(arguments, None)
            return decision
        return self.end_with(outcome)  # It is their rejection, unless someone else has answered first.

    def end_with(self, outcome: Outcome) -> ToolExecutionDecision:
        """Give the call this outcome. Only the tool can give a result, so it is left there to pass on."""
        raise_for_developer(outcome)
        name, call_id = self._call["tool_name"], self._call.get("tool_call_id")
        if isinstance(outcome, Refused | Failed):
            self._run.record(outcome)
            return ToolExecutionDecision(name, False, call_id, outcome.text)
        self._note(self._request.arguments, outcome)
        return ToolExecutionDecision(name, True, call_id, None, self._call["tool_params"])

    def _note(self, arguments: dict[str, Any], shown: Outcome | None) -> None:
        """Leave word for the tool, which Haystack calls after the hooks."""
        calls = self._run.confirmed.setdefault((self._request.step, self._call["tool_name"]), [])
        calls.append((arguments, shown))
