"""Reading a model's arguments: what is repaired, what is refused, and what is left alone."""

import copy
import json
import random

import pytest
from mcp.types import Tool

from algenta_contract.engine._replies import is_complaint
from algenta_contract.tools._arguments import read_arguments
from algenta_contract.types._errors import CallRefused

RANGE = {"low": 80, "high": 120}
REVENUE = {"name": "revenue", **RANGE}
NORTH = {"column": "region", "op": "eq", "value": "North"}
METRIC = {"metric": {"role": "metric", "hint": "revenue"}}
EXPERT = {"mode": "expert", "objective_function": "revenue * 2", "variables": [REVENUE | {"mode": 100}]}
TRIANGLE = {"name": "revenue", "distribution": "triangular", "params": RANGE | {"mode": 100}}
NORMAL = {"name": "x", "distribution": "normal", "params": {"mean": 1, "std": 2}}
SCENARIO = {"variables": {"revenue": RANGE}, "objective": "maximize_net_value"}


def read(name, arguments, schema=None):
    before = copy.deepcopy(arguments)
    try:
        return read_arguments(Tool(name=name, input_schema=schema or {"type": "object"}), arguments)
    finally:
        assert repr(arguments) == repr(before)


def where(*conditions, **more):
    return {"filter": {"conditions": list(conditions), **more}}


def actions(variables, **more):
    return {"actions": [{"name": name, "variables": variables, **more} for name in ("rent", "buy")]}


def plan(variable):
    simulation = {"variables": [variable], "objective_function": "x"}
    return {"mode": "expert", "runs": 10_000, "simulation": simulation}


def drawn(distribution, **numbers):
    return {"variables": [{"name": "x", "distribution": distribution, **numbers}], "objective_function": "x"}


ENGINE_FORMS = [
    ("get_contract", {}),
    ("query_data", {"dataset_id": "007", "group_by": ["a, b"], "limit": 2, "order": "asc", **METRIC}),
    ("query_data", {"metric": {"role": "ratio"}, "aggregation": "avg"}),
    ("query_data", where(NORTH | {"value": "007"}, NORTH | {"value": ""}, time_filter="last_year")),
    ("query_data", where(NORTH | {"value": "[1]"}, NORTH | {"value": False}, NORTH | {"value": 0})),
    ("query_data", where({"dimension_hint": "a", "op": "in", "values": [1, "1", None]})),
    ("query_data", where({"column": "a", "op": "is_null"})),
    ("query_data", {"sources": [{"name": "t", "records": [{"a": None, "b": "", "c": "1"}]}, {"url": "u"}]}),
    ("query_data", {"sources": [{"json_str": '[{"a": 1}]'}, {"csv": "a\n1\n"}, {"records": []}]}),
    ("simulate", {"variables": [REVENUE], "mode": "auto", "objective": "minimize_cost"}),
    ("simulate", EXPERT | {"n_simulations": 1_000_000}),
    ("recommend", actions({"low": RANGE, "high": RANGE}, objective="maximize") | {"n_simulations": 100}),
    ("plan_decision", {"mode": "auto", "runs": 200, "seed": 1, "scenario": SCENARIO}),
    ("recommend", actions({"a": RANGE | {"mode": 90}})),
    ("plan_decision", plan(NORMAL)),
    ("plan_decision", plan(NORMAL | {"distribution": "lognormal", "params": {"shape": 1, "scale": 2}})),
    ("query_data", where(NORTH | {"value": "Smith, John"}, NORTH | {"value": "1.200"})),
    ("query_data", where({"column": "a", "op": "in", "values": ["Smith, John", "Doe, Jane"]})),
    ("log_decision", {"chosen_action": "007", "confidence": 0.5, "risk_p5": -3, "context": '{"a": 1}'}),
    ("execute_decision", {"decision_id": "d", "webhook_url": "u", "metadata": {"a": None, "b": ["", "1"]}}),
    ("execute_decision", {"decision_id": "d", "destination": "orders", "metadata": {}}),
]


@pytest.mark.parametrize(("tool", "arguments"), ENGINE_FORMS)
def test_the_engines_own_form_is_unchanged(tool, arguments):
    assert json.dumps(read(tool, arguments), sort_keys=True) == json.dumps(arguments, sort_keys=True)


REPAIRS = [
    ("get_contract", {"verbose": True}, {}),
    ("simulate", {"variables": {"revenue": RANGE}}, {"variables": [REVENUE]}),
    ("simulate", {"variables": [{"revenue": [80, 120]}]}, {"variables": [REVENUE]}),
    ("simulate", {"variables": REVENUE}, {"variables": [REVENUE]}),
    ("simulate", {"variables": json.dumps([REVENUE]), "objective": ""}, {"variables": [REVENUE]}),
    ("simulate", {"variables": [{"name": "revenue", "min": "80", "max": 120}]}, {"variables": [REVENUE]}),
    ("simulate", {"variables": [REVENUE], "mode": "auto", "objective_function": "revenue * 2"}, EXPERT),
    (
        "simulate",
        {"variables": [REVENUE | {"most_likely": 90}], "objective_function": "revenue * 2"},
        EXPERT | {"variables": [REVENUE | {"mode": 90}]},
    ),
    (
        "simulate",
        {"variables": [REVENUE], "objective_function": "minimize_cost"},
        {"variables": [REVENUE], "objective": "minimize_cost"},
    ),
    ("recommend", actions([REVENUE]), actions({"revenue": RANGE})),
    ("recommend", actions(RANGE), actions({"value": RANGE})),
    ("recommend", {"actions": [{"name": n, **RANGE} for n in ("rent", "buy")]}, actions({"value": RANGE})),
    (
        "recommend",
        actions([REVENUE]) | {"objective": "minimize cost"},
        actions({"revenue": RANGE}, objective="minimize_cost"),
    ),
    ("recommend", actions([REVENUE | {"most_likely": 90}]), actions({"revenue": RANGE | {"mode": 90}})),
    ("simulate", EXPERT | {"objective_function": "profit = revenue * 2"}, EXPERT),
    ("simulate", EXPERT | {"objective": "minimize_risk"}, EXPERT),
    ("simulate", {"variables": [REVENUE | {"low": "0.125"}]}, {"variables": [REVENUE | {"low": 0.125}]}),
    *(
        ("plan_decision", drawn(kind, **numbers), plan(NORMAL | {"distribution": kind, "params": numbers}))
        for kind, numbers in [
            ("uniform", RANGE),
            ("normal", {"mean": 5, "std": 1}),
            ("lognormal", {"mean": 5, "std": 1}),
            ("fixed", {"value": 0}),
        ]
    ),
    ("query_data", {"conditions": [NORTH], "limit": 0}, where(NORTH)),
    (
        "query_data",
        where({"column": "a", "op": "in", "value": '["x, y", "z"]'}),
        where({"column": "a", "op": "in", "values": ["x, y", "z"]}),
    ),
    ("plan_decision", {"variables": [REVENUE]}, {"mode": "auto", "runs": 10_000, "scenario": SCENARIO}),
    (
        "plan_decision",
        {"variables": [REVENUE], "objective_function": "revenue", "n_simulations": "200"},
        {
            "mode": "expert",
            "runs": 200,
            "simulation": {"variables": [TRIANGLE], "objective_function": "revenue"},
        },
    ),
    ("query_data", {"group_by": "product", "limit": "2"}, {"group_by": ["product"], "limit": 2}),
    ("query_data", {"order": "Descending", "aggregation": "AVG"}, {"order": "desc", "aggregation": "avg"}),
    ("query_data", {"metric": "revenue"}, METRIC),
    ("query_data", {"properties": {"metric": "revenue"}}, METRIC),
    ("query_data", {"metric": '{"column": "revenue"}'}, METRIC),
    ("query_data", {"metric": "ratio"}, {"metric": {"role": "metric", "hint": "ratio"}}),
    ("query_data", {"metric": "base_measure"}, {"metric": {"role": "base_measure"}}),
    ("query_data", {"metric": "a", "metric_role": "ratio"}, {"metric": {"role": "ratio", "hint": "a"}}),
    ("query_data", {"filter": NORTH}, where(NORTH)),
    ("query_data", where({"column": "region", "op": "eq", "values": ["North"]}), where(NORTH)),
    ("query_data", {"filters": [NORTH | {"op": "="}]}, where(NORTH)),
    ("query_data", {"filter": json.dumps(NORTH)}, where(NORTH)),
    ("query_data", {"conditions": NORTH, "time_filter": "last year"}, where(NORTH, time_filter="last_year")),
    (
        "query_data",
        where({"column": "a", "op": "in", "value": ["x", 1]}),
        where({"column": "a", "op": "in", "values": ["x", 1]}),
    ),
    ("query_data", {"dataset_id": 7, "limit": None, "order": "", "stray": ""}, {"dataset_id": "7"}),
    (
        "query_data",
        where(NORTH | {"values": [], "dimension_hint": ""}, time_filter="all")
        | {"sources": [], "metric": ""},
        where(NORTH),
    ),
    ("execute_decision", {"decision_id": 12, "metadata": None}, {"decision_id": "12"}),
]


@pytest.mark.parametrize(("tool", "sent", "meant"), REPAIRS)
def test_a_slip_with_one_meaning_is_repaired(tool, sent, meant):
    assert read(tool, sent) == meant


REFUSALS = [
    ("simulate", {}, "Missing required argument: variables."),
    ("simulate", {"variables": []}, "variables: should have at least one"),
    ("simulate", {"variables": [{"name": "a", "low": 1}]}, "Missing required argument: variables[0].high."),
    ("simulate", {"variables": [REVENUE], "n_simulations": 10}, "n_simulations: should be greater than or"),
    ("simulate", {"variables": [REVENUE], "n_simulations": 100_001}, "at most 100000 without objective_f"),
    ("simulate", {"variables": [REVENUE | {"mode": 90}]}, "most likely value needs objective_function"),
    ("simulate", {"variables": [REVENUE], "mode": "expert"}, "expert mode, needs objective_function"),
    ("simulate", EXPERT | {"objective_function": "a - b"}, "names a, b, but the variables are revenue."),
    ("simulate", EXPERT | {"objective_function": "12 - 7"}, "does not use revenue"),
    ("simulate", {"variables": [REVENUE], "objective": "12 - 7"}, "does not use revenue"),
    ("simulate", EXPERT | {"variables": [REVENUE | {"name": "net revenue"}]}, "cannot stand in a formula"),
    ("simulate", {"variables": [REVENUE | {"low": "1.200"}]}, "low: could mean two numbers"),
    ("simulate", {"variables": {"a": [" -12.500", 1]}}, "low: could mean two numbers"),
    ("simulate", EXPERT | {"variables": [REVENUE | {"most_likely": "100.000"}]}, "could mean two numbers"),
    ("plan_decision", plan(NORMAL | {"name": "y"}), "names x, but the variables are y"),
    ("plan_decision", drawn("normal", **RANGE), "normal distribution needs mean and std, and no other"),
    ("plan_decision", drawn("uniform", most_likely=90, **RANGE), "needs low and high, and no other"),
    ("plan_decision", drawn(None, mean=1, std=1), "triangular distribution needs low and high"),
    (
        "plan_decision",
        drawn("uniform", **RANGE) | {"objective_function": ""},
        "needs objective_function",
    ),
    ("query_data", {"limit": "1.000"}, "limit: could mean two numbers"),
    ("query_data", where(NORTH | {"op": "gt", "value": "1.200"}), "could mean two numbers"),
    *(
        ("query_data", where({"column": "a", "op": "in", **given}), "list")
        for text in ("North,South", "['North', 'South']", '["North", "Sou', "['Nor", "A; B", "A|B", "A or B")
        for given in ({"value": text}, {"values": text}, {"values": [text]})
    ),
    *(
        ("query_data", {name: given}, "op")
        for name in ("filter", "filters", "conditions")
        for given in (
            {"region": None},
            {"region": ""},
            [{"region": None}],
            {"conditions": [], "region": None},
        )
    ),
    ("query_data", where(NORTH) | {"conditions": [NORTH | {"value": "South"}]}, "conditions is given twice"),
    ("simulate", EXPERT | {"objective": "minimize_cost"}, "always maximized"),
    ("simulate", EXPERT | {"variables": [REVENUE | {"mode": 9}]}, "between low and high"),
    ("simulate", EXPERT | {"variables": [REVENUE | {"mode": 90, "most_likely": 99}]}, "given twice"),
    ("simulate", {"variables": [REVENUE, REVENUE | {"name": "revenue "}]}, "'revenue' is named 2 times"),
    ("simulate", {"variables": [REVENUE | {"low": 121}]}, "variables[0]: low should not be above high"),
    ("simulate", {"variables": [REVENUE | {"low": True}]}, "variables[0].low: should be a number"),
    ("simulate", {"variables": [REVENUE | {"low": "1,000"}]}, "variables[0].low: could mean two numbers"),
    ("simulate", {"variables": [REVENUE | {"low": "-inf"}]}, "finite"),
    ("simulate", {"variables": [REVENUE | {"low": float("nan")}]}, "cannot be written as JSON"),
    ("simulate", {"variables": [REVENUE | {"distribution": "normal"}]}, "unknown argument 'distribution'"),
    ("recommend", actions([REVENUE], objective="revenue * 2"), "objective: should be 'maximize'"),
    ("recommend", actions([REVENUE]) | {"objective": "revenue"}, "objective: should be 'maximize'"),
    ("recommend", actions([REVENUE], objective_function="revenue"), "argument 'objective_function'"),
    ("recommend", {"actions": [{"name": "a", "variables": RANGE}]}, "at least 2"),
    ("plan_decision", {}, "Missing required argument: variables."),
    ("plan_decision", {"scenario": SCENARIO} | plan(NORMAL), "variables is given twice"),
    ("query_data", {"order": "revenue"}, "order: should be 'desc' or 'asc'."),
    ("query_data", {"group_by": "region, product"}, "group_by: should be a valid list."),
    ("query_data", {"fliter": NORTH}, "Unknown argument 'fliter'. Known ones include dataset_id, metric"),
    ("query_data", {"filter": {"region": "North"}}, "give conditions: a list"),
    ("query_data", {"filter": 5}, "conditions[0]: should be an object."),
    ("query_data", {"metric": {"hint": "a", "aggregation": "avg"}}, "name of one column"),
    ("query_data", where(NORTH | {"op": "!="}), "conditions[0].op: should be 'eq', 'in'"),
    ("query_data", where(NORTH | {"values": ["South"]}), "not both"),
    ("query_data", where({"op": "eq", "value": 1}), "should name a column"),
    ("query_data", where({"column": "a", "op": "is_null", "value": False}), "takes no value"),
    ("query_data", {"sources": [{"URL": "u"}]}, "sources[0]: unknown argument 'URL'"),
    ("log_decision", {"chosen_action": " "}, "Missing required argument: chosen_action."),
    (
        "log_decision",
        {"chosen_action": "a", "Confidence": 1},
        "run_id, rationale, context, options_considered.",
    ),
    ("execute_decision", {"properties": {"decision_id": "d", "webhook_url": "u"}}, "argument 'properties'"),
    ("execute_decision", {"decision_id": "d", "dry_run": True}, "Known ones include decision_id."),
    ("execute_decision", {"decision_id": "d", "webhook_url": ["u"]}, "webhook_url: should be a valid string"),
]


@pytest.mark.parametrize(("tool", "sent", "words"), REFUSALS)
def test_the_rest_is_refused_with_what_fits(tool, sent, words):
    with pytest.raises(CallRefused) as refusal:
        read(tool, sent)
    assert words in str(refusal.value)


OTHER = {
    "type": "object",
    "additionalProperties": False,
    "required": ["name", "webhook_url"],
    "properties": {
        **{name: {"type": "string"} for name in ("name", "note", "webhook_url")},
        "limit": {"type": "integer", "maximum": 200},
        "compact": {"type": "boolean"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "config": {"type": "object"},
        "input": {"oneOf": [{"type": "string"}, {"type": "array"}]},
    },
}


def test_other_tools_get_the_same_kinds_of_repair():
    sent = {
        "name": "007",
        "limit": "2",
        "compact": "true",
        "tags": "a",
        "config": '{"a": null}',
        "input": "[1]",
    }
    assert read("other", sent, OTHER) == sent | {
        "limit": 2,
        "compact": True,
        "tags": ["a"],
        "config": {"a": None},
    }
    assert read("other", {"name": "a", "note": "", "limit": "", "tags": None}, OTHER) == {
        "name": "a",
        "note": "",
    }
    assert read("other", {"a": 1}, {"type": "object", "properties": {}, "additionalProperties": False}) == {}
    assert read("other", {"a": {"b": None}}) == {"a": {"b": None}}
    with pytest.raises(CallRefused, match="limit: should be less than or equal to 200"):
        read("other", {"name": "a", "limit": 201}, OTHER)
    with pytest.raises(CallRefused, match="Unknown argument 'limt'"):
        read("other", {"name": "a", "limt": 2}, OTHER)


def test_a_users_own_tool_keeps_its_own_arguments():
    schema = {
        "type": "object",
        "properties": {"group_by": {}, "year": {"type": "integer"}},
        "required": ["year"],
    }
    assert read("query_data", {"group_by": "a", "year": "2026"}, schema) == {"group_by": ["a"], "year": 2026}
    assert read("plan_decision", {"year": 2026}, schema) == {"year": 2026}
    with pytest.raises(CallRefused, match="Missing required argument: year"):
        read("query_data", {}, schema)


JUNK = [
    None,
    "",
    " ",
    "x",
    "7",
    "[",
    "{}",
    "[[1]]",
    '{"a": {}}',
    0,
    -1,
    2.5,
    10**400,
    True,
    [],
    {},
    [[]],
    [None],
]
WORDS = "name low high mode variables filter conditions metric value values op scenario params".split()  # noqa: SIM905


def damaged(rng, value):
    if rng.random() < 0.12:
        return rng.choice([*JUNK, json.dumps(value), [value], {rng.choice(WORDS): value}])
    if isinstance(value, dict):
        return {rng.choice(WORDS) if rng.random() < 0.04 else k: damaged(rng, v) for k, v in value.items()}
    return [damaged(rng, item) for item in value] if isinstance(value, list) else value


def test_any_arguments_are_refused_or_become_a_form_that_reads_as_itself():
    rng, accepted = random.Random(1), 0
    for _ in range(4000):
        tool, arguments, *_ = rng.choice(ENGINE_FORMS + REPAIRS + REFUSALS)
        try:
            clean = read(tool, {name: damaged(rng, value) for name, value in arguments.items()})
        except CallRefused:
            continue
        accepted += 1
        assert read(tool, clean) == clean
    assert accepted > 800


@pytest.mark.parametrize(
    ("tool", "code", "message", "expected"),
    [
        ("get_run", "invalid_arguments", "Invalid arguments for tool 'get_run': missing required", True),
        ("simulate", "invalid_argument", "variable.mode must be a number", True),
        ("get_decision", "unknown_tool", "Unknown tool: get_decision", True),
        ("get_contract", "tool_error", "get_contract does not accept arguments.", True),
        ("update_me", "tool_error", "update_me requires name and or org_name.", True),
        ("create_deployment", "tool_error", "create_deployment.config must be a JSON object.", True),
        ("run_repository_fix", "tool_error", "signals is required.", False),
        ("run_repository_fix", "unknown_tool", "Unknown tool: run_repository_fix", False),
        ("enable_skill", "tool_error", "Capability-plane enable_skill did not return binding_id.", False),
        ("connect_data", "tool_error", "string indices must be integers, not 'str'", False),
        ("log_decision", "tool_error", "'str' object has no attribute 'get'", False),
        ("execute_decision", "tool_error", "webhook must be reachable", False),
        ("execute_decision", "invalid_arguments", 'API error 500: {"error": {}}', False),
        ("simulate", "mcp_upstream_unavailable", "variables is required", False),
    ],
)
def test_a_complaint_is_only_what_the_server_says_before_any_request(tool, code, message, expected):
    assert is_complaint(tool, code, message) is expected
