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

from algenta_contract import NEVER_MODEL_FACING_FIELDS, PROFILE_TOOLS, Guardrails
from algenta_contract.tools._definitions import define
from algenta_stub import StubServer
from pydantic_ai_algenta import AlgentaToolset
from support.script import KEY, SAFE, call, execute, log_run, simulate, text_result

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
        ".filter.": ".",
    }
    # A model is offered another way to say each of these, or none is needed. They are still accepted.
    only_theirs = {
        *(f".sources.{key}" for key in ("records", "json_str", "dataset_id", "source_id", "table")),
        *(".filter", ".filter.conditions.value", ".filter.conditions.dimension_hint"),
        *(".mode", ".mode=auto", ".mode=expert"),
        *(f".{flag}" for flag in NEVER_MODEL_FACING_FIELDS),
    }
    only_ours = re.compile(r"\.time_filter=all|\.actions\.(variables\.|objective=)")
    assert not theirs["plan_decision"].input_schema.get("properties")
    for name in PROFILE_TOOLS - {"plan_decision"}:
        wanted = arguments_of(theirs[name].input_schema) - only_theirs
        for old, new in respelt.items():
            wanted = {path.replace(old, new) for path in wanted}
        assert {path for path in arguments_of(ours(name).input_schema) if not only_ours.match(path)} == wanted


def test_the_execute_profile_is_short_and_names_nothing_absent(guarded, vendor):
    offered = guarded().run().offered
    text = json.dumps(list(offered.values()), separators=(",", ":"))
    assert len(text) < 4600  # About 1,100 tokens of o200k.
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


@pytest.mark.parametrize("server", ["1.0.41"], indirect=True)
def test_the_servers_complaint_reads_as_the_models_mistake(connect):
    run = connect(profile="full").run(call("update_me"))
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
        assert schema["properties"].keys() - seen.json.keys() <= {
            "partial",
            "column_warning",
            "rejection_reason",
            "candidates",
        }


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


@pytest.mark.parametrize(
    ("tool", "sent", "words"),
    [
        ("simulate", {"variables": SAFE, "objective_function": "a - b"}, "variables are revenue, cost"),
        ("plan_decision", {"variables": SAFE, "objective_function": "12 - 7"}, "does not use revenue, cost"),
        ("simulate", {"variables": [{"name": "x", "low": "1.200", "high": 2000}]}, "could mean two numbers"),
        ("query_data", {"limit": "1.000"}, "could mean two numbers"),
        (
            "query_data",
            {"filter": {"column": "region", "op": "in", "value": "North,South"}},
            "one item for each",
        ),
        ("query_data", {"filter": {"region": None}}, "give conditions"),
        (
            "recommend",
            {"actions": [{"name": n, "variables": SAFE, "objective": "cost * 2"} for n in "ab"]},
            "objective",
        ),
    ],
)
def test_a_call_that_would_get_a_wrong_answer_is_refused_unsent(guarded, stub, tool, sent, words):
    run = guarded().run(call(tool, **sent))
    assert (run.signals, stub.calls(tool)) == (["error"], [])
    assert words in run.last.text


def test_a_choice_keeps_its_most_likely_values_and_a_formulas_risk_can_be_asked_for(connect, server):
    actions = [{"name": name, "variables": [SAFE[0] | {"most_likely": 950}]} for name in "ab"]
    risk = {"variables": SAFE, "objective_function": "revenue - cost - 500", "objective": "minimize_risk"}
    run = connect().run(call("recommend", actions=actions), call("simulate", **risk))
    [action, _] = server.stub.calls("recommend")[0].arguments["actions"]
    assert action["request"]["scenario"]["variables"] == {"revenue": {"low": 900, "mode": 950, "high": 1500}}
    assert 0.1 < run.last.json["probability_of_loss"] < 0.5


@pytest.mark.parametrize(
    ("variable", "p5"),
    [
        ({"distribution": "uniform", "low": 0, "high": 1000}, 50),
        ({"distribution": "normal", "mean": 500, "std": 100}, 335),
        ({"distribution": "fixed", "value": 70}, 70),
        ({"low": 0, "high": 1000}, 158),
    ],
)
def test_a_plan_draws_from_the_distribution_that_was_asked_for(connect, variable, p5):
    run = connect().run(call("plan_decision", variables=[{"name": "x", **variable}], objective_function="x"))
    assert run.last.json["risk"]["p5"] == pytest.approx(p5, abs=12)


def test_a_result_for_another_column_says_so_first(on_stub, stub):
    reply = text_result({"result": [{"n": n} for n in range(9000)], "resolved_column": "revenue"})
    stub.faults.answer_result("query_data", result=reply, times=3)
    run = on_stub().run(*(call("query_data", metric=metric) for metric in ("units", "Revenue", None)))
    warned, *plain = (next(iter(seen.json.items())) for seen in run.results)
    assert warned == ("column_warning", "This result is for the column 'revenue', not for 'units'.")
    assert [key for key, _ in plain] == ["result", "result"]


def test_a_second_text_block_reaches_the_model(on_stub, stub):
    reply = text_result({"result": [1]})
    reply["content"].append({"type": "text", "text": "Only the first page."})
    stub.faults.answer_result("query_data", result=reply)
    assert on_stub().run(call("query_data")).last.json == {
        "server_notice": "Only the first page.",
        "result": [1],
    }


@pytest.fixture(scope="module")
def many_datasets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("datasets")
    files = {f"ds_{number:03}": folder / f"{number}.csv" for number in range(30)}
    for file in files.values():
        file.write_text(f"column_{file.stem}\n1\n")
    with StubServer(api_key=KEY, datasets=files) as stub:
        yield stub


def test_an_allowed_data_set_is_described_however_many_come_before_it(adapter, many_datasets):
    settings = {"base_url": many_datasets.url, "api_key": KEY}
    adapter(**settings).run()
    offered = adapter(**settings, guardrails=Guardrails(datasets=["ds_025"])).run().offered
    assert offered["query_data"]["description"].endswith(": ds_025 (column_25)")


def test_one_slow_schema_costs_only_its_own_columns(adapter, many_datasets):
    held = many_datasets.faults.delay_reply(
        lambda request: request.arguments.get("dataset_id") == "ds_001", seconds=60
    )
    guardrails = Guardrails(datasets=["ds_000", "ds_001", "ds_002"])
    offered = adapter(base_url=many_datasets.url, api_key=KEY, guardrails=guardrails).run().offered
    held.release.set()
    assert offered["query_data"]["description"].endswith(": ds_000 (column_0); ds_001; ds_002 (column_2)")
