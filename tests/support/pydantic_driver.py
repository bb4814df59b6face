"""Runs a script through a real Pydantic AI Agent."""

import asyncio
from dataclasses import replace

from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    DeferredToolResults,
    ModelMessagesTypeAdapter,
    ModelRetry,
    UserError,
)
from pydantic_ai.mcp import MCPError

from algenta_stub.scripted.pydantic_ai import scripted, seen_in
from pydantic_ai_algenta import AlgentaToolset, ConfigurationError, execution_outcomes
from support.script import Run


class Driver:
    connection_error = MCPError
    key_error = UserError
    setup_error = developer_errors = (ConfigurationError, UserError)

    def __init__(self, *, timeout=None, **options):
        if timeout:
            options["read_timeout"] = timeout
        self.toolset = AlgentaToolset(**options)

    def run(self, *steps, **options):
        return asyncio.run(self.run_async(*steps, **options))

    async def run_async(self, *steps, history=(), prompt="Go.", caller=None, **options):
        run, toolset = Run(), replace(self.toolset, caller=lambda ctx: ctx.deps) if caller else self.toolset
        model, output = scripted(*steps, offered=run.offered), [str, DeferredToolRequests]
        agent = Agent(model, toolsets=[toolset], retries=20, output_type=output)
        result = await agent.run(prompt, message_history=list(history), deps=caller, **options)
        new = result.new_messages()
        run.messages, run.results, run.outcomes = result.all_messages(), seen_in(new), execution_outcomes(new)
        if isinstance(result.output, DeferredToolRequests):
            run.asked = result.output
            run.pending = [metadata["algenta_pending"] for metadata in run.asked.metadata.values()]
        return run

    def answer(self, paused, approved, *, by=None, caller=None, pending=None):
        """Approve or reject what a run left pending."""
        ids = [request.tool_call_id for request in paused.asked.approvals]
        results = DeferredToolResults(
            approvals=dict.fromkeys(ids, approved),
            answered_by=dict.fromkeys(ids, str(by)) if by else {},
            metadata={i: {"algenta_pending": one} for i, one in zip(ids, pending or (), strict=False)},
        )
        return self.run(history=paused.messages, prompt=None, caller=caller, deferred_tool_results=results)

    def settle(self):
        return asyncio.run(self.toolset.settle())

    def call_directly(self, tool, arguments):
        """Call a tool that the framework would not route, and return what it says."""
        try:
            return asyncio.run(self.toolset.wrapped.direct_call_tool(tool, arguments))
        except ModelRetry as refusal:
            return refusal.message

    @staticmethod
    def stored(messages, edit=str):
        return ModelMessagesTypeAdapter.validate_json(
            edit(ModelMessagesTypeAdapter.dump_json(messages).decode())
        )
