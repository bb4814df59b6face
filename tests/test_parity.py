"""Holds the stub's MCP face to the vendor's server, and its REST face to the vendor's SDK."""

import json
import subprocess

import httpx2
import pytest

from algenta_contract import GATE_BYPASS_TOOLS, PROFILE_TOOLS
from algenta_stub import StubServer
from support.script import HOOK, KEY, SAFE
from support.vendor import CUT_OFF, newer_python

RANGES = {"revenue": {"low": 1, "high": 2}}
EXECUTE = {"decision_id": "dec_0001", "webhook_url": HOOK}
CALLS = [
    ("get_contract", {}),
    ("get_me", {}),
    ("query_data", {"dataset_id": "sales", "group_by": ["region"]}),
    ("simulate", {"variables": SAFE, "n_simulations": 200}),
    (
        "simulate",
        {"variables": [SAFE[0] | {"mode": 1000}], "mode": "expert", "objective_function": "revenue"},
    ),
    ("recommend", {"actions": [{"name": name, "variables": RANGES} for name in "ab"]}),
    ("plan_decision", {"mode": "auto", "scenario": {"variables": RANGES}}),
    ("log_decision", {"chosen_action": "restock", "confidence": 0.9, "expected_value": 5}),
    ("execute_decision", EXECUTE),
    ("get_decision", {"decision_id": "dec_0001"}),
    ("record_outcome", {"decision_id": "dec_0001", "actual_outcome": 7}),
    ("list_decisions", {"limit": 5}),
    ("get_run", {"run_id": "run_0001"}),
    ("update_execution_policy", {"min_confidence": 0.5}),
    ("get_execution_policy", {}),
    ("list_data", {"search": "Sal", "compact": True, "limit": 200}),
    ("get_data_schema", {"dataset_id": "sales"}),
    ("query_batch", {"defaults": {"dataset_id": "sales"}, "queries": [{"key": "a", "request": {}}]}),
    # The errors.
    ("execute_decision", EXECUTE),
    ("delete_decision", {"decision_id": "dec_0001"}),
    ("delete_decision", {"decision_id": "dec_0001"}),
    ("get_data_schema", {"dataset_id": "missing"}),
    ("query_batch", {"queries": [{"key": "a", "request": {"dataset_id": "missing"}}]}),
    ("get_decision", {"decision_id": "dec_missing"}),
    ("simulate", {"variables": []}),
    ("simulate", {"variables": SAFE, "mode": "expert"}),
    ("simulate", {"variables": SAFE, "mode": "expert", "objective_function": "revenue"}),
    ("recommend", {"actions": []}),
    ("log_decision", {}),
    ("log_decision", {"chosen_action": "restock", "context": None}),
    ("no_such_tool", {}),
]
SCENARIO = {"scenario": {"variables": RANGES}}
MODELS = [
    ("PlatformContractResult", "GET /meta/contract", None),
    ("MeResult", "GET /me", None),
    ("DatasetListResult", "GET /data?compact=true", None),
    ("DatasetDetailResult", "GET /data/sales", None),
    ("QueryResult", "POST /query", {"group_by": ["region"]}),
    (
        "QueryBatchResult",
        "POST /query/batch",
        {"queries": [{"key": k, "request": {"order": k}} for k in ("asc", "x")]},
    ),
    ("DecisionEnvelope", "POST /simulate", SCENARIO),
    ("DecisionEnvelope", "GET /runs/{run_id}", None),
    ("DecisionPlanResult", "POST /decisions/plan", SCENARIO),
    ("DecisionLogResult", "POST /decisions", {"chosen_action": "restock"}),
    ("ExecutionReceiptResult", "POST /decisions/{id}/execute", {"webhook_url": HOOK}),
    ("DecisionLogResult", "PATCH /decisions/{id}/outcome", {"actual_outcome": 7}),
    ("DecisionLogResult", "GET /decisions/{id}", None),
    ("DecisionListResult", "GET /decisions", None),
    ("ExecutionPolicyResult", "PATCH /execution/policy", {"min_confidence": 0.5}),
    ("ExecutionPolicyResult", "GET /execution/policy", None),
]
# It imports only the SDK's models, so no client exists.
VALIDATE = """
import json, sys
from decision_engine import models
for name, text in json.load(sys.stdin):
    reply = getattr(models, name).model_validate_json(text)
    if name == "DecisionLogResult":
        assert reply.model_fields_set == set(type(reply).model_fields), reply
    print(name)
"""


@pytest.fixture
def both(vendor, stub):
    url, port = vendor("1.0.41")
    with StubServer(api_key=KEY, port=port):
        yield stub.url, url


def post(url, method, params, key=KEY):
    headers = {"accept": "application/json, text/event-stream"} | (
        {"authorization": f"Bearer {key}"} if key else {}
    )
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return httpx2.post(url, json=message, headers=headers, verify=False)


def tools(url):
    return {tool["name"]: tool for tool in post(url, "tools/list", {}, key=None).json()["result"]["tools"]}


def rules(schema):
    """A schema's names, types, choices and requirements."""
    kept = {key: schema[key] for key in ("type", "enum", "additionalProperties", "minItems") if key in schema}
    inner = {name: rules(value) for name, value in schema.get("properties", {}).items()}
    return kept, inner, sorted(schema.get("required", [])), "items" in schema and rules(schema["items"])


def shape(value):
    """A payload's keys and types, and an error's code and status."""
    if isinstance(value, dict):
        return {key: item if key in ("code", "status_code") else shape(item) for key, item in value.items()}
    if isinstance(value, list):
        return [shape(item) for item in value[:1]]
    return "number" if type(value) in (int, float) else type(value).__name__


def form(url, name, arguments, key=KEY):
    result = post(url, "tools/call", {"name": name, "arguments": arguments}, key).json()["result"]
    [block] = result["content"]
    text = block["text"].replace('"engine": "algenta-stub",', "")  # The stub's mark on its contract.
    return (
        result["isError"],
        "structuredContent" in result,
        "\n" in text and "error" not in text,
        "API error" in text,
        shape(json.loads(text)),
    )


def test_arguments_and_hints_match(both):
    ours, theirs = map(tools, both)

    assert ours.keys() > PROFILE_TOOLS
    assert theirs.keys() > GATE_BYPASS_TOOLS
    for name, tool in ours.items():
        assert rules(tool["inputSchema"]) == rules(theirs[name]["inputSchema"]), name
        for hint in ("readOnlyHint", "destructiveHint"):
            assert tool["annotations"][hint] == theirs[name]["annotations"][hint], name


def test_results_and_errors_have_the_same_form(both):
    assert {name for name, _ in CALLS} >= tools(both[0]).keys()
    for name, arguments in CALLS:
        ours, theirs = (form(url, name, arguments) for url in both)
        assert ours == theirs, (name, arguments)


def test_rest_replies_fit_the_sdks_models(vendor):
    vendor("1.0.41")  # Skips if this release cannot be had.
    replies, ids = [], {}
    with StubServer(uuids=True) as stub, httpx2.Client(base_url=f"{stub.origin}/v1", verify=False) as rest:
        for model, route, body in MODELS:
            reply = rest.request(*route.format(**ids).split(), json=body)
            replies.append((model, reply.text))
            ids |= {name: reply.json()[name] for name in ("run_id", "id") if reply.json().get(name)}
    uvx = ["uvx", "--quiet", "--python", newer_python(), "--exclude-newer", CUT_OFF]
    command = [*uvx, "--from", "algenta-mcp==1.0.41", "python", "-c", VALIDATE]

    fitted = subprocess.check_output(command, input=json.dumps(replies), text=True)

    assert fitted.split() == [model for model, _ in replies]


def test_a_wrong_or_missing_key_is_refused_in_the_same_way(both):
    ours, theirs = (form(url, "get_contract", {}, key="wrong") for url in both)
    assert ours == theirs
    for url in both:
        reply = post(url, "tools/call", {"name": "get_contract", "arguments": {}}, key=None)
        assert (reply.status_code, reply.json()["error"]["code"]) == (401, -32001)
