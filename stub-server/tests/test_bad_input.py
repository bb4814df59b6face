import copy
import json
import random

import pytest

RANGE = {"low": 1, "high": 2}
AUTO = {"mode": "auto", "runs": 100, "scenario": {"variables": {"x": RANGE}}}
VARIABLE = {"name": "x", "params": RANGE | {"mode": 1.5}}
EXPERT = {
    "mode": "expert",
    "runs": 100,
    "simulation": {"variables": [VARIABLE], "objective_function": "x * x"},
}
CONDITIONS = [{"column": "n", "op": "gt", "value": 0}, {"column": "a", "op": "in", "values": ["b"]}]
QUERY = {
    "sources": [{"name": "t", "records": [{"a": "b", "n": 1}, {"a": "b", "n": 2}]}],
    "metric": {"role": "metric", "hint": "n"},
    "group_by": ["a"],
    "filter": {"conditions": CONDITIONS},
    "aggregation": "sum",
    "limit": 1,
    "order": "asc",
}
BODIES = [
    ("POST /query", QUERY),
    ("POST /query/batch", {"defaults": {"limit": 1}, "queries": [{"key": "k", "request": QUERY}]}),
    ("POST /simulate", AUTO),
    ("POST /decisions/plan", EXPERT),
    ("POST /recommend", {"actions": [{"name": "a", "request": AUTO}, {"name": "b", "request": EXPERT}]}),
    ("POST /decisions", {"chosen_action": "x", "confidence": 0.9, "risk_p5": 1, "options_considered": ["x"]}),
    ("POST /decisions/dec_0001/execute", {"webhook_url": "https://a.example", "force": True, "metadata": {}}),
    ("PATCH /decisions/dec_0001/outcome", {"actual_outcome": 1, "outcome_notes": "x"}),
    ("PATCH /execution/policy", {"min_confidence": 0.5, "risk_floor": 1, "allow_reexecution": True}),
    ("GET /decisions", {"page": 1, "limit": 1}),
    ("GET /data", {"page": 1, "limit": 1, "search": "s"}),
]
ODD = [
    None,
    True,
    0,
    -1,
    2.0,
    2**63 - 1,
    10**400,
    1e99,
    1e308,
    float("nan"),
    "",
    "\0",
    "\ud800",
    [],
    [[]],
    {},
    [{}],
]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize(("route", "body"), BODIES, ids=[route for route, _ in BODIES])
def test_any_body_is_answered_or_refused(rest, route, body):
    rest.post("/decisions", json={"chosen_action": "x", "expected_value": 1})
    rng, statuses = random.Random(1), set()
    assert rest.request(*route.split(), json=body).status_code == 200

    for _ in range(8 * len(list(places(body)))):
        holder, key = rng.choice(list(places(changed := copy.deepcopy(body))))
        if rng.random() < 0.1:
            del holder[key]
        else:
            holder[key] = rng.choice(ODD)
        statuses.add(status := rest.request(*route.split(), content=json.dumps(changed)).status_code)
        assert status < 500, changed

    assert 422 in statuses


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/query", {"sources": [{"records": [{}]}]}, "at least one record"),
        ("/query", {"sources": [{"records": [{"n": 1}, {"n": "2"}]}]}, "only numbers"),
        ("/query", {"sources": [{"records": [{str(n): n} for n in range(1001)]}]}, "at most 1,000 columns"),
        (
            "/query",
            {"filter": {"conditions": [{"column": "units", "op": "eq", "value": "2"}]}},
            "holds numbers",
        ),
        ("/decisions", {"chosen_action": "x", "risk_p5": 10**400}, "64 bits"),
        ("/decisions", {"chosen_action": "x", "confidence": 90}, "confidence: 90 is greater"),
        (
            "/simulate",
            {"runs": 10**5, "scenario": {"variables": dict.fromkeys(range(51), RANGE)}},
            "5,000,000",
        ),
        (
            "/simulate",
            EXPERT
            | {"runs": 10**6, "simulation": {"variables": [VARIABLE] * 100, "objective_function": "x"}},
            "5,000,000",
        ),
        (
            "/simulate",
            EXPERT
            | {"runs": 10**6, "simulation": {"variables": [VARIABLE], "objective_function": "x+" * 9 + "x"}},
            "5,000,000",
        ),
        ("/recommend", {"actions": [{"name": "a", "request": AUTO | {"runs": 10**5}}] * 51}, "5,000,000"),
    ],
)
def test_a_refusal_names_its_cause(rest, path, body, cause):
    reply = rest.post(path, json=body)

    assert reply.status_code == 422
    assert cause in reply.json()["error"]["message"]


@pytest.mark.parametrize("path", ["/v1/decisions", "/mcp"])
@pytest.mark.parametrize(
    "body",
    [b"\xff", "[" * 100_000, "9" * 5000, '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": 3}'],
    ids=["bytes", "deep", "long number", "params"],
)
def test_a_body_that_is_no_request_gets_a_4xx(rest, algenta_stub, path, body):
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}

    assert rest.post(algenta_stub.origin + path, content=body, headers=headers).is_client_error


def test_a_caller_cannot_write_the_engines_own_fields(rest):
    sent = {"chosen_action": "x", "execution_status": "delivered", "metadata": {"a": 1}}
    record = rest.post("/decisions", json=sent).json()

    assert (record["execution_status"], "metadata" in record) == (None, False)
