"""The tools as the model is offered them."""

from typing import Any

from mcp.types import Tool, ToolAnnotations

from . import _json
from ._evidence import NUMBER_SOURCES
from ._outcomes import without_flags
from ._profiles import (
    EXECUTE_DECISION,
    LOG_DECISION,
    NEVER_MODEL_FACING_FIELDS,
    PROFILE_TOOLS,
    is_read,
)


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
_RUN_ID = {
    "type": "string",
    "description": "The run_id of a simulate result in this conversation that backs no other decision. "
    "The decision's numbers are taken from it.",
}


def as_offered(tool: Tool, *, fixed_webhook: bool, require_evidence: bool) -> Tool:
    """A copy of the engine's tool, without what the model may not set."""
    blank_plan = tool.name == "plan_decision" and not tool.input_schema.get("properties")
    schema = _json.parse(_json.dump(_PLAN_DECISION if blank_plan else tool.input_schema))
    properties = schema.setdefault("properties", {})
    description, hidden = tool.description or "", set(NEVER_MODEL_FACING_FIELDS)
    if hidden & properties.keys():
        description = without_flags(description)
    if fixed_webhook and tool.name == EXECUTE_DECISION:
        hidden.add("webhook_url")
        description += " The application chooses the webhook."
    if require_evidence and tool.name == LOG_DECISION:
        hidden |= NUMBER_SOURCES.keys()
        properties["run_id"] = dict(_RUN_ID)
        schema["required"] = list(dict.fromkeys([*schema.get("required", ()), "run_id"]))
    for name in hidden:
        properties.pop(name, None)
    if "required" in schema:
        schema["required"] = [name for name in schema["required"] if name not in hidden]

    annotations = tool.annotations
    if tool.name in PROFILE_TOOLS:
        hints = {"read_only_hint": is_read(tool), "idempotent_hint": is_read(tool)}
        annotations = (annotations or ToolAnnotations()).model_copy(update=hints)
    return tool.model_copy(
        update={"description": description, "input_schema": schema, "annotations": annotations}
    )
