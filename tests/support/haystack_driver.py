"""Runs a script through a real Haystack Agent."""

import json

from haystack.components.agents import Agent
from haystack.dataclasses import ChatMessage
from haystack_integrations.tools.mcp import MCPConnectionError

from algenta_contract.adapter import Request
from algenta_stub.scripted.haystack import scripted, seen_in
from haystack_algenta import (
    AlgentaToolDenied,
    AlgentaToolset,
    ConfigurationError,
    ExecutionBlocked,
    build_algenta_governance_hooks,
    extract_execution_outcome_from_tool_result,
)
from support.script import Run, Seen


class Driver:
    connection_error = key_error = MCPConnectionError
    setup_error = ConfigurationError
    developer_errors = (ConfigurationError, MCPConnectionError)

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
        return self.toolset._gateway().call(Request(tool, arguments)).text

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
