"""The engine's state and operations. Both faces call `Engine.handle`."""

import copy
import itertools
import math
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime

from . import _webhooks
from ._contract import CONTRACT
from ._datasets import Datasets, data_schema, list_data, load
from ._errors import ApiError, Json, invalid
from ._proxy import answer_call
from ._query import query
from ._requests import checked, page_of
from ._simulation import simulate
from ._tools import Listing

Keys = str | Sequence[str | Sequence[str]]
"""One key, or several. Each has an organisation of its own, but the keys in a nested list share one."""

_EMPTY_KEY = "An API key must not be empty. To need no key, give none."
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
    """A webhook call, posted or only recorded. `payload` is its body. No answer means no code."""

    decision_id: str
    webhook_url: str
    metadata: Json
    response_code: int | None
    payload: Json = field(default_factory=dict, compare=False, repr=False)


class Engine:
    """An engine in memory. Runs, decisions and the policy belong to an organisation; data sets to all.

    Attributes:
        policy: The gates' thresholds.
        policies: An organisation's own thresholds, by its id, in place of `policy`. With several
            organisations, `update_execution_policy` writes here, so that it affects no other.
        api_key: The key that is accepted, or the first of several. With `None`, any key or none is,
            and all share one organisation.
        clock: Gives the Unix time for each timestamp.
        verdict: The `recommended_action` and `confidence` of every simulation and plan, such as
            `("reject", 0.95)`. With `None`, they follow from the scenarios.
        webhook_status: What every webhook answers. From 300 up, executions end as `failed`.
            `None` is a timeout: `failed` with no code, although the webhook was called.
        post_webhooks: Really post each delivery, to loopback only. `webhook_status` is then not used.
        listing: The tools that the MCP face offers.
        calls: Every call that passed the key check, in order.
        deliveries: Every webhook call, in order.
        decisions: The logged decisions of all organisations, by id.
    """

    def __init__(
        self,
        *,
        api_key: Keys | None = None,
        datasets: Datasets | None = None,
        policy: Policy | None = None,
        seed: int = 0,
        clock: Callable[[], float] = time.time,
        uuids: bool = False,
        post_webhooks: bool = False,
    ) -> None:
        self.policy = replace(policy or Policy())
        self.policies: dict[str, Policy] = {}
        self.clock = clock
        self.verdict: tuple[str, float] | None = None
        self.webhook_status: int | None = 200
        self.post_webhooks = post_webhooks
        self.listing = Listing()
        self.calls: list[EngineCall] = []
        self.deliveries: list[Delivery] = []
        self.decisions: dict[str, Json] = {}
        self._datasets = load(datasets)
        self._runs: dict[str, Json] = {}
        self._uuids, self._counters = uuids, {"run": itertools.count(1), "dec": itertools.count(1)}
        self._seed = seed
        self._created_at = self._now()
        self._lock = threading.Lock()
        self._org = ""  # That of the call which holds the lock.

        # The ids are random, so that a ledger which outlives one engine never takes the next for it.
        self._orgs: dict[str | None, str] = {None: str(uuid.uuid4())} if api_key is None else {}
        for first, *others in _group_keys(api_key):
            if first not in self._orgs:
                self.add_key(first)
            for key in others:
                self.add_key(key, same_as=first)
        self.api_key = next(iter(self._orgs))

    def add_key(self, key: str, *, same_as: str | None = None) -> None:
        """Accept one more key, in a new organisation or in that of the key `same_as`."""
        if not key:
            raise ValueError(_EMPTY_KEY)
        org = str(uuid.uuid4()) if same_as is None else self._find_org(same_as)
        if org is None:
            raise ValueError("same_as is not a key of this engine.")
        with self._lock:
            if self._orgs.setdefault(key, org) != org:
                raise ValueError("That key already belongs to another organisation.")

    def list_tools(self) -> list[Json]:
        """The tools as the MCP face lists them, without a socket."""
        return [
            tool.model_dump(mode="json", by_alias=True, exclude_none=True)
            for tool in self.listing.tools.values()
        ]

    def call_tool(self, name: str, arguments: Json, key: str | None = None) -> Json:
        """Answer a tool call as the MCP face does, without a socket: a dict with `content` and `isError`."""
        return answer_call(self.listing, name, arguments, lambda request: self.handle(name, request, key))

    def handle(self, tool: str, arguments: Json, key: str | None) -> Json:
        """Run the operation behind a tool. It takes the REST request and gives the REST reply."""
        if (org := self._find_org(key)) is None:
            raise ApiError(401, "invalid_api_key", "The API key is not valid.")
        with self._lock:
            self.calls.append(EngineCall(tool, arguments, key))
            self._org = org
            result: Json = getattr(self, f"_{tool}")(checked(tool, arguments))
            return result

    def _find_org(self, key: str | None) -> str | None:
        """A key's organisation. If no key is needed, unknown keys belong to the first."""
        if key not in self._orgs and self.api_key is None:
            return next(iter(self._orgs.values()))
        return self._orgs.get(key)

    @property
    def _policy(self) -> Policy:
        return self.policies.get(self._org, self.policy)

    def _now(self) -> str:
        return datetime.fromtimestamp(self.clock(), UTC).isoformat(timespec="microseconds")

    def _make_id(self, kind: str) -> str:
        return str(uuid.uuid4()) if self._uuids else f"{kind}_{next(self._counters[kind]):04}"

    def _own(self, records: dict[str, Json], record_id: str) -> bool:
        return record_id in records and records[record_id]["org_id"] == self._org

    def _found(self, records: dict[str, Json], record_id: str, kind: str) -> Json:
        if not self._own(records, record_id):
            raise ApiError(404, f"{kind}_not_found", f"There is no {kind} {record_id!r}.")
        return records[record_id]

    def _get_contract(self, _: Json) -> Json:
        return copy.deepcopy(CONTRACT)

    def _get_me(self, _: Json) -> Json:
        user = {"id": f"user_{self._org}", "email": "user@stub.example", "name": "Stub user", "role": "owner"}
        org = {"id": self._org, "name": "Stub", "slug": "stub", "plan": "stub", "status": "active"}
        return {
            "user": {**user, "email_verified": True, "created_at": self._created_at},
            "org": {**org, "created_at": self._created_at},
        }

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

    def _run_simulation(self, request: Json) -> Json:
        [run] = simulate([request], self._seed)
        if self.verdict:
            run["recommended_action"], run["confidence"] = self.verdict
        return run

    def _simulate(self, request: Json) -> Json:
        run, run_id = self._run_simulation(request), self._make_id("run")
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
        run = self._run_simulation(request)
        risk = {name: run["percentiles"][name] for name in ("p5", "p95")}
        risk["probability_of_loss"] = run["metrics"]["probability_of_loss"]
        value = {"expected_value": run["metrics"]["expected_value"], "risk": risk}
        verdict = {name: run[name] for name in ("recommended_action", "confidence", "rationale")}
        return {**verdict, **value, "options": [{"name": "proceed", "rank": 1, **value}]}

    def _log_decision(self, request: Json) -> Json:
        decision_id, now = self._make_id("dec"), self._now()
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
        decision, now = self._found(self.decisions, request["decision_id"], "decision"), self._now()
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
        metadata = request.get("metadata", {})
        payload = _webhooks.build_payload(decision, metadata)
        timeout = request.get("timeout_seconds", _webhooks.DEFAULT_TIMEOUT)
        code = self._post(url, payload, timeout) if self.post_webhooks else self.webhook_status
        now = self._now()
        status = "delivered" if code is not None and code < 300 else "failed"
        self.deliveries.append(Delivery(decision["id"], url, metadata, code, payload))
        decision.update(
            execution_status=status,
            executed_at=now,
            updated_at=now,
            execution_webhook_url=url,
            execution_response_code=code,
        )
        return {
            "decision_id": decision["id"],
            "webhook_url": url,
            "execution_status": status,
            "response_code": code,
            "executed_at": now,
            "policy_snapshot_id": f"policy_{self._policy.min_confidence:g}_{self._policy.risk_floor:g}",
            "schema_snapshot_id": "schema_1",
            "manifest_version": "1",
            "payload_summary": {name: decision[name] for name in ("chosen_action", "confidence")},
            "safety_overridden": bool(request.get("override_safety")),
        }

    def _post(self, url: str, payload: Json, timeout: float) -> int | None:
        """Post without the lock, so that a slow webhook holds up no other call, and may call the engine."""
        _webhooks.require_loopback(url)
        org = self._org
        self._lock.release()
        try:
            return _webhooks.post(url, payload, timeout)
        finally:
            self._lock.acquire()
            self._org = org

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
        return {**asdict(self._policy), "org_id": self._org, "updated_at": self._now()}

    def _update_execution_policy(self, request: Json) -> Json:
        try:
            policy = replace(self._policy, **request)
        except ValueError as error:
            raise invalid(str(error)) from None
        if len(set(self._orgs.values())) > 1 or self._org in self.policies:
            self.policies[self._org] = policy
        else:
            self.policy = policy
        return self._get_execution_policy(request)


def _blocked(gate: str, reason: str, flag: str) -> ApiError:
    hint = f"Pass {flag}=true to execute it anyway."
    return ApiError(409, f"execution_blocked_{gate}", f"{reason} {hint}", gate=gate, override_hint=hint)


def _group_keys(keys: Keys | None) -> list[list[str]]:
    """The keys of each organisation."""
    if keys is None:
        return []
    items = [keys] if isinstance(keys, str) else keys
    groups = [[item] if isinstance(item, str) else list(item) for item in items]
    if not (groups and all(groups)):
        raise ValueError(_EMPTY_KEY)
    return groups
