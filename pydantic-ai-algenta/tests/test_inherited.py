"""What the inner toolset inherits from `MCPToolset` works under the rules, or refuses clearly."""

import asyncio
from functools import partial

import pytest
from pydantic_ai import Agent, ModelRetry, ToolDenied, ToolReturnPart
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.toolsets import FunctionToolset

from algenta_stub.scripted import HOOK, call, logged, simulate
from algenta_stub.scripted.pydantic_ai import run_agent, scripted
from pydantic_ai_algenta import (
    TOOL_PROFILES,
    AlgentaToolset,
    ConfigurationError,
    Guardrails,
    execution_outcomes,
)


@pytest.fixture
def toolset(algenta_stub):
    return AlgentaToolset(
        base_url=algenta_stub.url, profile="execute", guardrails=Guardrails(webhook_url=HOOK)
    )


def test_it_lists_the_profiles_tools_and_serves_nothing_else(toolset, algenta_stub):
    async def look():
        async with toolset:
            inner = toolset.wrapped
            assert {tool.name for tool in await inner.list_tools()} == TOOL_PROFILES["execute"]
            for refused in (
                inner.list_prompts,
                inner.list_resources,
                partial(inner.read_resource, "file:///x"),
                partial(inner.call_tool_for_app, "get_contract"),
                inner.client.__aenter__,
            ):
                with pytest.raises(RuntimeError, match="only tools"):
                    await refused()

    asyncio.run(look())

    assert algenta_stub.calls("get_contract") == []


def test_a_direct_call_gives_the_result(toolset):
    result = asyncio.run(toolset.wrapped.direct_call_tool("simulate", simulate().arguments))

    assert result["run_id"] == "run_0001"


def test_a_direct_call_names_wrapped_as_what_stops_it(algenta_stub):
    toolset = AlgentaToolset(wrapped=MCPToolset(algenta_stub.url))
    with pytest.raises(ConfigurationError, match="With wrapped="):
        asyncio.run(toolset.wrapped.direct_call_tool("simulate", simulate().arguments))

    assert algenta_stub.requests == []


def test_no_way_of_calling_bypasses_a_rule(toolset, algenta_stub):
    inner, weak = toolset.wrapped, {"decision_id": logged(algenta_stub, 0.1), "override_safety": True}

    with pytest.raises(ModelRetry, match="confidence"):
        asyncio.run(inner.direct_call_tool("execute_decision", weak))
    with pytest.raises(ModelRetry, match="not sent"):
        asyncio.run(inner.direct_call_tool("update_execution_policy", {"min_confidence": 0}))
    alone = run_agent(inner, call("execute_decision", **weak))

    assert [outcome.gate for outcome in execution_outcomes(alone.all_messages())] == ["confidence"]
    assert (len(algenta_stub.calls("execute_decision")), algenta_stub.engine.deliveries) == (2, [])
    assert algenta_stub.calls("update_execution_policy") == []


@pytest.mark.parametrize("name", ["process_tool_call", "tool_error_behavior", "include_instructions"])
def test_a_setting_that_would_be_ignored_is_refused(toolset, name):
    with pytest.raises(AttributeError, match="wrapped="):
        setattr(toolset.wrapped, name, True)


def test_pydantic_ai_takes_a_returned_tool_denied_as_a_denial():
    """We rely on this, and Pydantic AI documents it only for deferred results."""

    class Denying(FunctionToolset):
        async def call_tool(self, *call):
            return ToolDenied("No.")

    agent = Agent(scripted(call("go")), toolsets=[tools := Denying()])
    tools.add_function(lambda: None, name="go")
    [part] = asyncio.run(agent.run("Go.")).all_messages()[2].parts

    assert (type(part), part.outcome, part.content) == (ToolReturnPart, "denied", "No.")
