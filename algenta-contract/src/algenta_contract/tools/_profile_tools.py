"""Our own definitions of the seven profile tools."""

from dataclasses import dataclass, replace
from typing import Any

from mcp.types import Tool

from ..types._profiles import NEVER_MODEL_FACING_FIELDS
from ._queries import QUERY_DATA
from ._shapes import NUMBER, OPEN_OBJECT, TEXT, Json, Shape, list_of, record, text
from ._simulations import PLAN_DECISION, RECOMMEND, SIMULATE


@dataclass(frozen=True)
class Definition:
    description: str
    arguments: Shape
    returns: Json


def _returns(**properties: Any) -> Json:
    """The engine may add a field, and a result that was cut may lack any."""
    return {**OPEN_OBJECT, "properties": properties}


def _or_null(schema: Json) -> Json:
    return {"anyOf": [schema, {"type": "null"}]}


_INTEGER, _BOOLEAN = {"type": "integer"}, {"type": "boolean"}
_PROBABILITY = {**NUMBER, "minimum": 0, "maximum": 1}
_PARTIAL = {"partial": text("Present when the result was cut to fit")}
_ADVICE = {"recommended_action": TEXT, "confidence": NUMBER, "rationale": TEXT, **_PARTIAL}
_RANKED = list_of(_returns(rank=_INTEGER, name=TEXT, expected_value=NUMBER, score=_or_null(NUMBER)))
_TABLE = record({"columns": list_of(TEXT), "rows": list_of(list_of({}))}, "columns", "rows").schema

DEFINITIONS = {
    "get_contract": Definition(
        "Get data sets and the API contract.",
        record({}),
        _returns(datasets=list_of(_returns(dataset_id=TEXT, name=TEXT, columns=list_of(TEXT))), **_PARTIAL),
    ),
    "query_data": Definition(
        "Aggregate a column of a data set. Omit filter unless asked.",
        QUERY_DATA,
        _returns(
            result={
                "description": "Rows as objects, a long table with its columns named once, or one value",
                "anyOf": [list_of(OPEN_OBJECT), _TABLE, OPEN_OBJECT, NUMBER, TEXT, {"type": "null"}],
            },
            row_count=_INTEGER,
            confidence=NUMBER,
            resolved_column=TEXT,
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
        _returns(
            run_id=TEXT,
            **_ADVICE,
            **dict.fromkeys(("expected_value", "probability_of_loss", "p5_downside", "p95_upside"), NUMBER),
            scenarios_run=_INTEGER,
        ),
    ),
    "recommend": Definition(
        "Choose the best of several actions.", RECOMMEND, _returns(**_ADVICE, ranking=_RANKED)
    ),
    "plan_decision": Definition(
        "Draft a decision plan.",
        PLAN_DECISION,
        _returns(
            **_ADVICE,
            expected_value=NUMBER,
            risk=_returns(p5=NUMBER, p95=NUMBER, probability_of_loss=NUMBER),
            options=_RANKED,
        ),
    ),
    "log_decision": Definition(
        "Record a decision.",
        record(
            {
                "chosen_action": TEXT,
                "run_id": text("From simulate"),
                "rationale": TEXT,
                "context": TEXT,
                "options_considered": list_of(TEXT),
                **dict.fromkeys(("expected_value", "risk_p5", "risk_p95"), NUMBER),
                **dict.fromkeys(("confidence", "risk_pol"), _PROBABILITY),
                **dict.fromkeys(("request_hash", "result_hash"), TEXT),
            },
            "chosen_action",
        ),
        _returns(
            decision_id=TEXT,
            chosen_action=TEXT,
            expected_value=_or_null(NUMBER),
            confidence=_or_null(NUMBER),
            created_at=TEXT,
            **_PARTIAL,
        ),
    ),
    "execute_decision": Definition(
        "Carry out a recorded decision, once.",
        record(
            {"decision_id": TEXT, "webhook_url": TEXT, "timeout_seconds": NUMBER, "metadata": OPEN_OBJECT},
            "decision_id",
            "webhook_url",
            unlisted={"destination": TEXT},
        ),
        _returns(
            decision_id=TEXT,
            execution_status={**TEXT, "enum": ["delivered", "failed"]},
            response_code=_or_null(_INTEGER),
            executed_at=TEXT,
        ),
    ),
}
"""In the order in which a model gets them."""


def find_definition(tool: Tool) -> Definition | None:
    """Our definition, fitted to a listed tool. A user's own tool of that name may take more, or less."""
    ours, listed = DEFINITIONS.get(tool.name), tool.input_schema.get("properties")
    if ours is None or not listed:
        return ours
    if (
        tool.name == "plan_decision"
    ):  # The engine lists no properties for it, so this one is not the engine's.
        return None
    shape, known = ours.arguments, ours.arguments.schema["properties"]
    names = listed.keys() - NEVER_MODEL_FACING_FIELDS | ({"metric_role"} if "metric" in listed else set())
    if names == known.keys():
        return ours
    properties = {name: node for name, node in known.items() if name in names}
    properties |= {name: node for name, node in listed.items() if name in names and name not in known}
    wanted = [*shape.schema.get("required", ()), *tool.input_schema.get("required", ())]
    schema = {
        **tool.input_schema,
        "properties": properties,
        "required": [n for n in properties if n in wanted],
    }
    unlisted = {name: node for name, node in {**known, **shape.unlisted}.items() if name not in properties}
    return replace(ours, arguments=replace(shape, schema=schema, unlisted=unlisted))
