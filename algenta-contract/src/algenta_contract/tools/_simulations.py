"""The arguments of `simulate`, `plan_decision` and `recommend`, with one spelling of variables."""

import re
from collections import Counter
from typing import Any

from ._shapes import NUMBER, OPEN_OBJECT, TEXT, Json, Shape, list_of, one_of, parse_json_text, record, text

_OBJECTIVES = ("maximize_net_value", "maximize_revenue", "minimize_cost", "minimize_risk", "maximize_score")
_MOST_AUTO_RUNS, _MOST_EXPERT_RUNS = 100_000, 1_000_000
_BOUND_ALIASES = {"min": "low", "max": "high", "mode": "most_likely"}
_RUN_ALIASES = {"runs": "n_simulations"}


def _as_list(variables: Any) -> Any:
    """Variables as a list, from a map by name, from a list of such maps, or from one range with no name."""
    items = [parse_json_text(item) for item in (variables if isinstance(variables, list) else [variables])]
    found: list[Any] = []
    for item in items:
        if isinstance(item, dict) and item and all(isinstance(v, dict | list) for v in item.values()):
            found += [_named(name, bounds) for name, bounds in item.items()]
        else:
            found.append(item)
    match found:
        case [{"low": _, "high": _} as only]:
            return [{"name": "value", **only}]
    return found


def _named(name: str, bounds: Any) -> Json:
    match bounds:
        case [low, high]:
            return {"name": name, "low": low, "high": high}
        case dict() if bounds.get("name", name) == name:
            return {**bounds, "name": name}
    raise ValueError("should be a list of objects with name, low and high")


def _in_order(variable: Json) -> Json:
    if variable["low"] > variable["high"]:
        raise ValueError("low should not be above high")
    if not variable["low"] <= variable.get("most_likely", variable["low"]) <= variable["high"]:
        raise ValueError("most_likely should lie between low and high")
    return variable


def _distinct(variables: list[Json]) -> list[Json]:
    """The server keeps only the last variable of a name."""
    [(name, count)] = Counter(variable["name"].strip() for variable in variables).most_common(1)
    if count > 1:
        raise ValueError(f"{name[:40]!r} is named {count} times. Give each variable its own name")
    return variables


def _variables(**more: Any) -> Shape:
    properties = {"name": TEXT, "low": NUMBER, "high": NUMBER, **more}
    aliases = {alias: name for alias, name in _BOUND_ALIASES.items() if name in properties}
    variable = record(properties, "name", "low", "high", aliases=aliases, finish=_in_order)

    def finish(variables: list[Json]) -> list[Json]:
        if not variables:
            raise ValueError("should have at least one variable, with name, low and high")
        return _distinct(variables)

    return Shape(list_of(variable), repair=_as_list, finish=finish)


def _runs(most: int) -> Json:
    return {"type": "integer", "minimum": 100, "maximum": most}


def _by_name(variables: list[Json]) -> Json:
    return {v["name"]: {"low": v["low"], "high": v["high"]} for v in variables}


def _check_auto_runs(call: Json) -> None:
    if call.get("n_simulations", 0) > _MOST_AUTO_RUNS:
        raise ValueError(f"n_simulations should be at most {_MOST_AUTO_RUNS} without objective_function")


def _find_formula(call: Json) -> Json:
    """Arithmetic that was given as the objective is the formula."""
    objective = call.get("objective")
    arithmetic = isinstance(objective, str) and re.search(r"[+*/]| - ", objective)
    if arithmetic and call.get("objective_function") in (None, "", objective):
        call["objective_function"] = call.pop("objective")
    return call


def _simulate(call: Json) -> Json:
    """Only expert mode reads a formula or a most likely value, and only auto mode reads an objective."""
    variables = call["variables"]
    if (formula := call.get("objective_function")) in _OBJECTIVES and call.get(
        "objective", formula
    ) == formula:
        call["objective"] = call.pop("objective_function")
    if "objective_function" not in call:
        wanted = "objective_function, a formula over the variables' names"
        if any("most_likely" in variable for variable in variables):
            raise ValueError(f"A most likely value needs {wanted}. Add it, or give only low and high")
        if call.get("mode") == "expert":
            raise ValueError(f"Expert mode needs {wanted}. Add it, or set mode to auto")
        _check_auto_runs(call)
        return call
    if call.pop("objective", "").startswith("minimize"):
        raise ValueError(
            "objective_function is always maximized, so objective cannot minimize it. "
            "Subtract costs in the formula, and leave objective out"
        )
    for variable in variables:
        variable["mode"] = variable.pop("most_likely", variable["low"] / 2 + variable["high"] / 2)
    return {**call, "mode": "expert"}


def _plan(call: Json) -> Json:
    """The REST payload, which the server forwards unread."""
    forms = call.keys() & {"variables", "scenario", "simulation"}
    if not forms:
        raise ValueError("Missing required argument: variables")
    if len(forms) > 1 or ("variables" not in call and call.keys() & {"objective", "objective_function"}):
        raise ValueError("Give variables and objective_function at the top, with no scenario or simulation")
    if "variables" in call:
        call = _simulate(call)
        variables = call.pop("variables")
        if formula := call.pop("objective_function", None):
            triangles = [
                {"name": v.pop("name"), "distribution": "triangular", "params": v} for v in variables
            ]
            call["simulation"] = {"variables": triangles, "objective_function": formula}
        else:
            objective = call.pop("objective", _OBJECTIVES[0])
            call["scenario"] = {"variables": _by_name(variables), "objective": objective}
        call.setdefault("n_simulations", 10_000)
    if "scenario" in call:
        _check_auto_runs(call)
    if "n_simulations" in call:
        call["runs"] = call.pop("n_simulations")
    return {**call, "mode": "auto" if "scenario" in call else "expert"}


def _with_map(holder: Json) -> Json:
    return {**holder, "variables": _by_name(holder["variables"])}


def _nest_range(action: Any) -> Any:
    """A range written straight into an action is its one variable."""
    if isinstance(action, dict) and "variables" not in action and action.keys() >= {"low", "high"}:
        bounds = {"low": action.pop("low"), "high": action.pop("high")}
        return {**action, "variables": bounds}
    return action


def _recommend(call: Json) -> Json:
    """An objective for the whole call is each action's default."""
    if objective := call.pop("objective", None):
        call["actions"] = [{"objective": objective, **action} for action in call["actions"]]
    return call


_RANGES, _TRIANGLES = _variables(), _variables(most_likely={**NUMBER, "description": "Only if given"})
_MODE = one_of("auto", "expert")

SIMULATE = record(
    {
        "objective_function": text("Formula of the variable names, e.g. a - b"),
        "variables": _TRIANGLES,
        "objective": one_of(*_OBJECTIVES),
        "n_simulations": _runs(_MOST_EXPERT_RUNS),
        "mode": _MODE,
    },
    "variables",
    aliases=_RUN_ALIASES,
    repair=_find_formula,
    finish=_simulate,
)

_DISTRIBUTION = record({"name": TEXT, "distribution": TEXT, "params": OPEN_OBJECT}, "name", "params")
PLAN_DECISION = record(
    {
        "objective_function": text("Formula"),
        "variables": _TRIANGLES,
        "objective": one_of(*_OBJECTIVES),
        "n_simulations": _runs(_MOST_EXPERT_RUNS),
    },
    "variables",
    unlisted={
        "mode": _MODE,
        "scenario": record({"variables": _RANGES, "objective": TEXT}, "variables", finish=_with_map),
        "simulation": record(
            {"variables": list_of(_DISTRIBUTION), "objective_function": TEXT, "scoring": OPEN_OBJECT},
            "variables",
            "objective_function",
        ),
        "seed": {"type": "integer"},
        "simulation_model": {},
    },
    aliases=_RUN_ALIASES,
    repair=_find_formula,
    finish=_plan,
)

_ACTION = record(
    {"name": TEXT, "variables": _RANGES, "objective": TEXT},
    "name",
    "variables",
    repair=_nest_range,
    finish=_with_map,
)
RECOMMEND = record(
    {"actions": list_of(_ACTION, minItems=2), "n_simulations": _runs(_MOST_AUTO_RUNS)},
    "actions",
    unlisted={"objective": TEXT},
    aliases={**_RUN_ALIASES, "options": "actions"},
    finish=_recommend,
)
