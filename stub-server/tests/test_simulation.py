import uuid

import pytest

from algenta_stub import Engine
from algenta_stub._errors import ApiError


def simulate(formula, runs=100, **variables):
    listed = [{"name": name, "distribution": kind, "params": p} for name, (kind, p) in variables.items()]
    simulation = {"variables": listed, "objective_function": formula}
    return Engine().handle("simulate", {"mode": "expert", "runs": runs, "simulation": simulation}, None)


@pytest.mark.parametrize(
    ("distribution", "params", "mean", "deviation", "p5"),
    [
        ("triangular", {"low": 0, "mode": 100, "high": 100}, 66.67, 23.57, 22.36),
        ("uniform", {"low": 100, "high": 200}, 150, 28.87, 105),
        ("normal", {"mean": 100, "std": 20}, 100, 20, 67.1),
        ("lognormal", {"mean": 100, "std": 50}, 100, 50, 41.1),
        ("fixed", {"value": 7}, 7, 0, 7),
        ("triangular", {"low": 7, "mode": 7, "high": 7}, 7, 0, 7),
    ],
)
def test_each_distribution_has_its_textbook_numbers(distribution, params, mean, deviation, p5):
    run = simulate("x", runs=50_000, x=(distribution, params))
    found = run["metrics"]["expected_value"], run["metrics"]["std_deviation"], run["percentiles"]["p5"]

    assert found == pytest.approx((mean, deviation, p5), rel=0.02)


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("2.5 * (x - 1) + -x", 3.5),
        ("+x - (-3) * 1e1", 34),
        ("min(x, 3) + max(x, 1, 9)", 12),
        ("abs(1 - x) ** 2 / 2", 4.5),
        (" -x ** 2\n", -16),
    ],
)
def test_a_formula_is_worked_out(formula, value):
    assert simulate(formula, x=("fixed", {"value": 4}))["metrics"]["expected_value"] == value


@pytest.mark.parametrize(
    ("formula", "variable", "cause"),
    [
        ("x", ("normal", {"low": 1, "high": 2}), "needs mean and std"),
        ("x", ("normal", {"mean": 1, "std": -1}), "not be negative"),
        ("x", ("lognormal", {"mean": 0, "std": 1}), "above 0"),
        ("x", ("lognormal", {"mean": 1e-300, "std": 1e100}), "not a number"),
        ("x", ("uniform", {"low": 2, "high": 1}), "not be above"),
        ("x", ("beta", {}), "'beta' is not one of"),
        ("min(x)", ("fixed", {"value": 1}), "min, max or abs"),
        ("round(x)", ("fixed", {"value": 1}), "min, max or abs"),
        ("1 / x", ("fixed", {"value": 0}), "by zero"),
    ],
)
def test_what_cannot_be_simulated_is_refused_with_the_cause(formula, variable, cause):
    with pytest.raises(ApiError, match=cause):
        simulate(formula, x=variable)


def test_a_most_likely_value_counts_in_a_ranking():
    actions = [
        {"name": name, "variables": {"revenue": {"low": 0, "mode": mode, "high": 90}}}
        for name, mode in (("low", 0), ("high", 90))
    ]
    requests = [{"name": a["name"], "request": {"scenario": {"variables": a["variables"]}}} for a in actions]

    ranking = Engine().handle("recommend", {"actions": requests}, None)["action_results"]

    assert [(a["name"], round(a["expected_value"], -1)) for a in ranking] == [("high", 60), ("low", 30)]


def test_ids_can_be_uuids():
    engine = Engine(uuids=True)
    run = engine.handle("simulate", {"scenario": {"variables": {"x": {"low": 1, "high": 2}}}}, None)
    decision = engine.handle("log_decision", {"chosen_action": "x"}, None)

    assert uuid.UUID(run["run_id"]) != uuid.UUID(decision["id"])
    assert engine.handle("get_run", {"run_id": run["run_id"]}, None) == run
