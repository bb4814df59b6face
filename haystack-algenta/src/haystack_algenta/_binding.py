"""Tells each tool of an Agent which run is calling it, so that a sub-agent acts for the same caller.

Haystack passes nothing from an Agent to one that it runs as a tool, except a copy of its context variables.
A hook cannot set one for the whole run: no hook runs when an Agent raises, so the value would stay behind for
the next run, which may be another tenant's. So each tool is wrapped, and sets it for its own call alone.

An Agent begins a step by putting a list of tools into its State. Then it stores the model's reply there, and
takes the tools that the reply names from that same list. So the run's State does the wrapping, in between.
"""

from typing import Any

from haystack.components.agents import State
from haystack.tools.errors import ToolInvocationError
from haystack.tools.tool import Tool

from ._runs import calling
from ._tools import GIVEN, AlgentaTool


def bind_tools(state: State) -> None:
    """Bind the tools of each step to this State's run. Only the Agent can make the State."""
    state.__class__ = _BindingState


class _BindingState(State):
    """Wraps the step's tools once the model has asked for one."""

    _unbound: list[Any] | None = None
    """The Agent's own list. A hook can store another in its place, which the Agent ignores."""
    _is_between_steps = True

    def set(self, key: str, value: Any, handler_override: Any = None) -> None:
        super().set(key, value, handler_override)
        match key:
            case "step_count" | "continue_run":  # The Agent's last word in a step, and after `on_exit` hooks.
                self._is_between_steps = True
            case "tools" if self._is_between_steps and handler_override:
                self._unbound, self._is_between_steps = value, False
            case "messages" if self._unbound and any(last.tool_calls for last in self.data[key][-1:]):
                self._bind(self._unbound)

    def _bind(self, tools: list[Any]) -> None:
        """Wrap the Agent's list in place. Hooks get a copy, and so go on seeing the tools themselves."""
        shown, self._unbound = list(tools), None
        if self.data["tools"] is tools:
            self.data["tools"] = shown
        tools[:] = [_BoundTool(tool, self, shown) for tool in shown]


class _BoundTool:
    """Stands in for a tool during one step of one run.

    The tool itself is shared between runs, and a copy will not do: a dropped `MCPTool` closes its connection.

    Args:
        shown: The list that hooks see. One of them may yet remove this tool from it, or replace it.
    """

    def __init__(self, tool: Tool, state: State, shown: list[Tool]) -> None:
        self.name, self._tool, self._state, self._shown = tool.name, tool, state, shown
        self._given: dict[str, Any] = {}
        if isinstance(tool, AlgentaTool) and (mapping := tool.inputs_from_state):
            # A read finds its callers through `calling()`, so Haystack need not copy `hook_context`,
            # which can hold a socket.
            self.inputs_from_state = {key: name for key, name in mapping.items() if name != GIVEN}
            self._given = {GIVEN: {}}

    @property  # type: ignore[misc]
    def __class__(self) -> type[Any]:
        """Haystack asks `isinstance` whether a tool is a component, whose inputs it then fills."""
        return type(self._tool)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tool, name)

    def __repr__(self) -> str:
        return repr(self._tool)

    def invoke(self, /, **arguments: Any) -> Any:
        with calling(self._state):
            return self._find_shown().invoke(**self._given | arguments)

    async def invoke_async(self, /, **arguments: Any) -> Any:
        with calling(self._state):
            return await self._find_shown().invoke_async(**self._given | arguments)

    def _find_shown(self) -> Tool:
        for tool in self._shown:
            if tool.name == self.name:
                return tool
        raise ToolInvocationError(f"Tool '{self.name}' is not available.", tool_name=self.name)
