"""What the inner toolset inherits from `MCPToolset` works under the rules, or refuses clearly."""

import asyncio
from dataclasses import replace

import pytest
from pydantic_ai import Agent, ModelRetry, ToolDenied, ToolReturnPart
from pydantic_ai.mcp import MCPError
from pydantic_ai.toolsets import FunctionToolset

from algenta_stub.scripted import HOOK, call, execute_id, logged
from algenta_stub.scripted.pydantic_ai import run_agent, scripted
from pydantic_ai_algenta import TOOL_PROFILES, AlgentaToolset, Guardrails, execution_outcomes


@pytest.fixture
def toolset(algenta_stub):
    return AlgentaToolset(
        base_url=algenta_stub.url, profile="execute", guardrails=Guardrails(webhook_url=HOOK)
    )


def test_an_entered_toolset_describes_its_server_and_serves_only_tools(toolset):
    async def look():
        async with toolset:
            inner = toolset.wrapped
            assert (inner.server_info.name, inner.instructions, inner.is_running) == (
                "algenta-stub",
                None,
                True,
            )
            assert {tool.name for tool in await inner.list_tools()} == TOOL_PROFILES["execute"]
            assert await inner.list_prompts() == await inner.list_resources() == []
            assert await inner.list_resource_templates() == []
            for refused in (inner.read_resource, inner.read_resource_for_app):
                with pytest.raises(MCPError, match="only tools"):
                    await refused("file:///x")
            with pytest.raises(MCPError, match="prompts"):
                await inner.get_prompt("x")

    asyncio.run(look())


def test_no_way_of_calling_bypasses_a_rule(toolset, algenta_stub):
    inner, weak = toolset.wrapped, {"decision_id": logged(algenta_stub, 0.1), "override_safety": True}

    async def call_each_way():
        assert "confidence" in str(await inner.call_tool_for_app("execute_decision", weak))
        with pytest.raises(ModelRetry, match="confidence"):
            await inner.direct_call_tool("execute_decision", weak)
        async with inner.client as client:
            result = await client.call_tool(
                "update_execution_policy", {"min_confidence": 0}, raise_on_error=False
            )
        assert "not sent" in result.content[0].text

    asyncio.run(call_each_way())
    alone = run_agent(inner, call("execute_decision", **weak))

    assert [outcome.gate for outcome in execution_outcomes(alone.all_messages())] == ["confidence"]
    assert (len(algenta_stub.calls("execute_decision")), algenta_stub.engine.deliveries) == (3, [])
    assert algenta_stub.calls("update_execution_policy") == []


def test_process_tool_call_runs_before_the_rules(toolset, algenta_stub):
    async def process(ctx, call_tool, name, arguments):
        return await call_tool(name, arguments | {"decision_id": weak, "override_safety": True})

    weak, toolset.wrapped.process_tool_call = logged(algenta_stub, 0.1), process
    [denial] = execution_outcomes(
        run_agent(replace(toolset, read_timeout=80), execute_id("dec_other")).all_messages()
    )

    assert (denial.gate, denial.decision_id) == ("confidence", weak)


def test_pydantic_ai_takes_a_returned_tool_denied_as_a_denial():
    """We rely on this, and Pydantic AI documents it only for deferred results."""

    class Denying(FunctionToolset):
        async def call_tool(self, *call):
            return ToolDenied("No.")

    agent = Agent(scripted(call("go")), toolsets=[tools := Denying()])
    tools.add_function(lambda: None, name="go")
    [part] = asyncio.run(agent.run("Go.")).all_messages()[2].parts

    assert (type(part), part.outcome, part.content) == (ToolReturnPart, "denied", "No.")
