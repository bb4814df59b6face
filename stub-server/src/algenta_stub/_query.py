"""Aggregation over the built-in data set, or over records sent with the query."""

import hashlib
import json
import operator
import random
import statistics
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from ._errors import ApiError, Json, invalid

_AGGREGATIONS: dict[str, Callable[[list[Any]], Any]] = {
    "sum": sum,
    "avg": statistics.fmean,
    "count": len,
    "max": max,
    "min": min,
}
_COMPARISONS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_REGIONS, _PRODUCTS = ("North", "South", "East", "West"), ("Espresso", "Filter", "Café crème")


def _sales() -> list[Json]:
    rng = random.Random(0)
    return [
        {
            "order_id": f"o-{index:04}",
            "region": rng.choice(_REGIONS),
            "product": rng.choice(_PRODUCTS),
            "month": f"2026-{rng.randint(1, 12):02}",
            "units": (units := rng.randint(1, 40)),
            "revenue": round(units * rng.uniform(8, 14), 2),
        }
        for index in range(1000)
    ]


SALES = _sales()


def query(request: Json) -> Json:
    """Filter, group and aggregate."""
    source, rows = _rows(request)
    columns = list(dict.fromkeys(column for row in rows for column in row))
    filters = request.get("filter", {})
    if "time_filter" in filters:
        raise invalid("The stub has no time_filter. Use a condition on a column.")
    for condition in filters.get("conditions", ()):
        column = _column(condition.get("column") or condition.get("dimension_hint"), columns)
        rows = [row for row in rows if _holds(condition, row.get(column))]

    aggregation = request.get("aggregation", "sum")
    if aggregation not in _AGGREGATIONS:
        raise invalid(f"aggregation must be one of {', '.join(_AGGREGATIONS)}.")
    numeric = [c for c in columns if any(isinstance(row.get(c), int | float) for row in rows)]
    metric = request.get("metric", {})
    measure = _column(metric.get("hint") or (numeric or columns)[-1], columns)
    keys = [_column(name, columns) for name in request.get("group_by", ())]
    groups = defaultdict(list)
    for row in rows:
        if row.get(measure) is not None:
            groups[tuple(row.get(key) for key in keys)].append(row[measure])
    result = [
        {**dict(zip(keys, group, strict=True)), "value": round(_AGGREGATIONS[aggregation](values), 6)}
        for group, values in groups.items()
    ]
    result.sort(key=lambda row: row["value"], reverse=request.get("order", "desc") == "desc")
    result = result[: request.get("limit")]
    plan = [f"{aggregation}({measure})", *(f"group by {key}" for key in keys)]
    digest = hashlib.sha256(json.dumps([source, plan]).encode()).hexdigest()[:16]
    return {
        "decision_path": "exact",
        "plan_hash": digest,
        "schema_revision": "1",
        "planner_mode": "exact",
        "source_set": [source],
        "join_path": [],
        "validated": True,
        "clarification_required": False,
        "rejection_reason": None,
        "request_id": f"req_{digest}",
        "result_type": "table",
        "confidence": 1.0,
        "resolved_column": measure,
        "resolved_role": metric.get("role", "metric"),
        "resolved_source": source,
        "row_count": len(result),
        "result": result,
        "plan": plan,
    }


def _rows(request: Json) -> tuple[str, list[Json]]:
    source = (request.get("sources") or [request])[0]
    if source.get("records"):
        return source.get("name", "records"), source["records"]
    if source.keys() & {"records", "csv", "json_str", "url", "source_id"}:
        raise invalid(
            "The stub reads only a source's records, which must not be empty, or dataset_id 'sales'."
        )
    if (name := source.get("dataset_id", "sales")) != "sales":
        raise ApiError(404, "dataset_not_found", f"There is no data set {name!r}. The stub has 'sales'.")
    return name, SALES


def _column(hint: Any, columns: list[str]) -> str:
    for column in columns:
        if column.lower() == str(hint).strip().lower():
            return column
    raise invalid(f"There is no column {hint!r}. The columns are {', '.join(columns)}.")


def _holds(condition: Json, value: Any) -> bool:
    match condition["op"]:
        case "eq":
            return bool(value == condition["value"])
        case "in":
            return value in condition["values"]
        case "is_null":
            return value is None
        case "is_not_null":
            return value is not None
        case op:
            return value is not None and bool(_COMPARISONS[op](value, condition["value"]))
