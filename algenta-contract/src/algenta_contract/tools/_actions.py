"""A declared action as a tool: its schema, its arguments, and the simulation that its scenario becomes."""

import inspect
import math
import typing
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import Any

from mcp.types import Tool, ToolAnnotations
from pydantic import BaseModel, PydanticUserError, create_model

from ..config._caller import Caller
from ..config._declaring import DECLARATION, ActionFunction, Scenario
from ..config._models import read_model
from ..config._schemas import describe_model
from ..types._errors import CallRefused, ConfigurationError
from ..types._profiles import NEVER_MODEL_FACING_FIELDS, PROFILE_TOOLS
from ._formulas import check_formula, inline_numbers


@dataclass(frozen=True)
class Action:
    """A function that was decorated with `@action`, and what its signature says.

    Attributes:
        model: Validates the arguments.
        caller_parameters: The parameters that get the `Caller`, and that the model does not see.
    """

    function: ActionFunction
    tool: Tool
    destination: str | None
    model: type[BaseModel]
    caller_parameters: tuple[str, ...]

    def validate(self, arguments: dict[str, Any]) -> BaseModel:
        """The arguments as the function takes them. Raises `CallRefused` for a slip."""
        try:
            return read_model(self.model, arguments)
        except ValueError as slip:
            raise CallRefused(str(slip)) from None

    def call(self, arguments: BaseModel, caller: Caller) -> Any:
        """Call the function. For an async one, this gives what is to be awaited."""
        return self.function(**vars(arguments), **dict.fromkeys(self.caller_parameters, caller))


def read_actions(functions: Iterable[ActionFunction]) -> dict[str, Action]:
    """The actions by name. Raises `ConfigurationError` for a function that cannot be a tool."""
    actions: dict[str, Action] = {}
    for action in map(_read_action, functions):
        if actions.setdefault(action.tool.name, action) is not action or action.tool.name in PROFILE_TOOLS:
            raise ConfigurationError(f"Two tools are named {action.tool.name}. Use @action(name=...).")
    return actions


@lru_cache(maxsize=1024)
def _read_action(function: ActionFunction) -> Action:
    name, destination = getattr(function, DECLARATION)
    fields: dict[str, Any] = {}
    callers = []
    try:
        hints = typing.get_type_hints(function, include_extras=True)
        for key, parameter in inspect.signature(function).parameters.items():
            by_name = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
            if not by_name or key not in hints or key.startswith("_") or key in NEVER_MODEL_FACING_FIELDS:
                raise NameError(f"{key} needs a type, and an ordinary name by which it can be passed")
            if Caller in (hints[key], *typing.get_args(hints[key])):
                callers.append(key)
            else:
                fields[key] = hints[key], ... if parameter.default is parameter.empty else parameter.default
        model: type[BaseModel] = create_model(name, **fields)
        schema = describe_model(model, f"the action {name}")
        if "'writeOnly': True" in str(schema):
            raise TypeError("an order's arguments are stored and shown, so none can be a secret")
    except (NameError, TypeError, PydanticUserError) as error:
        raise ConfigurationError(f"The action {name} cannot be a tool: {error}") from None
    writes = ToolAnnotations(read_only_hint=False, idempotent_hint=False)
    tool = Tool(name=name, description=inspect.getdoc(function), input_schema=schema, annotations=writes)
    return Action(function, tool, destination, model, tuple(callers))


def read_scenario(scenario: object) -> tuple[dict[str, Any], float | None]:
    """The arguments of `simulate`, and the amount. Raises `ValueError` for a scenario that is not sound."""
    if not isinstance(scenario, Scenario):
        raise ValueError(f"It must return a Scenario, not {type(scenario).__name__}")
    check_formula(scenario.formula, list(scenario.variables))
    fixed, variables = {}, []
    for name, value in scenario.variables.items():
        points = [_finite(one, name) for one in (value if isinstance(value, tuple | list) else [value])]
        if not 1 <= len(points) <= 3 or points != sorted(points):
            raise ValueError(
                f"{name} must be a number, (low, high) or (low, most_likely, high), in that order"
            )
        low, high = points[0], points[-1]
        if low == high:  # The engine may refuse a range of no width.
            fixed[name] = low
        else:
            mode = points[1] if len(points) == 3 else low / 2 + high / 2
            variables.append({"name": name, "low": low, "mode": mode, "high": high})
    formula = inline_numbers(scenario.formula, fixed)
    if not variables:  # The engine needs one, so a certain outcome gets one that has no weight.
        formula = f"({formula}) + 0 * certain"
        variables = [{"name": "certain", "low": 0, "mode": 0.5, "high": 1}]
    amount = None if scenario.amount is None else _finite(scenario.amount, "amount")
    return {"mode": "expert", "objective_function": formula, "variables": variables}, amount


def _finite(value: Any, name: str) -> float:
    is_number = isinstance(value, Real | Decimal) and not isinstance(value, bool)
    if not (is_number and math.isfinite(value)):
        raise ValueError(f"{name} must have finite numbers")
    return value if type(value) is int else float(value)
