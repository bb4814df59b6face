"""The engine's state and operations. Both faces call `Engine.handle`."""

import copy
import itertools
import math
import threading
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime

from ._errors import ApiError, Json, invalid, number
from ._query import SALES, query
from ._simulation import simulate

_NUMBERS = ("expected_value", "confidence", "risk_p5", "risk_p95", "risk_pol")
_RECORD = (
    *_NUMBERS,
    *("run_id", "context", "options_considered", "rationale", "request_hash", "result_hash"),
    *("policy_snapshot_id", "schema_snapshot_id", "manifest_version"),
    *("actual_outcome", "outcome_delta", "outcome_notes", "outcome_recorded_at"),
    *("executed_at", "execution_status", "execution_webhook_url", "execution_response_code"),
)
_SALES = {
    **dict.fromkeys(("dataset_id", "dataset_name", "name"), "sales"),
    "status": "ready",
    "source_names": ["sales"],
    "connection_type": "file",
    "provider": None,
    "visibility": "private",
    "row_count": len(SALES),
    "column_count": len(SALES[0]),
    "columns": len(SALES[0]),
    "registered_at": None,
    "refreshable": False,
}


@dataclass
class Policy:
    """What the gates compare a decision with. Set a field to change it."""

    min_confidence: float = 0.7
    risk_floor: float = 10_000.0
    require_calibration: bool = False
    allow_reexecution: bool = False


@dataclass(frozen=True)
class EngineCall:
    """A call that reached the engine, by either face. `arguments` are the REST body and the path's id."""

    tool: str
    arguments: Json
    key: str | None = field(repr=False)


@dataclass(frozen=True)
class Delivery:
    """A webhook call that the real engine would have made."""

    decision_id: str
    webhook_url: str
    metadata: Json
    response_code: int


class Engine:
    """An engine in memory.

    Attributes:
        policy: The gates' thresholds.
        api_key: The one key that is accepted. With `None`, any key or none is.
        webhook_status: What every webhook answers. From 300 up, executions end as `failed`.
        calls: Every call that passed the key check, in order.
        deliveries: Every webhook call, in order.
        decisions: The logged decisions, by id.
    """

    def __init__(self, *, api_key: str | None = None, seed: int = 0) -> None:
        self.policy = Policy()
        self.api_key = api_key
        self.webhook_status = 200
        self.calls: list[EngineCall] = []
        self.deliveries: list[Delivery] = []
        self.decisions: dict[str, Json] = {}
        self._runs: dict[str, Json] = {}
        self._decision_ids = itertools.count(1)
        self._seed = seed
        self._lock = threading.Lock()

    def handle(self, tool: str, arguments: Json, key: str | None) -> Json:
        """Run the operation behind a tool."""
        if self.api_key is not None and key != self.api_key:
            raise ApiError(401, "invalid_api_key", "The API key is not valid.")
        with self._lock:
            self.calls.append(EngineCall(tool, arguments, key))
            try:
                result: Json = getattr(self, f"_{tool}")(arguments)
            except KeyError as missing:
                raise invalid(f"{missing} is missing or unknown.") from None
            except (TypeError, AttributeError) as error:
                raise invalid(f"A value has the wrong type: {error}.") from None
            return result

    def _get_contract(self, _: Json) -> Json:
        return {"engine": "algenta-stub"}

    def _list_data(self, request: Json) -> Json:
        found = [_SALES] if request.get("search", "").lower() in "sales" else []
        rows, paging = _page(found, request, 200)
        return {"datasets": rows, "count": len(rows), "matched_total": len(found), **paging, "total": 1}

    def _get_data_schema(self, request: Json) -> Json:
        dataset = _found({"sales": _SALES}, request["dataset_id"], "dataset")
        columns = [
            {"name": name, "role": "dimension" if isinstance(value, str) else "metric"}
            for name, value in SALES[0].items()
        ]
        schema = {"columns": columns, "roles_summary": {}, "formulas": [], "query_hints": []}
        return {"dataset": dataset, "schema": {"row_count": len(SALES), **schema}}

    def _query_batch(self, request: Json) -> Json:
        results = []
        for item in request["queries"]:
            result = {"key": item["key"], "data": None, "metadata": None, "error": None}
            try:
                result["data"] = query({**request.get("defaults", {}), **item["request"]})
            except ApiError as error:
                result |= error.body
            results.append(result)
        return {"request_id": "req_batch", "results": results}

    def _delete_decision(self, request: Json) -> Json:
        return {} if self.decisions.pop(request["decision_id"], None) else {"already_absent": True}

    def _query_data(self, request: Json) -> Json:
        return query(request)

    def _simulate(self, request: Json) -> Json:
        run_id = f"run_{len(self._runs) + 1:04}"
        self._runs[run_id] = {"run_id": run_id, **simulate(request, self._seed)}
        return self._runs[run_id]

    def _get_run(self, request: Json) -> Json:
        return _found(self._runs, request["run_id"], "run")

    def _recommend(self, request: Json) -> Json:
        runs = [(action["name"], simulate(action["request"], self._seed)) for action in request["actions"]]
        if len(runs) < 2:
            raise invalid("Give at least two actions.")
        runs.sort(key=lambda run: run[1]["metrics"]["expected_value"], reverse=True)
        return {
            "recommended_action": runs[0][0],
            "confidence": runs[0][1]["confidence"],
            "rationale": f"{runs[0][0]} has the highest expected value.",
            "action_results": [
                {"rank": rank, "name": name, "score": run["confidence"], **run["metrics"]}
                for rank, (name, run) in enumerate(runs, start=1)
            ],
        }

    def _plan_decision(self, request: Json) -> Json:
        run = simulate(request, self._seed)
        risk = {**run["percentiles"], "probability_of_loss": run["metrics"]["probability_of_loss"]}
        value = {"expected_value": run["metrics"]["expected_value"], "risk": risk}
        verdict = {name: run[name] for name in ("recommended_action", "confidence", "rationale")}
        return {**verdict, **value, "options": [{"name": "proceed", "rank": 1, **value}]}

    def _log_decision(self, request: Json) -> Json:
        numbers = {name: number(request[name], name) for name in _NUMBERS if request.get(name) is not None}
        if not isinstance(request["chosen_action"], str) or not 0 <= numbers.get("confidence", 0) <= 1:
            raise invalid("chosen_action must be text, and confidence must be from 0 to 1.")
        decision_id, now = f"dec_{next(self._decision_ids):04}", _now()
        own = {"id": decision_id, "org_id": "org_stub", "created_at": now, "updated_at": now}
        self.decisions[decision_id] = {**dict.fromkeys(_RECORD), **request, **own}
        return self._get_decision({"decision_id": decision_id})

    def _get_decision(self, request: Json) -> Json:
        return copy.copy(_found(self.decisions, request["decision_id"], "decision"))

    def _list_decisions(self, request: Json) -> Json:
        settled = [d for d in self.decisions.values() if d["outcome_delta"] is not None]
        chosen = settled if request.get("with_outcome_only") else list(self.decisions.values())
        page, size = request.get("page", 1), request.get("page_size") or request.get("limit", 20)
        if page < 1 or size < 1:
            raise invalid("page and limit start at 1.")
        return {
            "decisions": [copy.copy(d) for d in chosen[::-1][(page - 1) * size : page * size]],
            "total": len(chosen),
            "page": page,
            "limit": size,
            "page_size": size,
            "pages": math.ceil(len(chosen) / size),
        }

    def _record_outcome(self, request: Json) -> Json:
        decision = _found(self.decisions, request["decision_id"], "decision")
        actual, expected = number(request["actual_outcome"], "actual_outcome"), decision["expected_value"]
        delta = None if expected is None else actual - expected
        decision.update(actual_outcome=actual, outcome_delta=delta, outcome_recorded_at=_now())
        return copy.copy(decision)

    def _execute_decision(self, request: Json) -> Json:
        decision, url = _found(self.decisions, request["decision_id"], "decision"), request["webhook_url"]
        if not url.startswith(("http://", "https://")):
            raise invalid("webhook_url must be an HTTP URL.")
        self._check_gates(decision, request)
        status, now = "delivered" if self.webhook_status < 300 else "failed", _now()
        self.deliveries.append(
            Delivery(decision["id"], url, request.get("metadata") or {}, self.webhook_status)
        )
        decision.update(
            execution_status=status,
            executed_at=now,
            execution_webhook_url=url,
            execution_response_code=self.webhook_status,
        )
        return {
            "decision_id": decision["id"],
            "webhook_url": url,
            "execution_status": status,
            "response_code": self.webhook_status,
            "executed_at": now,
            "policy_snapshot_id": f"policy_{self.policy.min_confidence:g}_{self.policy.risk_floor:g}",
            "schema_snapshot_id": "schema_1",
            "manifest_version": "1",
            "payload_summary": {name: decision[name] for name in ("chosen_action", "confidence")},
            "safety_overridden": bool(request.get("override_safety")),
        }

    def _check_gates(self, decision: Json, request: Json) -> None:
        policy, confidence, p5 = self.policy, decision["confidence"], decision["risk_p5"]
        if decision["execution_status"] == "delivered" and not (
            request.get("force") or policy.allow_reexecution
        ):
            raise _blocked("idempotency", "This decision was already delivered.", "force")
        if request.get("override_safety"):
            return
        if confidence is not None and confidence < policy.min_confidence:
            reason = f"Confidence {confidence:g} is below the minimum of {policy.min_confidence:g}."
            raise _blocked("confidence", reason, "override_safety")
        if p5 is not None and p5 < -policy.risk_floor:
            reason = f"The downside of {p5:g} is below the floor of {-policy.risk_floor:g}."
            raise _blocked("risk_floor", reason, "override_safety")

    def _get_execution_policy(self, _: Json) -> Json:
        return {**asdict(self.policy), "org_id": "org_stub", "updated_at": _now()}

    def _update_execution_policy(self, request: Json) -> Json:
        for name in request.keys() & {"min_confidence", "risk_floor"}:
            number(request[name], name)
        self.policy = replace(self.policy, **request)
        return self._get_execution_policy(request)


def _blocked(gate: str, reason: str, flag: str) -> ApiError:
    hint = f"Pass {flag}=true to execute it anyway."
    return ApiError(409, f"execution_blocked_{gate}", f"{reason} {hint}", gate=gate, override_hint=hint)


def _found(records: dict[str, Json], record_id: str, kind: str) -> Json:
    if record_id not in records:
        raise ApiError(404, f"{kind}_not_found", f"There is no {kind} {record_id!r}.")
    return records[record_id]


def _page(rows: list[Json], request: Json, size: int) -> tuple[list[Json], Json]:
    page, size = request.get("page", 1), request.get("limit", size)
    if page < 1 or size < 1:
        raise invalid("page and limit start at 1.")
    paging = {"total": len(rows), "page": page, "limit": size, "pages": math.ceil(len(rows) / size)}
    return rows[(page - 1) * size : page * size], paging


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
