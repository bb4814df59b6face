"""Calls that SmolLM2 and SmolLM3 really made in benchmarks/models.py, played through each adapter."""

import json

import pytest

from support.script import call

TRIANGLES = [
    {"name": "revenue", "distribution": "triangular", "params": {"low": 100, "mode": 180, "high": 200}},
    {"name": "cost", "distribution": "triangular", "params": {"low": 60, "mode": 65, "high": 90}},
]
REPAIRED = [
    (
        "query_data",
        '{"dataset_id": "sales", "aggregation": "avg", "group_by": ["product"], "metric": "revenue"}',
        {"metric": {"role": "metric", "hint": "revenue"}, "group_by": ["product"]},
    ),
    (
        "simulate",
        '{"mode": "auto", "objective": "maximize_revenue", "n_simulations": 5000, '
        '"variables": {"low": 10, "high": 40}}',
        {"scenario": {"variables": {"value": {"low": 10, "high": 40}}, "objective": "maximize_revenue"}},
    ),
    (
        "simulate",
        '{"mode": "auto", "objective": "revenue - cost", "variables": {"revenue": {"low": 100, '
        '"most_likely": 180, "high": 200}, "cost": {"low": 60, "most_likely": 65, "high": 90}}}',
        {"mode": "expert", "simulation": {"variables": TRIANGLES, "objective_function": "revenue - cost"}},
    ),
    (
        "simulate",
        '{"variables": [{"name": "revenue", "low": 80, "high": 120, "most_likely": null}, {"name": "cost", '
        '"low": 50, "high": 70, "most_likely": null}], "objective_function": "profit = revenue - cost", '
        '"objective": "maximize_net_value", "n_simulations": 10000}',
        {"mode": "expert", "runs": 10_000},
    ),
]
REFUSED = [
    (
        "query_data",
        '{"dataset_id": "sales", "sources": [{"name": "sales", "table": "sales", "column": "revenue", '
        '"condition": "revenue > 30"}]}',
        "sources[0]: unknown argument 'column'",
    ),
    (
        "query_data",
        '{"dataset_id": "sales", "metric": "revenue", "aggregation": "avg", "group_by": [], "order": "desc", '
        '"limit": 100, "filter": {"condition": "product"}}',
        "give conditions: a list of objects with column, op and values",
    ),
    (
        "simulate",
        '{"mode": "auto", "objective": "maximize_net_value", "n_simulations": 10000, '
        '"variables": {"demand": {"low": 400, "most_likely": 500, "high": 650}}}',
        "A most likely value needs objective_function",
    ),
]


@pytest.mark.parametrize(("tool", "sent", "received"), REPAIRED)
def test_a_slip_with_one_meaning_reaches_the_engine_as_it_was_meant(guarded, stub, tool, sent, received):
    assert guarded().run(call(tool, **json.loads(sent))).signals == ["ok"]
    [arrived] = stub.calls(tool)
    assert {name: arrived.arguments[name] for name in received} == received


@pytest.mark.parametrize(("tool", "sent", "words"), REFUSED)
def test_any_other_slip_is_refused_unsent(guarded, stub, tool, sent, words):
    run = guarded().run(call(tool, **json.loads(sent)))
    assert (run.signals, stub.calls(tool)) == (["error"], [])
    assert words in run.last.text
