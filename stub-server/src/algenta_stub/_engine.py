"""The engine's state and operations. Both faces call `Engine.handle`."""

import copy
import itertools
import math
import threading
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime

from ._contract import CONTRACT
from ._datasets import Datasets, data_schema, list_data, load
from ._errors import ApiError, Json, invalid
from ._query import query
from ._requests import checked, page_of
from ._simulation import simulate

_DECISION = (
    *("run_id", "context", "options_considered", "rationale", "request_hash", "result_hash"),
    *("expected_value", "confidence", "risk_p5", "risk_p95", "risk_pol"),
    *("policy_snapshot_id", "schema_snapshot_id", "manifest_version"),
    *("actual_outcome", "outcome_delta", "outcome_notes", "outcome_recorded_at"),
    *("executed_at", "execution_status", "execution_webhook_url", "execution_response_code"),
)


@dataclass
class Policy:
    """What the gates compare a decision with. Set a field to change it."""

    min_confidence: float = 0.7
    risk_floor: float = 10_000.0
    require_calibration: bool = False
    allow_reexecution: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.min_confidence <= 1:
            raise ValueError(f"min_confidence must be from 0 to 1, not {self.min_confidence}.")
        if not 0 <= self.risk_floor < math.inf:
            raise ValueError(f"risk_floor is the largest loss allowed, 0 or more, not {self.risk_floor}.")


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
    """An engine in memory. Each key sees only its own runs and decisions; all see the same data sets.

    Attributes:
        policy: The gates' thresholds.
        policies: A key's own thresholds, in place of `policy`. With several keys,
            `update_execution_policy` writes here, so that it affects no other key.
        api_key: The key that is accepted, or the first of several. With `None`, any key or none is,
            and all share their records.
        webhook_status: What every webhook answers. From 300 up, executions end as `failed`.
        calls: Every call that passed the key check, in order.
        deliveries: Every webhook call, in order.
        decisions: The logged decisions of all keys, by id.
    """

    def __init__(
        self,
        *,
        api_key: str | Sequence[str] | None = None,
        datasets: Datasets | None = None,
        policy: Policy | None = None,
        seed: int = 0,
    ) -> None:
        keys = [api_key] if isinstance(api_key, str) else list(dict.fromkeys(api_key or ()))
        if api_key is not None and not (keys and all(keys)):
            raise ValueError("An API key must not be empty. To need no key, give none.")
        self.api_key = keys[0] if keys else None
        self.policy = replace(policy or Policy())
        self.policies: dict[str | None, Policy] = {}
        self.webhook_status = 200
        self.calls: list[EngineCall] = []
        self.deliveries: list[Delivery] = []
        self.decisions: dict[str, Json] = {}
        self._other_orgs: dict[str | None, str] = {key: f"org_stub_{n}" for n, key in enumerate(keys[1:], 2)}
        self._datasets = load(datasets)
        self._runs: dict[str, Json] = {}
        self._decision_ids = itertools.count(1)
        self._seed = seed
        self._lock = threading.Lock()
        self._key: str | None = None  # That of the call which holds the lock.

    def handle(self, tool: str, arguments: Json, key: str | None) -> Json:
        """Run the operation behind a tool."""
        if self.api_key is not None and key != self.api_key and key not in self._other_orgs:
            raise ApiError(401, "invalid_api_key", "The API key is not valid.")
        with self._lock:
            self.calls.append(EngineCall(tool, arguments, key))
            self._key = key
            result: Json = getattr(self, f"_{tool}")(checked(tool, arguments))
            return result

    @property
    def _org(self) -> str:
        return self._other_orgs.get(self._key, "org_stub")

    @property
    def _policy(self) -> Policy:
        return self.policies.get(self._key, self.policy)

    def _own(self, records: dict[str, Json], record_id: str) -> bool:
        return record_id in records and records[record_id]["org_id"] == self._org

    def _found(self, records: dict[str, Json], record_id: str, kind: str) -> Json:
        if not self._own(records, record_id):
            raise ApiError(404, f"{kind}_not_found", f"There is no {kind} {record_id!r}.")
        return records[record_id]

    def _get_contract(self, _: Json) -> Json:
        return copy.deepcopy(CONTRACT)

    def _list_data(self, request: Json) -> Json:
        return list_data(request, self._datasets)

    def _get_data_schema(self, request: Json) -> Json:
        return data_schema(request["dataset_id"], self._datasets)

    def _query_data(self, request: Json) -> Json:
        return query(request, self._datasets)

    def _query_batch(self, request: Json) -> Json:
        results = []
        for item in request["queries"]:
            result = {"key": item["key"], "data": None, "metadata": None, "error": None}
            try:
                merged = request.get("defaults", {}) | item["request"]
                result["data"] = self._query_data(checked("query_data", merged))
            except ApiError as error:
                result |= error.body
            results.append(result)
        return {"request_id": f"req_{len(self.calls):04}", "results": results}

    def _simulate(self, request: Json) -> Json:
        run_id, [run] = f"run_{len(self._runs) + 1:04}", simulate([request], self._seed)
        self._runs[run_id] = {"run_id": run_id, "org_id": self._org, **run}
        return self._runs[run_id]

    def _get_run(self, request: Json) -> Json:
        return self._found(self._runs, request["run_id"], "run")

    def _recommend(self, request: Json) -> Json:
        names, requests = ([action[part] for action in request["actions"]] for part in ("name", "request"))
        runs = list(zip(names, simulate(requests, self._seed), strict=True))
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
        [run] = simulate([request], self._seed)
        risk = {name: run["percentiles"][name] for name in ("p5", "p95")}
        risk["probability_of_loss"] = run["metrics"]["probability_of_loss"]
        value = {"expected_value": run["metrics"]["expected_value"], "risk": risk}
        verdict = {name: run[name] for name in ("recommended_action", "confidence", "rationale")}
        return {**verdict, **value, "options": [{"name": "proceed", "rank": 1, **value}]}

    def _log_decision(self, request: Json) -> Json:
        decision_id, now = f"dec_{next(self._decision_ids):04}", _now()
        own = {"id": decision_id, "org_id": self._org, "created_at": now, "updated_at": now}
        self.decisions[decision_id] = {**dict.fromkeys(_DECISION), **request, **own}
        return copy.copy(self.decisions[decision_id])

    def _get_decision(self, request: Json) -> Json:
        return copy.copy(self._found(self.decisions, request["decision_id"], "decision"))

    def _delete_decision(self, request: Json) -> Json:
        if not self._own(self.decisions, request["decision_id"]):
            return {"already_absent": True}
        del self.decisions[request["decision_id"]]
        return {}

    def _list_decisions(self, request: Json) -> Json:
        found = [d for d in reversed(self.decisions.values()) if d["org_id"] == self._org]
        if request.get("with_outcome_only"):
            found = [d for d in found if d["actual_outcome"] is not None]
        rows, paging = page_of(found, request, 20)
        return {
            "decisions": [copy.copy(d) for d in rows],
            "total": len(found),
            "page_size": paging["limit"],
            **paging,
        }

    def _record_outcome(self, request: Json) -> Json:
        decision, now = self._found(self.decisions, request["decision_id"], "decision"), _now()
        actual, expected = request["actual_outcome"], decision["expected_value"]
        decision.update(
            actual_outcome=actual,
            outcome_delta=None if expected is None else actual - expected,
            outcome_notes=request.get("outcome_notes"),
            outcome_recorded_at=now,
            updated_at=now,
        )
        return copy.copy(decision)

    def _execute_decision(self, request: Json) -> Json:
        decision, url = (
            self._found(self.decisions, request["decision_id"], "decision"),
            request["webhook_url"],
        )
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
            updated_at=now,
            execution_webhook_url=url,
            execution_response_code=self.webhook_status,
        )
        return {
            "decision_id": decision["id"],
            "webhook_url": url,
            "execution_status": status,
            "response_code": self.webhook_status,
            "executed_at": now,
            "policy_snapshot_id": f"policy_{self._policy.min_confidence:g}_{self._policy.risk_floor:g}",
            "schema_snapshot_id": "schema_1",
            "manifest_version": "1",
            "payload_summary": {name: decision[name] for name in ("chosen_action", "confidence")},
            "safety_overridden": bool(request.get("override_safety")),
        }

    def _check_gates(self, decision: Json, request: Json) -> None:
        policy, confidence, p5 = self._policy, decision["confidence"], decision["risk_p5"]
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
        return {**asdict(self._policy), "org_id": self._org, "updated_at": _now()}

    def _update_execution_policy(self, request: Json) -> Json:
        try:
            policy = replace(self._policy, **request)
        except ValueError as error:
            raise invalid(str(error)) from None
        if self._other_orgs or self._key in self.policies:
            self.policies[self._key] = policy
        else:
            self.policy = policy
        return self._get_execution_policy(request)


def _blocked(gate: str, reason: str, flag: str) -> ApiError:
    hint = f"Pass {flag}=true to execute it anyway."
    return ApiError(409, f"execution_blocked_{gate}", f"{reason} {hint}", gate=gate, override_hint=hint)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
