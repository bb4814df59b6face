"""Runs a script through a real Haystack Agent."""

import json
import uuid

from haystack.components.agents import Agent
from haystack.components.generators.chat import MockChatGenerator
from haystack.dataclasses import ChatMessage, ToolCall
from haystack.tools import flatten_tools_or_toolsets
from haystack_integrations.tools.mcp import MCPConnectionError

from algenta_contract.adapter import Request
from haystack_algenta import (
    AlgentaToolDenied,
    AlgentaToolset,
    ConfigurationError,
    ExecutionBlocked,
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

    def run(self, *steps, history=(), prompt="Go.", caller=None):
        """After a denial has stopped the Agent, it is started again on the rest of the script."""
        run, agent, denied = self._begin(steps, history, prompt)
        while True:
            try:
                result = agent.run(messages=run.messages, hook_context=caller and {"algenta": caller})
                return self._end(run, result, history, denied)
            except AlgentaToolDenied as denial:
                self._note(denial, run, denied)

    async def run_async(self, *steps, history=(), prompt="Go.", caller=None):
        run, agent, denied = self._begin(steps, history, prompt)
        while True:
            try:
                context = caller and {"algenta": caller}
                result = await agent.run_async(messages=run.messages, hook_context=context)
                return self._end(run, result, history, denied)
            except AlgentaToolDenied as denial:
                self._note(denial, run, denied)

    def answer(self, paused, approved, *, by=None, caller=None, pending=None):
        """Approve or reject what a run left pending."""
        answer = self.toolset.approve if approved else self.toolset.reject
        messages = [answer(one, by=by, caller=caller) for one in pending or paused.pending]
        outcomes = list(filter(None, map(extract_execution_outcome_from_tool_result, messages)))
        results = [Seen("execute_decision", message.text, "ok") for message in messages]
        return Run(results, outcomes, messages=[*paused.messages, *messages])

    def settle(self):
        return self.toolset.settle()

    def call_directly(self, tool, arguments):
        """Call a tool that the framework would not route, and return what it says."""
        self.toolset.warm_up()
        return self.toolset._connection.gateway().call(Request(tool, arguments)).text

    @staticmethod
    def stored(messages, edit=str):
        text = edit(json.dumps([message.to_dict() for message in messages]))
        return [ChatMessage.from_dict(message) for message in json.loads(text)]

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
            outcome = extract_execution_outcome_from_tool_result(message)
            if isinstance(outcome, ExecutionBlocked) and outcome.decision_id == denial.blocked.decision_id:
                denied.add(message.tool_call_result.origin.id)

    @staticmethod
    def _end(run, result, history, denied):
        messages, run.pending = result["messages"], result.get("algenta_pending", [])
        new = messages[len(history) :]
        run.messages, run.results = messages, seen_in(new, denied)
        run.outcomes = list(filter(None, map(extract_execution_outcome_from_tool_result, new)))
        return run
