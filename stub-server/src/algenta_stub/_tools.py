"""The tools that the MCP face lists, with the real server's argument names and quirks."""

from typing import Any

from mcp.types import Tool, ToolAnnotations

from ._errors import Json

_STRING, _NUMBER, _INTEGER = {"type": "string"}, {"type": "number"}, {"type": "integer"}
_BOOLEAN, _OBJECT = {"type": "boolean"}, {"type": "object"}
_CLOSED = {"additionalProperties": False}


def object_of(*required: str, **properties: Any) -> Json:
    """The schema of an object."""
    return {"type": "object", "properties": properties, **({"required": list(required)} if required else {})}


def array_of(items: Json) -> Json:
    """The schema of an array."""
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


_CONDITION = object_of(
    "op",
    **_each(_STRING, "column dimension_hint"),
    op=_choice("eq in gt gte lt lte is_null is_not_null"),
    value={},
    values=array_of({}),
)
_QUERY = object_of(
    dataset_id=_STRING,
    sources=array_of(
        object_of(
            **_each(_STRING, "name dataset_id source_id table csv json_str url"), records=array_of(_OBJECT)
        )
    ),
    metric=object_of(
        "role",
        role=_choice("derived_measure base_measure unit_measure ratio component identifier metric"),
        hint=_STRING,
    ),
    aggregation=_choice("sum avg count max min"),
    group_by=array_of(_STRING),
    filter=object_of(
        time_filter=_choice("last_quarter this_quarter last_month this_month last_year this_year"),
        conditions=array_of(_CONDITION),
    ),
    limit=_INTEGER,
    order=_choice("desc asc"),
)
_BATCH = object_of(
    "queries",
    defaults=object_of(
        **{name: _QUERY["properties"][name] for name in ("dataset_id", "filter", "limit", "order")}
    ),
    queries=array_of(object_of("key", "request", key=_STRING, request=_OBJECT)) | {"minItems": 1},
)
_SIMULATE = object_of(
    "variables",
    mode=_choice("auto expert"),
    objective=_choice("maximize_net_value maximize_revenue minimize_cost minimize_risk maximize_score"),
    objective_function=_STRING,
    n_simulations=_INTEGER,
    variables=array_of(object_of("name", "low", "high", name=_STRING, **_each(_NUMBER, "low mode high"))),
)
_ACTION = object_of("name", "variables", name=_STRING, variables=_OBJECT, objective=_STRING)
_LOG = object_of(
    "chosen_action",
    **_each(_STRING, "chosen_action run_id context rationale request_hash result_hash"),
    **_each(_NUMBER, "expected_value confidence risk_p5 risk_p95 risk_pol"),
    options_considered=array_of(_STRING),
)
_EXECUTE = object_of(
    "decision_id",
    "webhook_url",
    **_each(_STRING, "decision_id webhook_url"),
    timeout_seconds=_NUMBER,
    **_each(_BOOLEAN, "force override_safety"),
    metadata=_OBJECT,
)
_OUTCOME = object_of(
    "decision_id", "actual_outcome", **_each(_STRING, "decision_id outcome_notes"), actual_outcome=_NUMBER
)
_POLICY = object_of(
    **_each(_NUMBER, "min_confidence risk_floor"), **_each(_BOOLEAN, "require_calibration allow_reexecution")
)

TOOLS = (
    _tool("get_contract", "Describe the engine.", object_of() | _CLOSED),
    _tool("get_me", "Name the user and the organisation of the API key.", object_of() | _CLOSED),
    _tool("query_data", "Aggregate a column of a data set, or of inline records.", _QUERY),
    _tool("query_batch", "Run several queries in one call.", _BATCH),
    _tool(
        "list_data",
        "List the data sets. get_data_schema names their columns.",
        object_of(
            **_each(_INTEGER, "page limit"), **_each(_STRING, "search status source_name"), compact=_BOOLEAN
        ),
    ),
    _tool("get_data_schema", "Fetch a data set's columns.", object_of("dataset_id", dataset_id=_STRING)),
    _tool("simulate", "Draw scenarios from ranges. Names with 'cost' count against.", _SIMULATE, writes=True),
    _tool(
        "recommend",
        "Rank actions by expected value. Each has variables such as {'revenue': {'low': 1, 'high': 2}}.",
        object_of("actions", actions=array_of(_ACTION) | {"minItems": 2}, n_simulations=_INTEGER) | _CLOSED,
    ),
    _tool("plan_decision", "Summarize a simulation as a plan, and store nothing.", _OBJECT | _CLOSED),
    _tool("log_decision", "Record a decision, and get its decision_id.", _LOG | _CLOSED, writes=True),
    _tool("execute_decision", "Send a logged decision to a webhook.", _EXECUTE | _CLOSED, writes=True),
    _tool(
        "get_decision", "Fetch one logged decision.", object_of("decision_id", decision_id=_STRING) | _CLOSED
    ),
    _tool(
        "list_decisions",
        "List logged decisions, newest first.",
        object_of(**_each(_INTEGER, "page limit page_size"), with_outcome_only=_BOOLEAN) | _CLOSED,
    ),
    _tool(
        "delete_decision",
        "Delete a logged decision.",
        object_of("decision_id", decision_id=_STRING) | _CLOSED,
        writes=True,
    ),
    _tool("record_outcome", "Record how a decision turned out.", _OUTCOME | _CLOSED, writes=True),
    _tool("get_run", "Fetch one stored simulation.", object_of("run_id", run_id=_STRING)),
    _tool("get_execution_policy", "Fetch the thresholds of the gates.", object_of() | _CLOSED),
    _tool("update_execution_policy", "Change the thresholds of the gates.", _POLICY | _CLOSED, writes=True),
)


class Listing:
    """What the MCP face lists.

    Attributes:
        tools: The tools, by name. Delete one to play an engine that lacks it.
        page_size: How many tools go on a page. `None` lists all at once.
    """

    def __init__(self) -> None:
        self.tools = {tool.name: tool.model_copy(deep=True) for tool in TOOLS}
        self.page_size: int | None = None
