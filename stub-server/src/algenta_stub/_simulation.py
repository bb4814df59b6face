"""Seeded Monte Carlo."""

import ast
import bisect
import json
import math
import operator
import random
import re
import statistics
import time
from collections.abc import Callable

from ._distributions import make_sampler
from ._errors import Json, invalid

Draws = list[float]

MAX_STEPS = 5_000_000
_COST = re.compile(r"cost|expense|loss|spend", re.IGNORECASE)
_OPERATORS: dict[type[ast.operator], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
}


def simulate(requests: list[Json], seed: int) -> list[Json]:
    """The results for the REST payloads of one call. The same payload and seed give the same numbers."""
    if (steps := sum(map(_steps, requests))) > MAX_STEPS:
        raise invalid(
            f"The stub simulates at most {MAX_STEPS:,} steps in a call, and this has {steps:,}: runs times "
            "the number of variables and of the formula's operators. Ask for fewer runs."
        )
    return [_simulate(request, seed) for request in requests]


def _runs(request: Json) -> int:
    runs, most = int(request.get("runs", 10_000)), 1_000_000 if request.get("mode") == "expert" else 100_000
    if not 100 <= runs <= most:
        raise invalid(f"runs must be from 100 to {most}.")
    return runs


def _steps(request: Json) -> int:
    if request.get("mode") != "expert":
        return _runs(request) * len(request["scenario"]["variables"])
    operators = re.findall(r"\*\*|[-+*/,]|\babs\b", request["simulation"]["objective_function"])
    return _runs(request) * (len(request["simulation"]["variables"]) + len(operators))


def _simulate(request: Json, seed: int) -> Json:
    mode, runs, started = request.get("mode", "auto"), _runs(request), time.perf_counter()
    rng = random.Random(f"{seed}{json.dumps(request, sort_keys=True)}")
    draws = (
        _expert(request["simulation"], runs, rng)
        if mode == "expert"
        else _auto(request["scenario"], runs, rng)
    )
    if not sum(map(abs, draws)) < 1e150:  # The variance must be finite too.
        raise invalid("The outcome is too large, or not a number.")
    draws.sort()
    loss, mean = bisect.bisect_left(draws, 0) / runs, statistics.fmean(draws)
    deviation = math.dist(draws, [mean] * runs) / math.sqrt(runs)
    percentiles = {f"p{share}": round(draws[runs * share // 100], 2) for share in (5, 25, 50, 75, 95)}
    return {
        "status": "completed",
        "engine_version": "algenta-stub",
        "recommended_action": "proceed" if loss < 0.5 else "reject",
        "confidence": round(1 - loss, 4),
        "rationale": f"{1 - loss:.0%} of {runs} scenarios end without a loss.",
        "metrics": {
            "expected_value": round(mean, 2),
            "probability_of_loss": round(loss, 4),
            "median": percentiles["p50"],
            "std_deviation": round(deviation, 2),
            "variance": round(deviation**2, 2),
        },
        "percentiles": percentiles,
        "scenarios_run": runs,
        "execution_ms": round((time.perf_counter() - started) * 1000),
        "metadata": {"mode": mode, "seed": seed, "billing_units": 0, "engine_version": "algenta-stub"},
    }


def _auto(scenario: Json, runs: int, rng: random.Random) -> Draws:
    totals = [0.0] * runs
    for name, bounds in scenario["variables"].items():
        draw = make_sampler(name, "triangular" if "mode" in bounds else "uniform", bounds, rng)
        sign = -1 if _COST.search(name) else 1
        totals = [total + sign * draw() for total in totals]
    return totals


def _expert(simulation: Json, runs: int, rng: random.Random) -> Draws:
    columns = {}
    for variable in simulation["variables"]:
        name = variable["name"]
        draw = make_sampler(name, variable.get("distribution", "triangular"), variable["params"], rng)
        columns[name] = [draw() for _ in range(runs)]
    try:
        return _evaluate(ast.parse(simulation["objective_function"].strip(), mode="eval").body, columns, runs)
    except (SyntaxError, ArithmeticError, ValueError, RecursionError, MemoryError) as error:
        raise invalid(f"objective_function cannot be worked out: {error}.") from None


def _evaluate(node: ast.expr, columns: dict[str, Draws], runs: int) -> Draws:
    match node:
        case ast.Name(id=name) if name in columns:
            return columns[name]
        case ast.Constant(value=int() | float() as value):
            return [float(value)] * runs
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return [-draw for draw in _evaluate(operand, columns, runs)]
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return _evaluate(operand, columns, runs)
        case ast.Call(func=ast.Name(id="abs"), args=[argument], keywords=[]):
            return list(map(abs, _evaluate(argument, columns, runs)))
        case ast.Call(func=ast.Name(id="min" | "max" as name), args=[_, _, *_] as arguments, keywords=[]):
            choices = [_evaluate(argument, columns, runs) for argument in arguments]
            return list(map(min if name == "min" else max, *choices))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            sides = _evaluate(left, columns, runs), _evaluate(right, columns, runs)
            return list(map(_OPERATORS[type(op)], *sides))
    raise ValueError(f"{ast.unparse(node)} is not a variable, a number, one of + - * / **, min, max or abs")
