"""Seeded Monte Carlo."""

import ast
import json
import math
import operator
import random
import re
import statistics
from collections.abc import Callable
from typing import Any

from ._errors import Json, invalid, number

Draws = list[float]

_COST = re.compile(r"cost|expense|loss|spend", re.IGNORECASE)
_OPERATORS: dict[type[ast.operator], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
}


def simulate(request: Json, seed: int) -> Json:
    """The result for a REST payload. The same payload and seed give the same numbers."""
    expert = request.get("mode") == "expert"
    runs, most = int(number(request.get("runs", 10_000), "runs")), 1_000_000 if expert else 100_000
    if not 100 <= runs <= most:
        raise invalid(f"runs must be from 100 to {most}.")
    rng = random.Random(f"{seed}{json.dumps(request, sort_keys=True)}")
    draws = _expert(request["simulation"], runs, rng) if expert else _auto(request["scenario"], runs, rng)
    if not math.isfinite(sum(map(abs, draws))):
        raise invalid("The outcome is not a finite number.")
    draws.sort()
    loss = sum(draw < 0 for draw in draws) / runs
    return {
        "recommended_action": "proceed" if loss < 0.5 else "reject",
        "confidence": round(1 - loss, 4),
        "rationale": f"{1 - loss:.0%} of {runs} scenarios end without a loss.",
        "metrics": {
            "expected_value": round(statistics.fmean(draws), 2),
            "probability_of_loss": round(loss, 4),
        },
        "percentiles": {"p5": round(draws[runs // 20], 2), "p95": round(draws[runs * 19 // 20], 2)},
        "scenarios_run": runs,
    }


def _auto(scenario: Json, runs: int, rng: random.Random) -> Draws:
    if not scenario["variables"]:
        raise invalid("A scenario needs at least one variable.")
    totals = [0.0] * runs
    for name, bounds in scenario["variables"].items():
        sign, (low, high) = -1 if _COST.search(name) else 1, _range(name, bounds)
        totals = [total + sign * rng.uniform(low, high) for total in totals]
    return totals


def _expert(simulation: Json, runs: int, rng: random.Random) -> Draws:
    columns = {}
    for variable in simulation["variables"]:
        name, params = variable["name"], variable["params"]
        low, high = _range(name, params)
        if not low <= (mode := number(params.get("mode", (low + high) / 2), f"{name}.mode")) <= high:
            raise invalid(f"{name}.mode must lie between low and high.")
        columns[name] = [rng.triangular(low, high, mode) for _ in range(runs)]
    try:
        return _evaluate(ast.parse(simulation["objective_function"].strip(), mode="eval").body, columns, runs)
    except (SyntaxError, ArithmeticError, ValueError, RecursionError) as error:
        raise invalid(f"objective_function cannot be worked out: {error}.") from None


def _range(name: str, bounds: Any) -> tuple[float, float]:
    low, high = number(bounds["low"], f"{name}.low"), number(bounds["high"], f"{name}.high")
    if low > high:
        raise invalid(f"{name}.low must not be above {name}.high.")
    return low, high


def _evaluate(node: ast.expr, columns: dict[str, Draws], runs: int) -> Draws:
    match node:
        case ast.Name(id=name) if name in columns:
            return columns[name]
        case ast.Constant(value=int() | float() as value):
            return [float(value)] * runs
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return [-draw for draw in _evaluate(operand, columns, runs)]
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            sides = _evaluate(left, columns, runs), _evaluate(right, columns, runs)
            return list(map(_OPERATORS[type(op)], *sides))
    raise ValueError(f"{ast.unparse(node)} is not a variable, a number or arithmetic")
