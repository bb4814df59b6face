"""A script as a Haystack chat generator."""

import uuid
from collections.abc import Collection, Sequence

from haystack.components.generators.chat import MockChatGenerator
from haystack.dataclasses import ChatMessage, ToolCall, ToolCallResult
from haystack.tools import ToolsType, flatten_tools_or_toolsets

from .._errors import Json
from . import Seen, Step, calls_of


def scripted(*steps: Step, offered: Json | None = None) -> MockChatGenerator:
    """A model that takes one step for each request, and then says "Done.".

    Args:
        steps: The script.
        offered: Is filled with the tools of the first request, by name.
    """
    remaining = list(steps)

    def respond(messages: list[ChatMessage], tools: ToolsType | None) -> ChatMessage:
        if offered is not None and not offered:
            offered.update({tool.name: tool.tool_spec for tool in flatten_tools_or_toolsets(tools)})
        if not remaining:
            return ChatMessage.from_assistant("Done.")
        calls = calls_of(remaining.pop(0), lambda: seen_in(messages))
        return ChatMessage.from_assistant(
            tool_calls=[ToolCall(call.tool, call.arguments, uuid.uuid4().hex) for call in calls]
        )

    return MockChatGenerator(response_fn=respond)


def seen_in(messages: Sequence[ChatMessage], denied: Collection[str] = ()) -> list[Seen]:
    """The tool results in the messages. Haystack does not mark a denial, so `denied` has those calls' ids."""

    def read(result: ToolCallResult) -> Seen:
        tool, text = result.origin.tool_name, str(result.result)
        if result.error:
            return Seen(tool, text, "error")
        return Seen(tool, text, "denied" if result.origin.id in denied else "ok")

    return [read(result) for message in messages for result in message.tool_call_results]
