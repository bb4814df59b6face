"""The tools that the MCP face lists, with the real server's argument names and quirks."""

from typing import Any

from mcp.types import Tool, ToolAnnotations

from ._errors import Json

_STRING, _NUMBER, _INTEGER = {"type": "string"}, {"type": "number"}, {"type": "integer"}
_BOOLEAN, _OBJECT = {"type": "boolean"}, {"type": "object"}
_CLOSED = {"additionalProperties": False}


def _object(*required: str, **properties: Any) -> Json:
    return {"type": "object", "properties": properties, **({"required": list(required)} if required else {})}


def _array(items: Json) -> Json:
    return {"type": "array", "items": items}


def _choice(words: str) -> Json:
    return {"type": "string", "enum": words.split()}


def _each(schema: Json, names: str) -> Json:
    return dict.fromkeys(names.split(), schema)


def _tool(name: str, description: str, schema: Json, *, writes: bool = False) -> Tool:
    hints = ToolAnnotations(
        read_only_hint=not writes,
        destructive_hint=name == "delete_decision",
        idempotent_hint=name not in ("simulate", "log_decision"),
    )
    return Tool(name=name, description=description, input_schema=schema, annotations=hints)


_CONDITION = _object(
    "op",
    **_each(_STRING, "column dimension_hint"),
    op=_choice("eq in gt gte lt lte is_null is_not_null"),
    value={},
    values=_array({}),
)
_QUERY = _object(
    dataset_id=_STRING,
    sources=_array(
        _object(**_each(_STRING, "name dataset_id source_id table csv json_str url"), records=_array(_OBJECT))
    ),
    metric=_object(
        "role",
        role=_choice("derived_measure base_measure unit_measure ratio component identifier metric"),
        hint=_STRING,
    ),
    aggregation=_choice("sum avg count max min"),
    group_by=_array(_STRING),
    filter=_object(
        time_filter=_choice("last_quarter this_quarter last_month this_month last_year this_year"),
        conditions=_array(_CONDITION),
    ),
    limit=_INTEGER,
    order=_choice("desc asc"),
)
_BATCH = _object(
    "queries",
    defaults=_object(
        **{name: _QUERY["properties"][name] for name in ("dataset_id", "filter", "limit", "order")}
    ),
    queries=_array(_object("key", "request", key=_STRING, request=_OBJECT)) | {"minItems": 1},
)
_SIMULATE = _object(
    "variables",
    mode=_choice("auto expert"),
    objective=_choice("maximize_net_value maximize_revenue minimize_cost minimize_risk maximize_score"),
    objective_function=_STRING,
    n_simulations=_INTEGER,
    variables=_array(_object("name", "low", "high", name=_STRING, **_each(_NUMBER, "low mode high"))),
)
_ACTION = _object("name", "variables", name=_STRING, variables=_OBJECT, objective=_STRING)
_LOG = _object(
    "chosen_action",
    **_each(_STRING, "chosen_action run_id context rationale request_hash result_hash"),
    **_each(_NUMBER, "expected_value confidence risk_p5 risk_p95 risk_pol"),
    options_considered=_array(_STRING),
)
_EXECUTE = _object(
    "decision_id",
    "webhook_url",
    **_each(_STRING, "decision_id webhook_url"),
    timeout_seconds=_NUMBER,
    **_each(_BOOLEAN, "force override_safety"),
    metadata=_OBJECT,
)
_OUTCOME = _object(
    "decision_id", "actual_outcome", **_each(_STRING, "decision_id outcome_notes"), actual_outcome=_NUMBER
)
_POLICY = _object(
    **_each(_NUMBER, "min_confidence risk_floor"), **_each(_BOOLEAN, "require_calibration allow_reexecution")
)

TOOLS = (
    _tool("get_contract", "Describe the engine.", _object() | _CLOSED),
    _tool("query_data", "Aggregate a column of a data set, or of inline records.", _QUERY),
    _tool("query_batch", "Run several queries in one call.", _BATCH),
    _tool(
        "list_data",
        "List the data sets. get_data_schema names their columns.",
        _object(
            **_each(_INTEGER, "page limit"), **_each(_STRING, "search status source_name"), compact=_BOOLEAN
        ),
    ),
    _tool("get_data_schema", "Fetch a data set's columns.", _object("dataset_id", dataset_id=_STRING)),
    _tool("simulate", "Draw scenarios from ranges. Names with 'cost' count against.", _SIMULATE, writes=True),
    _tool(
        "recommend",
        "Rank actions by expected value. Each has variables such as {'revenue': {'low': 1, 'high': 2}}.",
        _object("actions", actions=_array(_ACTION) | {"minItems": 2}, n_simulations=_INTEGER) | _CLOSED,
    ),
    _tool("plan_decision", "Summarize a simulation as a plan, and store nothing.", _OBJECT | _CLOSED),
    _tool("log_decision", "Record a decision, and get its decision_id.", _LOG | _CLOSED, writes=True),
    _tool("execute_decision", "Send a logged decision to a webhook.", _EXECUTE | _CLOSED, writes=True),
    _tool(
        "get_decision", "Fetch one logged decision.", _object("decision_id", decision_id=_STRING) | _CLOSED
    ),
    _tool(
        "list_decisions",
        "List logged decisions, newest first.",
        _object(**_each(_INTEGER, "page limit page_size"), with_outcome_only=_BOOLEAN) | _CLOSED,
    ),
    _tool(
        "delete_decision",
        "Delete a logged decision.",
        _object("decision_id", decision_id=_STRING) | _CLOSED,
        writes=True,
    ),
    _tool("record_outcome", "Record how a decision turned out.", _OUTCOME | _CLOSED, writes=True),
    _tool("get_run", "Fetch one stored simulation.", _object("run_id", run_id=_STRING)),
    _tool("get_execution_policy", "Fetch the thresholds of the gates.", _object() | _CLOSED),
    _tool("update_execution_policy", "Change the thresholds of the gates.", _POLICY | _CLOSED, writes=True),
)
