"""A script as a Pydantic AI model."""

import asyncio
import uuid
from collections.abc import Sequence
from typing import Any

from pydantic_ai import (
    AbstractToolset,
    Agent,
    AgentRunResult,
    ModelMessage,
    ModelResponse,
    RetryPromptPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models.function import AgentInfo, FunctionModel

from .._errors import Json
from . import Seen, Step, calls_of


def scripted(*steps: Step, offered: Json | None = None, call_id: str | None = None) -> FunctionModel:
    """A model that takes one step for each request, and then says "Done.".

    Args:
        steps: The script.
        offered: Is filled with the tools of the first request, by name.
        call_id: One id for every call, as some providers give. By default each call has its own.
    """
    remaining = list(steps)

    async def respond(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        if offered is not None and not offered:
            for tool in (tool for tool in info.function_tools if not tool.defer_loading):
                offered[tool.name] = {
                    "description": tool.description,
                    "parameters": tool.parameters_json_schema,
                }
        if not remaining:
            return ModelResponse([TextPart("Done.")])
        calls = calls_of(remaining.pop(0), lambda: seen_in(messages))
        return ModelResponse(
            [ToolCallPart(call.tool, call.arguments, call_id or uuid.uuid4().hex) for call in calls]
        )

    return FunctionModel(respond, profile={"supported_native_tools": frozenset()})


def seen_in(messages: Sequence[ModelMessage]) -> list[Seen]:
    """The tool results in the messages."""
    seen = []
    for part in (part for message in messages for part in message.parts):
        match part:
            case RetryPromptPart():
                seen.append(Seen(part.tool_name or "", part.model_response(), "error"))
            case ToolReturnPart(outcome="success"):
                seen.append(Seen(part.tool_name, part.model_response_str(), "ok"))
            case ToolReturnPart(outcome="denied"):
                seen.append(Seen(part.tool_name, part.model_response_str(), "denied"))
            case ToolReturnPart():
                seen.append(Seen(part.tool_name, part.model_response_str(), "error"))
    return seen


def run_agent(
    toolset: AbstractToolset[Any], *steps: Step, offered: Json | None = None, **options: Any
) -> AgentRunResult[Any]:
    """Run the script through a new `Agent` with this toolset. The options are the Agent's."""
    return asyncio.run(Agent(scripted(*steps, offered=offered), toolsets=[toolset], **options).run("Go."))
