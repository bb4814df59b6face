"""Our own definitions of the seven profile tools."""

from dataclasses import dataclass, replace
from typing import Any

from mcp.types import Tool

from ..types._profiles import NEVER_MODEL_FACING_FIELDS
from ._query_data import QUERY_DATA
from ._shapes import NUMBER, OPEN_OBJECT, TEXT, Json, Shape, list_of, one_of, or_null, record, text
from ._simulations import PLAN_DECISION, RECOMMEND, SIMULATE


@dataclass(frozen=True)
class Definition:
    """What a model is told of a tool, what the tool takes, and the JSON Schema of its result."""

    description: str
    arguments: Shape
    returns: Json


def _returns(**properties: Any) -> Json:
    """The engine may add a field, and a result that was cut may lack any."""
    return {**OPEN_OBJECT, "properties": properties}


_INTEGER, _BOOLEAN, _OPTIONAL = {"type": "integer"}, {"type": "boolean"}, or_null(NUMBER)
_PARTIAL = {"partial": text("Present when the result was cut to fit")}
_ADVICE = {"recommended_action": TEXT, "confidence": NUMBER, "rationale": TEXT, **_PARTIAL}
_PART_OF = {"metric_role": "metric", "conditions": "filter", "time_filter": "filter"}
_RANKED = list_of(_returns(rank=_INTEGER, name=TEXT, expected_value=NUMBER, score=_OPTIONAL))
_TABLE = record({"columns": list_of(TEXT), "rows": list_of(list_of({}))}, "columns", "rows").schema
_SPREAD = dict.fromkeys(("expected_value", "probability_of_loss", "p5_downside", "p95_upside"), NUMBER)
_RISK = _returns(p5=NUMBER, p95=NUMBER, probability_of_loss=NUMBER)
_DECISION = {
    "chosen_action": TEXT,
    "run_id": text("From simulate"),
    "rationale": TEXT,
    "context": TEXT,
    "options_considered": list_of(TEXT),
    **dict.fromkeys(("expected_value", "risk_p5", "risk_p95"), _OPTIONAL),
    **dict.fromkeys(("confidence", "risk_pol"), or_null({**NUMBER, "minimum": 0, "maximum": 1})),
    **dict.fromkeys(("request_hash", "result_hash"), TEXT),
}
_LOGGED_NUMBERS = dict.fromkeys(("expected_value", "confidence"), _OPTIONAL)
_EXECUTION = {"decision_id": TEXT, "webhook_url": TEXT, "timeout_seconds": _OPTIONAL, "metadata": OPEN_OBJECT}
_RECEIPT = {"execution_status": one_of("delivered", "failed"), "response_code": or_null(_INTEGER)}

DEFINITIONS = {
    "get_contract": Definition(
        "Get data sets and the API contract.",
        record({}),
        _returns(datasets=list_of(_returns(dataset_id=TEXT, name=TEXT, columns=list_of(TEXT))), **_PARTIAL),
    ),
    "query_data": Definition(
        "Aggregate a column of a data set.",
        QUERY_DATA,
        _returns(
            result={
                "description": "Rows as objects, a long table with its columns named once, or one value",
                "anyOf": [list_of(OPEN_OBJECT), _TABLE, OPEN_OBJECT, NUMBER, TEXT, {"type": "null"}],
            },
            row_count=_INTEGER,
            confidence=NUMBER,
            resolved_column=TEXT,
            column_warning=text("Present when resolved_column is not the metric that was asked for"),
            resolved_source=TEXT,
            clarification_required=_BOOLEAN,
            rejection_reason=TEXT,
            candidates=list_of(OPEN_OBJECT),
            **_PARTIAL,
        ),
    ),
    "simulate": Definition(
        "Simulate an outcome and its risk.",
        SIMULATE,
        _returns(run_id=TEXT, **_ADVICE, **_SPREAD, scenarios_run=_INTEGER),
    ),
    "recommend": Definition(
        "Choose the best of several actions.", RECOMMEND, _returns(**_ADVICE, ranking=_RANKED)
    ),
    "plan_decision": Definition(
        "Draft a decision plan.",
        PLAN_DECISION,
        _returns(**_ADVICE, expected_value=NUMBER, risk=_RISK, options=_RANKED),
    ),
    "log_decision": Definition(
        "Record a decision.",
        record(_DECISION, "chosen_action"),
        _returns(decision_id=TEXT, chosen_action=TEXT, **_LOGGED_NUMBERS, created_at=TEXT, **_PARTIAL),
    ),
    "execute_decision": Definition(
        "Carry out a recorded decision, once.",
        record(_EXECUTION, "decision_id", "webhook_url", unlisted={"destination": TEXT}),
        _returns(decision_id=TEXT, **_RECEIPT, executed_at=TEXT),
    ),
}
"""In the order in which a model gets them."""


def find_definition(tool: Tool) -> Definition | None:
    """Our definition, with the arguments that the listed tool has: a user's own may take more, or fewer."""
    ours, listed = DEFINITIONS.get(tool.name), tool.input_schema.get("properties")
    if ours is None or not listed:
        return ours
    if tool.name == "plan_decision":  # The engine lists no properties for it, so this is another tool.
        return None
    shape, known = ours.arguments, ours.arguments.schema["properties"]
    properties = {name: node for name, node in known.items() if listed.keys() & {name, _PART_OF.get(name)}}
    accounted_for = {*known, *shape.unlisted, *_PART_OF.values(), *NEVER_MODEL_FACING_FIELDS}
    properties |= {name: node for name, node in listed.items() if name not in accounted_for}
    if properties == known:
        return ours
    wanted = [*shape.schema.get("required", ()), *tool.input_schema.get("required", ())]
    required = [name for name in properties if name in wanted]
    schema = {**tool.input_schema, "properties": properties, "required": required}
    return replace(ours, arguments=replace(shape, schema=schema, unlisted={**known, **shape.unlisted}))
