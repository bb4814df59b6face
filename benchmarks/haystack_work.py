"""The Haystack cases."""

import asyncio
import json
import os
import time

from haystack import component
from haystack.components.agents import Agent
from haystack.components.generators.chat import MockChatGenerator
from haystack.dataclasses import ChatMessage, ToolCall
from haystack.tools import SearchableToolset, Tool, flatten_tools_or_toolsets
from haystack_integrations.tools.mcp import MCPToolset, StreamableHttpServerInfo
from measure import (
    HEADERS,
    URL,
    VARIANT,
    declared,
    in_new_process,
    local_rows,
    main,
    next_in_a_decision,
    next_with_action,
    query,
    timed,
)

if VARIANT != "floor":
    import haystack_algenta as adapter

opened = []
kept = []  # A 0.1.4 toolset that is collected during a later case can hang that case.


@component
class Model:
    def __init__(self, steps, arguments):
        self.steps, self.arguments = steps, arguments

    @component.output_types(replies=list[ChatMessage])
    def run(self, messages: list[ChatMessage], tools=None):
        self.offered = tools
        if len(messages) > 2 * self.steps:
            return {"replies": [ChatMessage.from_assistant("Done.")]}
        return {"replies": [ChatMessage.from_assistant(tool_calls=[ToolCall("query_data", self.arguments)])]}

    @component.output_types(replies=list[ChatMessage])
    async def run_async(self, messages: list[ChatMessage], tools=None):
        return self.run(messages, tools)


def toolset(rows=1, **options):
    if VARIANT == "floor":
        text = json.dumps(local_rows(rows))
        return [Tool("query_data", "Query.", {"type": "object"}, lambda **arguments: text)]
    if VARIANT == "ours":
        return adapter.create_algenta_tools(base_url=URL, headers=HEADERS, **options)
    if os.environ["LIVE_URL"] != URL:
        return adapter.create_algenta_tools(base_url=URL, **options)
    # The live server needs a key, and 0.1.4 can send one only through a toolset of the user's.
    names = sorted(adapter.TOOL_PROFILES[options.get("profile", "observe")])
    own = MCPToolset(StreamableHttpServerInfo(URL, headers=HEADERS), names, eager_connect=True)
    opened.append(own)
    return adapter.create_algenta_tools(mcp_toolset=own, **options)


def agent(steps, rows, columns=1, tools=None):
    hooks = None if VARIANT == "floor" else adapter.build_algenta_governance_hooks()
    model = Model(steps, query(rows, columns))
    kept.append(tools or toolset(rows))
    return Agent(chat_generator=model, tools=kept[-1], hooks=hooks, max_agent_steps=steps + 1)


def checked(output):
    result = output["messages"][-2].tool_call_result
    assert not result.error, result.result
    assert "o-0" in result.result, result.result
    return result.result


def run(built):
    return checked(built.run(messages=[ChatMessage.from_user("Go.")]))


def steps(count, rows):
    built = agent(count, rows)
    return timed(lambda: run(built))


def steps_async(count, rows):
    built = agent(count, rows)
    with asyncio.Runner() as runner:
        return timed(lambda: checked(runner.run(built.run_async(messages=[ChatMessage.from_user("Go.")]))))


def order(by_action, model_ms):
    """A whole order, with a model that takes `model_ms` to answer. 0.1.4 has only the three calls."""
    by_action = by_action and VARIANT == "ours"
    choose = next_with_action if by_action else next_in_a_decision

    def respond(messages, tools):
        time.sleep(model_ms / 1000)
        call = choose([message.tool_call_result.result for message in messages[2::2]])
        return ChatMessage.from_assistant(tool_calls=[ToolCall(*call)]) if call else "Done."

    kept.append(toolset(profile="execute", **declared(adapter) if by_action else {}))
    model, hooks = MockChatGenerator(response_fn=respond), adapter.build_algenta_governance_hooks()
    built = Agent(chat_generator=model, tools=kept[-1], hooks=hooks)
    return timed(lambda: built.run(messages=[ChatMessage.from_user("Go.")]))


def invoke(rows):
    kept.append(toolset(rows))
    [tool], arguments = [tool for tool in kept[-1] if tool.name == "query_data"], query(rows)
    return timed(lambda: tool.invoke(**arguments))


def open_and_close(full):
    def work():
        opened.clear()
        tools = toolset(profile="full" if full else "observe")
        (opened[0] if opened else tools).close()

    return timed(work)


def schemas():
    if VARIANT == "ours":
        rest = toolset(profile="full", guardrails=adapter.Guardrails(exclude_tools=adapter.PROFILE_TOOLS))
        built = agent(0, 1, tools=[toolset(profile="execute"), SearchableToolset(rest)])
    else:
        built = agent(0, 1, tools=toolset(profile="full"))
    built.run(messages=[ChatMessage.from_user("Go.")])
    return [
        len(json.dumps([tool.tool_spec for tool in flatten_tools_or_toolsets(built.chat_generator.offered)]))
    ]


main(
    {
        "steps": steps,
        "steps_async": steps_async,
        "invoke": invoke,
        "order": order,
        "open": open_and_close,
        "characters": lambda columns: [len(run(agent(1, 500, columns)))],
        "schemas": schemas,
        "import": lambda: in_new_process("nothing"),
        "first": lambda: in_new_process("once"),
        "nothing": list,
        "once": lambda: [len(run(agent(1, 5)))],
    }
)
