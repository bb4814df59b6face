"""The arguments of `query_data`."""

from typing import Any

from ._shapes import SCALAR, TEXT, Json, is_blank, list_of, one_of, parse_json_text, record, text

_ROLES = ("metric", "derived_measure", "base_measure", "unit_measure", "ratio", "component", "identifier")
# Strict mode makes a model fill in every property, so it needs a word for "no window".
_NO_WINDOW = "all"
_WINDOWS = [f"{which}_{span}" for which in ("this", "last") for span in ("month", "quarter", "year")]
_SIGNS = {"=": "eq", "==": "eq", "equals": "eq", ">": "gt", ">=": "gte", "<": "lt", "<=": "lte"}


def _condition(condition: Json) -> Json:
    """The engine wants `values` for `in`, nothing for a null check, and `value` for the others."""
    if not condition.keys() & {"column", "dimension_hint"}:
        raise ValueError("should name a column")
    op, value, values = condition["op"], condition.pop("value", None), condition.pop("values", [])
    if op == "in":
        value = parse_json_text(value)
    single = (
        [] if value is None or (value == "" and values) else value if isinstance(value, list) else [value]
    )
    if values and any(item not in values for item in single):
        raise ValueError("should have value or values, not both")
    given = values or single
    if any(isinstance(item, dict | list) for item in given):
        raise ValueError("should compare with text, a number, true or false")
    if op in ("is_null", "is_not_null"):
        if any(not is_blank(item) and item is not True for item in given):
            raise ValueError(f"{op} takes no value")
        return condition
    if op == "in" and given:
        return {**condition, "values": given}
    if len(given) != 1 or given[0] is None:
        raise ValueError("values should have one item, or several with the op in")
    return {**condition, "value": given[0]}


def _nest_filter(given: Any) -> Any:
    """A filter from only its window, only its conditions, or one condition written straight into it."""
    if isinstance(given, str) and not given.lstrip().startswith(("{", "[")):
        return {"time_filter": given}
    if isinstance(given, list):
        return {"conditions": given}
    if isinstance(given, dict) and "conditions" not in given and given.keys() & {"column", "dimension_hint"}:
        return {"time_filter": given.pop("time_filter", None), "conditions": [given]}
    return given


def _without_empty(given: Json) -> Json:
    return {name: value for name, value in given.items() if value not in ([], {})}


def _filter(given: Json) -> Json:
    if given.get("time_filter") == _NO_WINDOW:
        del given["time_filter"]
    return _without_empty(given)


def _nest_query(call: Any) -> Any:
    """The metric in the offered form, and the parts of a filter inside it."""
    if isinstance(metric := parse_json_text(call.get("metric")), dict):
        parts = {"hint": "metric", "column": "metric", "role": "metric_role"}
        del call["metric"]
        for key, value in metric.items():
            if not is_blank(value) and (key not in parts or call.setdefault(parts[key], value) != value):
                raise ValueError("metric should be the name of one column")
    elif metric in _ROLES and metric.endswith("_measure") and is_blank(call.get("metric_role")):
        call["metric_role"] = call.pop("metric")
    for name in ("time_filter", "conditions"):
        if name in call:
            inner = _nest_filter(parse_json_text(call.get("filter") or {}))
            if isinstance(inner, dict) and not inner.get(name):
                call["filter"] = {**inner, name: call.pop(name)}
    return call


def _query(call: Json) -> Json:
    if call.keys() & {"metric", "metric_role"}:
        hint = {"hint": call["metric"]} if "metric" in call else {}
        call["metric"] = {"role": call.pop("metric_role", "metric"), **hint}
    if "sources" in call:
        call["sources"] = [source for source in call["sources"] if source]
    return _without_empty(call)


_OPS = ["eq", "in", "gt", "gte", "lt", "lte", "is_null", "is_not_null"]
_CONDITION = record(
    {
        "column": TEXT,
        "op": one_of(*_OPS, **_SIGNS),
        "values": list_of(SCALAR),
        "dimension_hint": TEXT,
    },
    "op",
    unlisted={"value": SCALAR},
    aliases={"operator": "op", "field": "column"},
    finish=_condition,
)
_FILTER = record(
    {"conditions": list_of(_CONDITION), "time_filter": one_of(_NO_WINDOW, *_WINDOWS)},
    repair=_nest_filter,
    finish=_filter,
)
# `records` is an open map, which strict mode closes. A model sends the same rows as `json_str`.
_SOURCE = record(
    dict.fromkeys(("name", "dataset_id", "source_id", "table", "csv", "json_str", "url"), TEXT),
    unlisted={"records": list_of({})},
)

QUERY_DATA = record(
    {
        "dataset_id": TEXT,
        "metric": text("Column to aggregate"),
        "aggregation": one_of("sum", "avg", "count", "max", "min", average="avg", mean="avg", total="sum"),
        "group_by": list_of(TEXT),
        "order": one_of("desc", "asc", descending="desc", ascending="asc"),
        "limit": {"type": "integer", "minimum": 1},
        "filter": _FILTER,
        "metric_role": one_of(*_ROLES),
        "sources": list_of(_SOURCE, description="If no dataset_id"),
    },
    aliases={"filters": "filter", "dataset": "dataset_id"},
    repair=_nest_query,
    finish=_query,
)
