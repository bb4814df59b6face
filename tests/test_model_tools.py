"""What a model is offered, sends and reads, through each adapter and against each server."""

import asyncio
import json
import re

import httpx2
import jsonschema
import pytest
from mcp.types import Tool
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

from algenta_contract import NEVER_MODEL_FACING_FIELDS, PROFILE_TOOLS
from algenta_contract.tools import define
from pydantic_ai_algenta import AlgentaToolset
from support.script import KEY, SAFE, call, execute, log_run, simulate

PRICE_AND_UNITS = [{"name": "price", "low": 10, "high": 10.5}, {"name": "units", "low": 100, "high": 101}]


def listed_by(url):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    reply = httpx2.post(url, json=message, headers={"accept": "application/json, text/event-stream"})
    return {tool["name"]: Tool.model_validate(tool) for tool in reply.json()["result"]["tools"]}


def ours(name):
    return define([Tool(name=name, input_schema={"type": "object"})])[0]


def arguments_of(schema, path=""):
    """Each argument's path, and each value of an enum."""
    found = {f"{path}={value}" for value in schema.get("enum", ())}
    for name, node in schema.get("properties", {}).items():
        found |= {f"{path}.{name}"} | arguments_of(node, f"{path}.{name}")
    return found | (arguments_of(schema["items"], path) if "items" in schema else set())


@pytest.mark.parametrize("version", ["1.0.41", "1.0.17"])
def test_our_definitions_have_every_argument_of_the_real_server(vendor, version):
    theirs = listed_by(vendor(version)[0])
    respelt = {
        ".metric.role": ".metric_role",
        ".metric.hint": ".metric",
        ".variables.mode": ".variables.most_likely",
    }
    # A model says these with `json_str` and `values`. Both are still accepted.
    only_theirs = {
        ".sources.records",
        ".filter.conditions.value",
        *(f".{flag}" for flag in NEVER_MODEL_FACING_FIELDS),
    }
    only_ours = {".filter.time_filter=all", *(f".actions.variables.{key}" for key in ("name", "low", "high"))}
    assert not theirs["plan_decision"].input_schema.get("properties")
    for name in PROFILE_TOOLS - {"plan_decision"}:
        wanted = arguments_of(theirs[name].input_schema) - only_theirs
        for old, new in respelt.items():
            wanted = {path.replace(old, new) for path in wanted}
        assert arguments_of(ours(name).input_schema) - only_ours == wanted, name


def test_the_execute_profile_is_short_and_names_nothing_absent(guarded, vendor):
    offered = guarded().run().offered
    text = json.dumps(list(offered.values()), separators=(",", ":"))
    assert len(text) < 4200  # About 1,000 tokens of o200k.
    absent = listed_by(vendor("1.0.41")[0]).keys() - offered.keys()
    assert not set(re.findall(r"\w+", text)) & (absent | NEVER_MODEL_FACING_FIELDS | {"url", "confidence"})


def test_the_default_profile_learns_the_data_sets_without_a_new_tool(connect):
    run = connect(profile="observe").run(call("get_contract"))
    columns = ["order_id", "region", "product", "month", "units", "revenue"]
    assert list(run.offered) == ["get_contract", "query_data", "simulate", "recommend"]
    assert f"sales ({', '.join(columns)})" in run.offered["query_data"]["description"]
    assert run.last.json["datasets"] == [{"dataset_id": "sales", "columns": columns}]


@pytest.mark.parametrize("tool", ["simulate", "plan_decision"])
def test_a_formula_is_used_even_in_auto_mode(connect, tool):
    formula = {"mode": "auto", "objective_function": "price * units", "n_simulations": 100}
    run = connect().run(call(tool, variables=PRICE_AND_UNITS, **formula))
    assert 1000 < run.last.json["expected_value"] < 1061


def test_a_most_likely_value_that_would_be_dropped_is_refused_unsent(connect, server):
    run = connect().run(call("simulate", variables=[SAFE[0] | {"mode": 1000}]))
    assert run.signals == ["error"]
    assert "objective_function" in run.last.text
    assert not server.stub.calls("simulate")


def test_the_servers_complaint_reads_as_the_models_mistake(adapter, vendor):
    run = adapter(base_url=vendor("1.0.41")[0], api_key="any", profile="full").run(call("update_me"))
    assert run.signals == ["error"]
    assert "requires name" in run.last.text
    assert not re.search("logs|unknown|may have", run.last.text)


def test_each_result_fits_its_return_schema(by_default):
    run = by_default().run(
        [
            call("get_contract"),
            call("query_data", group_by="region"),
            call("query_data", group_by="order_id"),
            call(
                "recommend", actions=[{"name": name, "variables": SAFE} for name in "ab"], n_simulations=100
            ),
            call("plan_decision", variables=SAFE, n_simulations=100),
            simulate(),
        ],
        log_run(),
        execute(),
    )
    assert run.signals == ["ok"] * 8
    for seen in run.results:
        schema = ours(seen.tool).output_schema
        jsonschema.validate(seen.json, schema)
        assert schema["properties"].keys() - seen.json.keys() <= {"partial", "rejection_reason", "candidates"}


def test_pydantic_ai_gets_the_return_schemas(stub):
    model = TestModel(call_tools=[])
    tools = AlgentaToolset(base_url=stub.url, api_key=KEY).include_return_schemas()
    asyncio.run(Agent(model, toolsets=[tools]).run("Go."))
    [tool] = [tool for tool in model.last_model_request_parameters.function_tools if tool.name == "simulate"]
    assert "p5_downside" in f"{tool.return_schema} {tool.description}"


def test_a_model_reads_a_large_result_in_part(on_stub):
    run = on_stub(max_result_chars=2000).run(call("query_data", group_by="order_id"))
    assert len(json.dumps(run.last.json, separators=(",", ":"))) <= 2000
    assert run.last.json["result"]["columns"] == ["order_id", "value"]
    assert f"{len(run.last.json['result']['rows'])} of 1000 rows" in run.last.json["partial"]
