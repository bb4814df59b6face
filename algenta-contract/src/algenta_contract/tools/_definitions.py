"""The tools as the model is offered them."""

from collections.abc import Sequence
from typing import Any

from mcp.types import Tool, ToolAnnotations

from .._profiles import PROFILE_TOOLS, is_read
from ._datasets import Dataset


def _object(required: list[str], **properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": required}


_NUMBER, _STRING = {"type": "number"}, {"type": "string"}
_OBJECTIVES = ["maximize_net_value", "maximize_revenue", "minimize_cost", "minimize_risk", "maximize_score"]
_SCENARIO = _object(
    ["variables"],
    variables={
        "type": "object",
        "description": 'A range for each name, such as {"revenue": {"low": 1, "high": 2}}.',
        "additionalProperties": _object(["low", "high"], low=_NUMBER, high=_NUMBER),
    },
    objective={"type": "string", "enum": _OBJECTIVES},
)
_VARIABLE = _object(
    ["name", "distribution", "params"],
    name=_STRING,
    distribution={"type": "string", "enum": ["triangular"]},
    params=_object(["low", "mode", "high"], low=_NUMBER, mode=_NUMBER, high=_NUMBER),
)
_SIMULATION = _object(
    ["variables", "objective_function"],
    variables={"type": "array", "items": _VARIABLE},
    objective_function={
        "type": "string",
        "description": "Arithmetic over the names, such as revenue - cost.",
    },
)
# The engine advertises no properties for plan_decision, and needs its REST payload.
_PLAN_DECISION = _object(
    ["mode"],
    mode={"type": "string", "enum": ["auto", "expert"]},
    runs={"type": "integer", "description": "How many scenarios to draw, such as 10000."},
    scenario={**_SCENARIO, "description": "Required in auto mode."},
    simulation={**_SIMULATION, "description": "Required in expert mode."},
)


def define(listed: Sequence[Tool], datasets: Sequence[Dataset] = ()) -> list[Tool]:
    """The tools as a model reads them, in the order in which it gets them, before the rules narrow them."""
    return [_defined(tool) for tool in listed]


def _defined(tool: Tool) -> Tool:
    blank_plan = tool.name == "plan_decision" and not tool.input_schema.get("properties")
    schema = {"properties": {}, **(_PLAN_DECISION if blank_plan else tool.input_schema)}
    annotations = tool.annotations
    if tool.name in PROFILE_TOOLS:
        hints = {"read_only_hint": is_read(tool), "idempotent_hint": is_read(tool)}
        annotations = (annotations or ToolAnnotations()).model_copy(update=hints)
    return tool.model_copy(update={"input_schema": schema, "annotations": annotations})
