"""A tool call as a REST request, and the answer as a tool result, as `algenta-mcp` maps them."""

import json
import statistics
from collections.abc import Callable
from typing import Any

from mcp.types import Tool

from ._errors import ApiError, Json
from ._tools import Listing

_TYPES: dict[str, type | tuple[type, ...]] = {
    "string": str,
    "number": (int, float),
    "integer": int,
    "boolean": bool,
    "object": dict,
    "array": list,
}
_QUERY_KEYS = (
    "decision_path plan_hash schema_revision planner_mode source_set join_path validated "
    "clarification_required rejection_reason request_id result_type confidence resolved_column "
    "resolved_role resolved_source row_count result plan"
)


class ToolError(Exception):
    """An error that the MCP server flags with `isError`."""

    def __init__(self, status: int, code: str, message: str, **more: Any) -> None:
        super().__init__(message)
        self.payload = {"error": {"code": code, "message": message, "status_code": status, **more}}


def answer_call(listing: Listing, name: str, arguments: Json, send: Callable[[Json], Json]) -> Json:
    """The MCP result of a tool call. `send` takes the REST request to the engine."""
    try:
        if (tool := listing.tools.get(name)) is None:
            raise ToolError(404, "unknown_tool", f"There is no tool {name}.")
        text, is_error = json.dumps(_call(tool, arguments, send), indent=2), False
    except ToolError as error:
        text, is_error = json.dumps(error.payload, sort_keys=True), True
    return {"content": [{"type": "text", "text": text}], "isError": is_error}


def _call(tool: Tool, arguments: Json, send: Callable[[Json], Json]) -> Json:
    """The tool's payload. Two tools give some errors as their payload, as the real ones do."""
    _validate(tool, arguments)
    if tool.name == "recommend" and len(arguments["actions"]) < 2:
        return {"error": "Give two or more actions to compare."}
    try:
        request = _to_rest(tool.name, arguments)
    except (KeyError, TypeError, AttributeError) as error:
        return {"error": {"code": "invalid_argument", "message": f"Missing or malformed: {error}."}}
    try:
        return _from_rest(tool.name, request, send(request))
    except ApiError as error:
        message = f"API error {error.status}: {json.dumps(error.body, sort_keys=True)}"
        raise ToolError(error.status, error.code, message) from None


def _validate(tool: Tool, arguments: Json) -> None:
    """Like the real server, look only at the top level, and let undeclared arguments through."""
    schema = tool.input_schema
    problems = {name: "is required" for name in schema.get("required", ()) if name not in arguments}
    for name, rule in schema.get("properties", {}).items():
        if name in arguments and not isinstance(arguments[name], _TYPES[rule["type"]]):
            problems[name] = f"must be of type {rule['type']}"
    if problems:
        message = "; ".join(f"{name} {problem}" for name, problem in problems.items())
        details = [{"argument": name, "problem": problem} for name, problem in problems.items()]
        raise ToolError(400, "invalid_arguments", f"{tool.name}: {message}.", details=details)


def _to_rest(tool: str, arguments: Json) -> Json:
    runs = arguments.get("n_simulations", 10_000)
    if tool == "recommend":
        actions = [
            {"name": a["name"], "request": _scenario(a["variables"], a.get("objective", "maximize"), runs)}
            for a in arguments["actions"]
        ]
        return {"actions": actions}
    if tool != "simulate":
        return arguments
    if not arguments["variables"]:
        raise KeyError("variables")
    ranges = {v["name"]: {"low": v["low"], "high": v["high"]} for v in arguments["variables"]}
    if arguments.get("mode") != "expert":
        return _scenario(ranges, arguments.get("objective", "maximize_net_value"), runs)
    variables = [
        {
            "name": v["name"],
            "distribution": "triangular",
            "params": {**ranges[v["name"]], "mode": v["mode"]},
        }
        for v in arguments["variables"]
    ]
    simulation = {"variables": variables, "objective_function": arguments["objective_function"]}
    return {"mode": "expert", "runs": runs, "simulation": simulation}


def _scenario(variables: Json, objective: str, runs: int) -> Json:
    return {"mode": "auto", "runs": runs, "scenario": {"variables": variables, "objective": objective}}


def _from_rest(tool: str, request: Json, body: Json) -> Json:
    match tool:
        case "get_contract":  # The one key that the real server lacks, so that a client can tell them apart.
            return {"engine": "algenta-stub", **body}
        case "query_data":
            return _pick(body, _QUERY_KEYS)
        case "query_batch":
            items = [
                item | {"data": item["data"] and _pick(item["data"], _QUERY_KEYS)} for item in body["results"]
            ]
            return body | {"results": items}
        case "simulate":
            tails = {"p5_downside": body["percentiles"]["p5"], "p95_upside": body["percentiles"]["p95"]}
            verdict = _pick(body, "recommended_action confidence rationale")
            metrics = _pick(body["metrics"], "expected_value probability_of_loss")
            return {**verdict, **metrics, **tails, **_pick(body, "scenarios_run run_id")}
        case "recommend":
            ranking = [_pick(action, "rank name expected_value score") for action in body["action_results"]]
            return _pick(body, "recommended_action confidence rationale") | {"ranking": ranking}
        case "log_decision":
            logged = _pick(body, "chosen_action expected_value confidence created_at")
            return {"decision_id": body["id"], **logged, "note": "Logged."}
        case "delete_decision":
            return {"decision_id": request["decision_id"], "deleted": True, **body}
        case "record_outcome":
            recorded = _pick(body, "chosen_action expected_value actual_outcome outcome_delta")
            return {"decision_id": body["id"], **recorded, "summary": "Recorded."}
        case "list_decisions":
            names = (
                "id chosen_action expected_value actual_outcome outcome_delta confidence context created_at"
            )
            decisions = [_pick(decision, f"{names} outcome_recorded_at") for decision in body["decisions"]]
            deltas = [d["outcome_delta"] for d in decisions if d["outcome_delta"] is not None]
            accuracy = f"Outcomes differ by {statistics.fmean(deltas):+.2f} on average." if deltas else None
            return _pick(body, "total page limit pages") | {
                "decisions": decisions,
                "accuracy_summary": accuracy,
            }
    return body


def _pick(body: Json, names: str) -> Json:
    return {name: body.get(name) for name in names.split()}
