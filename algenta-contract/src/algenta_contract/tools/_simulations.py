"""The arguments of `simulate`, `plan_decision` and `recommend`, with one spelling of variables."""

import re
from collections import Counter
from functools import partial
from typing import Any

from ..types._values import parse_json_text, put
from ._formulas import check_formula
from ._shapes import NUMBER, OPEN_OBJECT, TEXT, Json, Shape, list_of, one_of, or_null, record, text

_OBJECTIVES = ("maximize_net_value", "maximize_revenue", "minimize_cost", "minimize_risk", "maximize_score")
_DEFAULT_RUNS, _MOST_AUTO_RUNS, _MOST_EXPERT_RUNS = 10_000, 100_000, 1_000_000
_BOUNDS = ("low", "high", "most_likely", "mode")
_LABEL = re.compile(r"^[\w ]+=(?!=)\s*")  # As in `profit = revenue - cost`.
_PARAMETERS = {
    **dict.fromkeys(("triangular", "uniform"), ("low", "high")),
    **dict.fromkeys(("normal", "lognormal"), ("mean", "std")),
    "fixed": ("value",),
}


def _list_variables(variables: Any) -> Any:
    """Variables as a list, from a map by name, from a list of such maps, or from one range with no name."""
    found: list[Any] = []
    for item in map(parse_json_text, variables if isinstance(variables, list) else [variables]):
        if isinstance(item, dict) and item and all(isinstance(v, dict | list) for v in item.values()):
            found += [_name_variable(name, bounds) for name, bounds in item.items()]
        else:
            found.append(item)
    match found:
        case [{"low": _, "high": _} as only]:
            return [{"name": "value", **only}]
    return found


def _name_variable(name: str, bounds: Any) -> Json:
    match bounds:
        case [low, high]:
            return {"name": name, "low": low, "high": high}
        case dict() if bounds.get("name", name) == name:
            return {**bounds, "name": name}
    raise ValueError("should be a list of objects with name, low and high")


def _finish_variable(variable: Json) -> Json:
    """Check that a variable has just its distribution's numbers. The engine checks its own `params`."""
    kind = variable.get("distribution", "triangular")
    given = variable.keys() - {"name", "distribution", "most_likely" if kind == "triangular" else ""}
    if given not in ({"params"}, set(needed := _PARAMETERS[kind])):
        raise ValueError(f"a {kind} distribution needs {' and '.join(needed)}, and no other number")
    if "most_likely" in variable:
        variable["mode"] = variable.pop("most_likely")
    low, high = variable.get("low", 0), variable.get("high", 0)
    if not low <= variable.get("mode", low) <= high:
        raise ValueError("low should not be above high, and most_likely should lie between low and high")
    return variable


def _check_names(variables: list[Json]) -> list[Json]:
    """The server keeps only the last variable of a name."""
    if not variables:
        raise ValueError("should have at least one variable, with name, low and high")
    [(name, count)] = Counter(variable["name"].strip() for variable in variables).most_common(1)
    if count > 1:
        raise ValueError(f"{name[:40]!r} is named {count} times. Give each variable its own name")
    return variables


def _variables(properties: Json, *required: str, **unlisted: Any) -> Shape:
    aliases = {"min": "low", "max": "high", "mode": "most_likely", "std_dev": "std"}
    variable = record(properties, *required, unlisted=unlisted, aliases=aliases, finish=_finish_variable)
    return Shape(list_of(variable), repair=_list_variables, finish=_check_names)


def _runs(most: int) -> Json:
    return {"type": "integer", "minimum": 100, "maximum": most, "description": f"Default {_DEFAULT_RUNS}"}


def _map_variables(holder: Json) -> Json:
    """The engine's auto mode takes variables as a map of ranges by name."""
    ranges = {v["name"]: {key: v[key] for key in _BOUNDS if key in v} for v in holder["variables"]}
    return {**holder, "variables": ranges}


def _find_formula(call: Json) -> Json:
    """Arithmetic that was given as the objective is the formula."""
    objective = call.get("objective")
    if isinstance(objective, str) and re.search(r"[+*/]| - ", objective):
        put(call, "objective_function", call.pop("objective"))
    if call.get("objective_function") in _OBJECTIVES:
        put(call, "objective", call.pop("objective_function"))
    return call


def _finish_simulation(call: Json) -> Json:
    """Only expert mode reads a formula, a most likely value or a distribution, and only auto an objective."""
    variables = call["variables"]
    if "objective_function" not in call:
        wanted = "objective_function, a formula over the variables' names"
        if any("mode" in variable for variable in variables):
            raise ValueError(f"A most likely value needs {wanted}. Add it, or give only low and high")
        shaped = any("params" in v or v.get("distribution", "triangular") != "triangular" for v in variables)
        if shaped or call.get("mode") == "expert":
            raise ValueError(f"A distribution, like expert mode, needs {wanted}")
        if call.get("n_simulations", 0) > _MOST_AUTO_RUNS:
            raise ValueError(f"n_simulations should be at most {_MOST_AUTO_RUNS} without objective_function")
        return call
    call["objective_function"] = _LABEL.sub("", call["objective_function"])
    check_formula(call["objective_function"], [variable["name"] for variable in variables])
    # `minimize_risk` is how a model asks for the risk, which every result has.
    if call.pop("objective", None) == "minimize_cost":
        raise ValueError("A formula is always maximized. Subtract costs in it, and leave objective out")
    for variable in variables:
        if "low" in variable and variable.get("distribution") != "uniform":
            variable.setdefault("mode", variable["low"] / 2 + variable["high"] / 2)
    return {**call, "mode": "expert"}


def _flatten_plan(call: Json) -> Json:
    """A call in the offered form, from the REST payload."""
    for key in ("scenario", "simulation"):
        if isinstance(inner := parse_json_text(call.get(key)), dict):
            del call[key]
            for name, value in inner.items():
                put(call, name, value)
    return _find_formula(call)


def _finish_plan(call: Json) -> Json:
    """The REST payload, which the server forwards unread."""
    call = _finish_simulation(call)
    call["runs"] = call.pop("n_simulations", _DEFAULT_RUNS)
    if "objective_function" not in call:
        scenario = {"variables": call.pop("variables"), "objective": call.pop("objective", _OBJECTIVES[0])}
        return {**call, "mode": "auto", "scenario": _map_variables(scenario)}
    call["variables"] = [_nest_parameters(variable) for variable in call["variables"]]
    simulation = {key: call.pop(key) for key in ("variables", "objective_function", "scoring") if key in call}
    return {**call, "simulation": simulation}


def _nest_parameters(variable: Json) -> Json:
    name, kind = variable.pop("name"), variable.pop("distribution", "triangular")
    return {"name": name, "distribution": kind, "params": variable.get("params", variable)}


def _nest_range(action: Any) -> Any:
    """A range written straight into an action is its one variable."""
    if isinstance(action, dict) and "variables" not in action and action.keys() >= {"low", "high"}:
        action["variables"] = {key: action.pop(key) for key in _BOUNDS if key in action}
    return action


def _finish_recommend(call: Json) -> Json:
    """An objective for the whole call is each action's default."""
    if objective := call.pop("objective", None):
        call["actions"] = [{"objective": objective, **action} for action in call["actions"]]
    return call


_PEAK = {**or_null(NUMBER), "description": "Only if given"}
_RANGE = {"name": TEXT, "low": NUMBER, "high": NUMBER, "most_likely": _PEAK}
_DISTRIBUTION = {
    **_RANGE,
    "distribution": one_of(*_PARAMETERS),
    **dict.fromkeys(("low", "high", "mean", "std", "value"), or_null(NUMBER)),
}
_RANGES = _variables(_RANGE, "name", "low", "high")
_SIMULATION = {
    "variables": _RANGES,
    "objective_function": text("Formula using every variable"),
    "objective": one_of(*_OBJECTIVES),
    "n_simulations": _runs(_MOST_EXPERT_RUNS),
}
_MODE = {"mode": one_of("auto", "expert")}

_call = partial(record, aliases={"runs": "n_simulations", "options": "actions"})

SIMULATE = _call(_SIMULATION, "variables", unlisted=_MODE, repair=_find_formula, finish=_finish_simulation)
PLAN_DECISION = _call(
    {**_SIMULATION, "variables": _variables(_DISTRIBUTION, "name", params=OPEN_OBJECT)},
    "variables",
    unlisted={**_MODE, "scoring": OPEN_OBJECT, "seed": {"type": "integer"}, "simulation_model": {}},
    repair=_flatten_plan,
    finish=_finish_plan,
)

# The server's default is `maximize`. It would pass on any other text, such as a formula, to no effect.
_AIM = {"objective": one_of("maximize", *_OBJECTIVES)}
_ACTION_FIELDS = {"name": TEXT, "variables": _RANGES, **_AIM}
_ACTION = record(_ACTION_FIELDS, "name", "variables", repair=_nest_range, finish=_map_variables)
_CHOICE = {"actions": list_of(_ACTION, minItems=2), "n_simulations": _runs(_MOST_AUTO_RUNS)}
RECOMMEND = _call(_CHOICE, "actions", unlisted=_AIM, finish=_finish_recommend)
