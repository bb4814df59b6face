"""A query as SQL. Its column names are looked up and its values are bound, so none of its text is SQL."""

import hashlib
import json
import math
import time
from collections.abc import Mapping
from typing import Any

from ._csv import from_csv
from ._datasets import dataset
from ._dates import compare_dates, find_non_date, is_day
from ._errors import Json, invalid
from ._requests import checked
from ._tables import Kind, Table, from_records

_ORDERINGS = {"gt": ">", "gte": ">=", "lt": "<", "lte": "<="}
_VALUES: dict[Kind, tuple[type, ...]] = {"number": (int, float), "boolean": (bool,), "text": (str,)}


def query(request: Json, datasets: Mapping[str, Table]) -> Json:
    """Filter, group and aggregate."""
    started = time.perf_counter()
    source, table = _source(request, datasets)
    filters, metric = request.get("filter", {}), request.get("metric", {})
    if "time_filter" in filters:
        raise invalid("The stub has no time_filter. Use a condition on a column.")
    aggregation = request.get("aggregation", "sum")
    numeric = [name for name, kind in table.columns.items() if kind == "number"]
    measure = _column(table, metric.get("hint") or (numeric or list(table.columns))[-1])
    if aggregation != "count" and table.columns[measure] == "text":
        raise invalid(f"{_not_numbers(table, measure)} Only count can aggregate it.")
    keys = list(dict.fromkeys(_column(table, name) for name in request.get("group_by", ())))
    if "value" in keys:
        raise invalid("The stub cannot group by a column named 'value', which is the name of its result.")

    tests = [_condition(table, condition) for condition in filters.get("conditions", ())]
    where = " AND ".join([f"{_sql(table, measure)} IS NOT NULL", *(sql for sql, _ in tests)])
    groups = [_sql(table, key, spelt=key in table.spelt) for key in keys]
    measured = _sql(table, measure) + ("::INTEGER" if table.columns[measure] == "boolean" else "")
    rows = table.select(
        f"""SELECT {", ".join([*groups, f"round({aggregation}({measured}), 6) AS value"])}
        FROM data WHERE {where} GROUP BY {", ".join(groups) or "()"} HAVING count(*) > 0
        ORDER BY value {request.get("order", "desc")}, min(rowid) LIMIT ?""",
        [
            *(value for _, values in tests for value in values),
            int(min(request.get("limit", math.inf), table.row_count)),
        ],
    )
    if any(isinstance(value, float) and not math.isfinite(value) for row in rows for value in row):
        raise invalid(f"The {aggregation} of {measure!r}, or a group's name, is not a finite number.")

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
        "row_count": len(rows),
        "result": [dict(zip([*keys, "value"], row, strict=True)) for row in rows],
        "plan": plan,
        "query_id": f"query_{digest}",
        "ambiguous": False,
        "exact_spec": True,
        "deterministic_scope": "query",
        "confidence_source": "exact",
        "latency_ms": round((time.perf_counter() - started) * 1000, 3),
    }


def _source(request: Json, datasets: Mapping[str, Table]) -> tuple[str, Table]:
    source, *others = request.get("sources") or [{}]
    if others or "url" in source:
        raise invalid(
            "The stub reads one source: a data set by its id, records, csv or json_str. It fetches no URL."
        )
    if "csv" in source:
        try:
            return source.get("name", "csv"), from_csv(source["csv"])
        except ValueError as error:
            raise invalid(f"csv cannot be read. {error}") from None
    if "json_str" in source:
        try:
            source = {**source, "records": json.loads(source["json_str"])}
        except (ValueError, RecursionError):
            raise invalid("json_str is not JSON.") from None
        checked("query_data", {"sources": [source]})
    if "records" in source:
        return source.get("name", "records"), from_records(source["records"])
    names = [source[field] for field in ("dataset_id", "source_id", "table") if field in source]
    name, *others = names or ([request["dataset_id"]] if "dataset_id" in request else datasets)
    if others and not names:
        raise invalid(f"Give a dataset_id. The stub has {', '.join(map(repr, datasets))}.")
    return name, dataset(datasets, name)


def _column(table: Table, hint: str) -> str:
    if hint in table.columns:
        return hint
    for name in table.columns:
        if name.strip().casefold() == hint.strip().casefold():
            return name
    raise invalid(f"There is no column {hint!r}. The columns are {', '.join(table.columns)}.")


def _sql(table: Table, name: str, *, spelt: bool = False) -> str:
    return f"{'s' if spelt else 'c'}{list(table.columns).index(name)}"


def _condition(table: Table, condition: Json) -> tuple[str, list[Any]]:
    """A condition as SQL, and the values to bind."""
    name, op = _column(table, condition.get("column") or condition.get("dimension_hint", "")), condition["op"]
    column, kind = _sql(table, name), table.columns[name]
    if op in ("is_null", "is_not_null"):
        return f"{column} {op.replace('_', ' ')}", []
    values = condition.get("values") if op == "in" else [condition.get("value")]
    if not values or None in values:
        raise invalid(
            f"{op} on {name!r} needs {'values' if op == 'in' else 'a value'}. For null, use is_null."
        )
    if name in table.spelt and op not in _ORDERINGS:
        return _match_spelling(table, name, values)
    if wrong := [value for value in values if type(value) not in _VALUES[kind]]:
        holds = _not_numbers(table, name) if kind == "text" else f"Column {name!r} holds {kind}s."
        raise invalid(f"{holds} It cannot be compared with {wrong[0]!r}.")
    if kind == "text":
        return _compare_text(table, name, op, values)
    if op in _ORDERINGS:
        return f"{column} {_ORDERINGS[op]} ?", values
    return _is_among(column, values), values


def _is_among(column: str, values: list[Any]) -> str:
    return f"{column} IN ({', '.join('?' * len(values))})"


def _compare_text(table: Table, name: str, op: str, values: list[Any]) -> tuple[str, list[Any]]:
    """Dates are compared in time. Other text can only be equal."""
    column = _sql(table, name)
    if (non_date := find_non_date(table, column)) is None:
        return compare_dates(table, column, op, values)
    # A day that no cell spells may still be there, written in another way.
    days = filter(is_day, values)
    if op in _ORDERINGS or not all(table.select(f"FROM data WHERE {column} = ? LIMIT 1", [d]) for d in days):
        raise invalid(f"{op} needs numbers, or dates such as 2026-01-31. Column {name!r} has {non_date!r}.")
    return _is_among(column, values), values


def _match_spelling(table: Table, name: str, values: list[Any]) -> tuple[str, list[Any]]:
    """Equality in a column that may hold codes: text matches its spelling, a number its only one."""
    number, text = _sql(table, name), _sql(table, name, spelt=True)
    spellings = []
    for value in values:
        if isinstance(value, str):
            spellings.append(value)
            continue
        found = [
            row[0] for row in table.select(f"SELECT DISTINCT {text} FROM data WHERE {number} = ?", [value])
        ]
        if len(found) > 1:
            raise invalid(f"Column {name!r} writes {value} as {sorted(found)}. Give those you mean, as text.")
        spellings += found
    return (_is_among(text, spellings), spellings) if spellings else ("false", [])


def _not_numbers(table: Table, name: str) -> str:
    """Says why a column is text, with the value that is to blame."""
    column = _sql(table, name)
    [(value,)] = table.select(
        f"""SELECT {column} FROM data
        ORDER BY regexp_full_match({column}, ?) NULLS LAST, TRY_CAST({column} AS DOUBLE) NOTNULL, rowid
        LIMIT 1""",
        [r"[-+($€£¥ ]*\d[\d., ]*[-)$€£¥]*"],
    )
    return f"Column {name!r} holds text such as {value!r}, not numbers such as 1234.5."
