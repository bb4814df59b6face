"""Tells each tool of an Agent which run is calling it, so that a sub-agent acts for the same caller.

Haystack passes nothing from an Agent to one that it runs as a tool, except a copy of its context variables.
A hook cannot set one for the whole run: no hook runs when an Agent raises, so the value would stay behind for
the next run, which may be another tenant's. So each tool is wrapped, and sets it for its own call alone.

An Agent keeps the present step's tools in a list in its State, and takes them from that list once the model
has replied. The reply goes through the State's handler for `messages`, so that is where we wrap them.
"""

from functools import wraps
from typing import Any
from weakref import ref

from haystack.components.agents import State
from haystack.dataclasses import ChatMessage, ChatRole
from haystack.tools.tool import Tool

from ._runs import calling
from ._tools import GIVEN, AlgentaTool


def bind_tools(state: State) -> None:
    """Bind the tools of each step to this State's run. Each State has its own copy of the schema."""
    merge, replace = (state.schema[key]["handler"] for key in ("messages", "tools"))
    find_state = ref(state)  # A cycle would keep the conversation in memory after the run.
    displaced: list[list[Any]] = []

    @wraps(replace)  # A State that is saved then names its own handler.
    def keep_displaced(current: list[Tool], new: list[Tool]) -> Any:
        """A hook can set another list, but the Agent still takes the tools from its own."""
        displaced.append(current)
        return replace(current, list(new))

    @wraps(merge)
    def merge_and_bind(current: Any, new: Any) -> list[ChatMessage]:
        messages: list[ChatMessage] = merge(current, new)
        if messages and messages[-1].role == ChatRole.ASSISTANT and (own := find_state()):
            own.set("tools", own.data["tools"])  # Hooks get a copy, and go on seeing the tools themselves.
            while displaced:
                to_invoke = displaced.pop()
                to_invoke[:] = [_BoundTool(tool, own) for tool in to_invoke]
        return messages

    state.schema["messages"]["handler"], state.schema["tools"]["handler"] = merge_and_bind, keep_displaced


class _BoundTool:
    """Stands in for a tool during one step of one run.

    The tool itself is shared between runs, and a copy will not do: a dropped `MCPTool` closes its connection.
    """

    def __init__(self, tool: Tool, state: State) -> None:
        self.name, self._tool, self._state = tool.name, tool, state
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

    def invoke(self, /, **arguments: Any) -> Any:
        with calling(self._state):
            return self._tool.invoke(**self._given | arguments)

    async def invoke_async(self, /, **arguments: Any) -> Any:
        with calling(self._state):
            return await self._tool.invoke_async(**self._given | arguments)
