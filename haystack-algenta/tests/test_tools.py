import asyncio
import copy
import dataclasses
import gc
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from haystack import Pipeline, component
from haystack.core.errors import PipelineRuntimeError
from haystack.tools import Tool
from haystack.tools.errors import ToolInvocationError
from haystack.tracing.utils import coerce_tag_value
from haystack_integrations.tools.mcp import MCPInvocationError, MCPToolset
from mcp.types import CallToolResult

from algenta_stub.scripted import HOOK, hide_records, logged, text_result
from haystack_algenta import (
    TOOL_PROFILES,
    AlgentaToolDenied,
    AlgentaToolset,
    ExecutionBlocked,
    ExecutionUnknown,
    create_algenta_tools,
)
from haystack_algenta import extract_execution_outcome_from_tool_result as outcome_of
from haystack_helpers import LOOSE


def tools_of(stub, **options):
    return {
        tool.name: tool
        for tool in create_algenta_tools(
            base_url=stub.url, **{"profile": "execute", "guardrails": LOOSE, **options}
        )
    }


def test_it_is_a_connected_mcp_toolset_with_only_the_profiles_tools(algenta_stub):
    with create_algenta_tools(base_url=algenta_stub.url) as toolset:
        assert isinstance(toolset, MCPToolset)
        assert {tool.name for tool in toolset} == TOOL_PROFILES["observe"]


def test_invoke_returns_the_envelope_that_mcp_toolset_returns(algenta_stub):
    ours = json.loads(tools_of(algenta_stub)["query_data"].invoke(dataset_id="sales"))
    as_mcp_toolset_serializes_it = CallToolResult.model_validate(ours).model_dump_json(by_alias=True)

    assert ours == json.loads(as_mcp_toolset_serializes_it)
    assert json.loads(ours["content"][0]["text"])["row_count"] == 1


def test_a_denial_is_returned_with_the_engines_own_hint(algenta_stub):
    execute = tools_of(algenta_stub)["execute_decision"]
    arguments = {"decision_id": logged(algenta_stub, 0.1), "webhook_url": HOOK}

    for raw in (execute.invoke(**arguments), asyncio.run(execute.invoke_async(**arguments))):
        assert outcome_of(raw).gate == "confidence"
        assert outcome_of(raw).override_hint == "Pass override_safety=true to execute it anyway."


def test_an_unknown_outcome_raises_and_can_be_read_from_the_error(algenta_stub):
    algenta_stub.faults.lose_reply("execute_decision")
    hide_records(algenta_stub)
    with pytest.raises(ToolInvocationError) as raised:
        tools_of(algenta_stub)["execute_decision"].invoke(decision_id=logged(algenta_stub), webhook_url=HOOK)

    assert isinstance(raised.value.__cause__, MCPInvocationError)
    assert isinstance(outcome_of(raised.value), ExecutionUnknown)


def test_another_tools_envelope_is_never_an_outcome(algenta_stub):
    algenta_stub.faults.answer_result(
        result=text_result({"decision_id": "d", "execution_status": "delivered"})
    )

    assert outcome_of(tools_of(algenta_stub)["query_data"].invoke()) is None


@pytest.mark.parametrize(
    "raw", [None, "", "Done.", "[1]", '{"gate": "B12"}', '{"content": 3}', "[" * 999, {"content": [1]}]
)
def test_other_things_are_no_outcome(raw):
    assert outcome_of(raw) is None


def test_a_failure_stops_a_pipeline_before_its_next_component(algenta_stub):
    execute, decoded = tools_of(algenta_stub)["execute_decision"], []

    @component
    class Reader:
        @component.output_types(raw=str)
        def run(self, decision_id: str):
            return {"raw": execute.invoke(decision_id=decision_id, webhook_url=HOOK)}

    @component
    class Decoder:
        @component.output_types(outcome=object)
        def run(self, raw: str):
            decoded.append(raw)
            return {"outcome": outcome_of(raw)}

    pipeline = Pipeline()
    pipeline.add_component("reader", Reader())
    pipeline.add_component("decoder", Decoder())
    pipeline.connect("reader", "decoder")
    with pytest.raises(PipelineRuntimeError) as raised:
        pipeline.run({"decision_id": "dec_missing"})

    cause = raised.value.__cause__
    assert (type(cause), type(cause.__cause__)) == (ToolInvocationError, MCPInvocationError)
    assert (decoded, len(algenta_stub.calls("execute_decision"))) == ([], 1)
    assert pipeline.run({"decision_id": logged(algenta_stub, 0.1)})["decoder"]["outcome"].gate == "confidence"


def test_old_handles_outlive_close_a_dropped_copy_and_a_restart(algenta_stub):
    toolset = create_algenta_tools(base_url=algenta_stub.url)
    handle = toolset[0]
    copy.copy(toolset)
    gc.collect()
    handle.invoke()
    toolset.close()
    algenta_stub.restart()
    handle.invoke()
    toolset.warm_up()
    handle.invoke()

    assert len(algenta_stub.calls()) == 3


def test_threads_share_one_toolset(algenta_stub):
    toolset = AlgentaToolset(base_url=algenta_stub.url, profile="govern", guardrails=LOOSE)

    def log(action):
        toolset.warm_up()
        [tool] = [tool for tool in toolset if tool.name == "log_decision"]
        return json.loads(json.loads(tool.invoke(chosen_action=action))["content"][0]["text"])[
            "chosen_action"
        ]

    actions = [f"action {n}" for n in range(64)]
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(log, actions)) == actions


def test_a_direct_call_is_governed_as_a_models_is(algenta_stub):
    tools = tools_of(algenta_stub, guardrails=None)
    with pytest.raises(ToolInvocationError, match="Call simulate"):
        tools["log_decision"].invoke(chosen_action="x", run_id="run_0001", confidence=1)
    tools["simulate"].invoke(variables=[{"name": "x", "low": -1, "high": 1}])
    tools["log_decision"].invoke(chosen_action="x", run_id="run_0001", confidence=1)

    [received] = algenta_stub.calls("log_decision")
    assert received.arguments["confidence"] < 0.6


def test_tool_names_narrow_a_profile_and_cannot_widen_it(algenta_stub):
    assert tools_of(algenta_stub, tool_names=["simulate"]).keys() == {"simulate"}
    with pytest.raises(ValueError, match="'observe' profile does not offer"):
        tools_of(algenta_stub, profile="observe", tool_names=["simulate", "execute_decision"])
    with pytest.raises(ValueError, match="Did you mean 'simulate'"):
        tools_of(algenta_stub, tool_names=["simulte"])


def test_an_added_tool_stays_through_warm_ups_and_saving(algenta_stub):
    toolset = AlgentaToolset(base_url=algenta_stub.url)
    toolset.add(Tool("quote", "Quote a text.", {"type": "object"}, coerce_tag_value))
    toolset.warm_up()
    toolset.close()
    loaded = AlgentaToolset.from_dict(toolset.to_dict())
    for one in (toolset, loaded):
        one.warm_up()
        assert {tool.name for tool in one.spawn()} == TOOL_PROFILES["observe"] | {"quote"}


def test_a_denial_crosses_a_process_boundary():
    blocked = ExecutionBlocked(gate="confidence", code="c", message="Too low.")

    assert pickle.loads(pickle.dumps(AlgentaToolDenied(blocked))).blocked == blocked


def test_a_renamed_tool_is_still_governed(algenta_stub):
    renamed = dataclasses.replace(tools_of(algenta_stub)["execute_decision"], name="go")
    raw = renamed.invoke(decision_id=logged(algenta_stub, 0.1), webhook_url=HOOK, override_safety=True)

    assert outcome_of(raw).gate == "confidence"
