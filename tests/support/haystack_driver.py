"""Runs a script through a real Haystack Agent."""

import asyncio
import uuid

from haystack.components.agents import Agent
from haystack.components.generators.chat import MockChatGenerator
from haystack.dataclasses import ChatMessage, ToolCall
from haystack.tools import flatten_tools_or_toolsets
from haystack_integrations.tools.mcp import MCPConnectionError

from haystack_algenta import (
    AlgentaToolDenied,
    AlgentaToolset,
    ConfigurationError,
    build_algenta_governance_hooks,
    extract_execution_outcome_from_tool_result,
)
from support.script import Run, Seen, calls_of


def seen_in(messages, denied=()):
    return [
        Seen(
            r.origin.tool_name, r.result, "error" if r.error else "denied" if r.origin.id in denied else "ok"
        )
        for message in messages
        for r in message.tool_call_results
    ]


def scripted(*steps, offered=None):
    remaining = list(steps)

    def respond(messages, tools):
        if offered is not None and not offered:
            offered.update({tool.name: tool.tool_spec for tool in flatten_tools_or_toolsets(tools)})
        if not remaining:
            return ChatMessage.from_assistant("Done.")
        calls = calls_of(remaining.pop(0), lambda: seen_in(messages))
        return ChatMessage.from_assistant(
            tool_calls=[ToolCall(c.tool, c.arguments, uuid.uuid4().hex) for c in calls]
        )

    return MockChatGenerator(response_fn=respond)


class Driver:
    connection_error = key_error = MCPConnectionError
    setup_error = ConfigurationError

    def __init__(self, *, timeout=None, **options):
        if timeout:
            options["invocation_timeout"] = timeout
        self.toolset = AlgentaToolset(**options)

    def run(self, *steps, history=(), prompt="Go."):
        """After a denial has stopped the Agent, it is started again on the rest of the script."""
        run, agent, denied = self._begin(steps, history, prompt)
        while True:
            try:
                return self._end(run, agent.run(messages=run.messages)["messages"], history, denied)
            except AlgentaToolDenied as denial:
                self._note(denial, run, denied)

    async def run_async(self, *steps, history=(), prompt="Go."):
        run, agent, denied = self._begin(steps, history, prompt)
        while True:
            try:
                return self._end(
                    run, (await agent.run_async(messages=run.messages))["messages"], history, denied
                )
            except AlgentaToolDenied as denial:
                self._note(denial, run, denied)

    def call_directly(self, tool, arguments):
        """Call a tool that the framework would not route, and return what it says."""
        self.toolset.warm_up()
        return asyncio.run(self.toolset._open_gateway().call_async(tool, arguments)).message

    @staticmethod
    def stored(messages):
        return [ChatMessage.from_dict(message.to_dict()) for message in messages]

    def _begin(self, steps, history, prompt):
        run = Run(messages=[*history, ChatMessage.from_user(prompt)])
        model = scripted(*steps, offered=run.offered)
        return (
            run,
            Agent(chat_generator=model, tools=self.toolset, hooks=build_algenta_governance_hooks()),
            set(),
        )

    @staticmethod
    def _note(denial, run, denied):
        run.messages = denial.messages
        for message in denial.messages:
            if extract_execution_outcome_from_tool_result(message) == denial.blocked:
                denied.add(message.tool_call_result.origin.id)

    @staticmethod
    def _end(run, messages, history, denied):
        new = messages[len(history) :]
        run.messages, run.results = messages, seen_in(new, denied)
        run.outcomes = list(filter(None, map(extract_execution_outcome_from_tool_result, new)))
        return run
