"""The arguments of `query_data`, and whether its result is for the column that they name.

A model is offered the engine's `metric` and `filter` in their parts, at the top of the call. Ollama's client
would send a nested object without its properties, and small models misplace them.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from ..types import _json
from ..types._values import check_number, is_blank, parse_json_text, put
from ._shapes import SCALAR, TEXT, Json, list_of, one_of, record, text

_ROLES = ("metric", "derived_measure", "base_measure", "unit_measure", "ratio", "component", "identifier")
_METRIC_PARTS = {"hint": "metric", "column": "metric", "role": "metric_role"}
_FILTER_PARTS = ("conditions", "time_filter")
_WINDOWS = [f"{which}_{span}" for which in ("this", "last") for span in ("month", "quarter", "year")]
_OPS = ["eq", "in", "gt", "gte", "lt", "lte", "is_null", "is_not_null"]
_SIGNS = {"=": "eq", "==": "eq", "equals": "eq", ">": "gt", ">=": "gte", "<": "lt", "<=": "lte"}
_LIST_IN_TEXT = re.compile(r"[,;|\n]|^\s*[\[({]| (and|or) ", re.IGNORECASE)


class _Resolution(msgspec.Struct):
    resolved_column: str


def warn_of_other_column(arguments: Mapping[str, Any], result: str) -> str | None:
    """A query's result with a warning first, if the engine aggregated another column than the one named.

    We call `metric` a column, but the engine takes it only as a tiebreaker.
    """
    with suppress(KeyError, msgspec.DecodeError, RecursionError, UnicodeError):
        asked = arguments["metric"]["hint"]
        taken = msgspec.json.decode(result, type=_Resolution).resolved_column
        if taken and taken.casefold() != asked.strip().casefold():
            warning = f"This result is for the column {taken!r}, not for {asked!r}."
            return _json.prepend(result, "column_warning", warning)
    return None


def _finish_condition(condition: Json) -> Json:
    """The engine wants `values` for `in`, nothing for a null check, and `value` for the others."""
    if not condition.keys() & {"column", "dimension_hint"}:
        raise ValueError("should name a column")
    op, value, values = condition["op"], condition.pop("value", None), condition.pop("values", [])
    if value is not None and not (value == "" and values):
        value = parse_json_text(value) if op == "in" else value
        items = value if isinstance(value, list) else [value]
        if values and any(item not in values for item in items):
            raise ValueError("should have value or values, not both")
        values = values or items
    if any(isinstance(item, dict | list) for item in values):
        raise ValueError("should compare with text, a number, true or false")
    match op, values:
        case "is_null" | "is_not_null", _:
            if any(not is_blank(item) and item is not True for item in values):
                raise ValueError(f"{op} takes no value")
            return condition
        case "in", [str(only)] if _LIST_IN_TEXT.search(only):
            raise ValueError("values should be a list with one item for each value. For one value, use eq")
        case "in", [_, *_]:
            return {**condition, "values": values}
        case _, [only] if only is not None:
            return {**condition, "value": only if op == "eq" else check_number(only)}
    raise ValueError("values should have one item, or several with the op in")


def _split_filter(given: Any) -> Json:
    """The parts of a filter: the engine's own, or only its window, its conditions or one condition."""
    if isinstance(given, str) and not given.lstrip().startswith(("{", "[")):
        return {"time_filter": given}
    if not isinstance(given, dict):
        return {"conditions": given}
    if given.keys() <= set(_FILTER_PARTS):
        return given
    if not given.keys() & {"op", "operator"}:
        raise ValueError("In place of filter, give conditions: a list of objects with column, op and values")
    return {"time_filter": given.pop("time_filter", None), "conditions": [given]}


def _flatten_query(call: Any) -> Any:
    """A call in the offered form, from one with a nested metric or filter."""
    if isinstance(metric := parse_json_text(call.get("metric")), dict):
        del call["metric"]
        for key, value in metric.items():
            if key in _METRIC_PARTS:
                put(call, _METRIC_PARTS[key], value)
            elif not is_blank(value):
                raise ValueError("metric should be the name of one column")
    elif metric in _ROLES and metric.endswith("_measure") and is_blank(call.get("metric_role")):
        call["metric_role"] = call.pop("metric")
    for key in ("filter", "filters"):
        for name, value in _split_filter(parse_json_text(call.pop(key, None))).items():
            put(call, name, value)
    return call


def _finish_query(call: Json) -> Json:
    """The engine's form, without the values by which a model in strict mode says "none"."""
    if call.keys() & {"metric", "metric_role"}:
        hint = {"hint": call["metric"]} if "metric" in call else {}
        call["metric"] = {"role": call.pop("metric_role", "metric"), **hint}
    parts = {name: call.pop(name, []) for name in _FILTER_PARTS}
    call["filter"] = {name: part for name, part in parts.items() if part not in ([], "all")}
    call["sources"] = [source for source in call.get("sources", ()) if source]
    if call.get("limit") == 0:
        del call["limit"]
    return {name: value for name, value in call.items() if value not in ([], {})}


_CONDITION = record(
    {"column": TEXT, "op": one_of(*_OPS, **_SIGNS), "values": list_of(SCALAR)},
    "op",
    unlisted={"value": SCALAR, "dimension_hint": TEXT},
    aliases={"operator": "op", "field": "column"},
    finish=_finish_condition,
)
# A small model fills in whatever it is offered, so each kind of source is offered in one spelling.
_SPELLINGS = {**dict.fromkeys(("dataset_id", "source_id", "table", "json_str"), TEXT), "records": list_of({})}
_SOURCE = record({"name": TEXT, "csv": TEXT, "url": TEXT}, unlisted=_SPELLINGS)

QUERY_DATA = record(
    {
        "dataset_id": TEXT,
        "metric": text("Column to aggregate"),
        "aggregation": one_of("sum", "avg", "count", "max", "min", average="avg", mean="avg", total="sum"),
        "group_by": list_of(TEXT, description="Columns after by, per or each"),
        "conditions": list_of(_CONDITION),
        "order": one_of("desc", "asc", descending="desc", ascending="asc"),
        "limit": {"type": "integer", "minimum": 0, "description": "0 for all"},
        "time_filter": one_of("all", *_WINDOWS),
        "metric_role": {**text("derived: money, base: counts, unit: prices"), "enum": list(_ROLES)},
        "sources": list_of(_SOURCE, description="Leave empty, unless there is no dataset_id"),
    },
    aliases={"dataset": "dataset_id"},
    repair=_flatten_query,
    finish=_finish_query,
)
