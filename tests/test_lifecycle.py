"""A governed decision, from the tools offered to the outcome, for each adapter on each server."""

import json
import pickle
from dataclasses import replace

import httpx2
import jsonschema
import pytest
from pydantic import AnyHttpUrl, SecretStr

from algenta_contract import TOOL_PROFILES, ExecutionBlocked, ExecutionReceipt, Guardrails
from support.script import HOOK, KEY, LOOSE, call, execute, execute_id, log, log_run, simulate

PLAN = {"mode": "auto", "runs": 200, "scenario": {"variables": {"revenue": {"low": 1, "high": 2}}}}
EXPERT_PLAN = {
    "mode": "expert",
    "runs": 200,
    "simulation": {
        "variables": [
            {"name": "x", "distribution": "triangular", "params": {"low": 1, "mode": 2, "high": 3}}
        ],
        "objective_function": "x * 2",
    },
}


def test_simulate_log_execute_gives_a_typed_receipt(connect, server):
    run = connect().run(simulate(), log_run(), execute())

    assert run.signals == ["ok"] * 3
    [receipt] = run.outcomes
    assert isinstance(receipt, ExecutionReceipt)
    assert receipt.is_delivered()
    assert (receipt.decision_id, receipt.webhook_url, receipt.response_code) == ("dec_0001", HOOK, 200)
    assert [c.tool for c in server.stub.calls()] == ["simulate", "log_decision", "execute_decision"]
    assert {c.key for c in server.stub.calls()} == {KEY}


def test_a_webhook_that_refuses_still_gives_a_receipt(connect, server):
    server.stub.engine.webhook_status = 500
    run = connect().run(log(), execute())

    assert run.last.signal == "ok"
    assert (run.outcomes[0].execution_status, run.outcomes[0].is_delivered()) == ("failed", False)


@pytest.mark.parametrize(
    ("gate", "steps", "reason", "flag"),
    [
        ("confidence", [log(0.4), execute()], "0.4 is below", "override_safety"),
        ("risk_floor", [log(risk_p5=-50_000), execute()], "-50000 is below", "override_safety"),
        ("idempotency", [log(), execute(), execute()], "already delivered", "force"),
    ],
)
def test_each_gate_denies_by_name_and_only_the_application_learns_the_flag(
    connect, server, gate, steps, reason, flag
):
    run = connect().run(*steps)

    blocked = run.outcomes[-1]
    assert isinstance(blocked, ExecutionBlocked)
    assert (run.last.signal, blocked.gate, blocked.code) == ("denied", gate, f"execution_blocked_{gate}")
    assert gate in run.last.text
    assert reason in run.last.text
    assert flag not in run.last.text
    assert flag in blocked.override_hint
    assert len(server.stub.calls("execute_decision")) == 1


@pytest.mark.parametrize("profile", ["observe", "govern", "execute"])
def test_a_profile_offers_its_tools(connect, profile):
    assert connect(profile=profile).run().offered.keys() == TOOL_PROFILES[profile]


def test_observe_is_the_default_and_holds_on_calls(adapter, server):
    driver = adapter(base_url=server.url, api_key=KEY)
    run = driver.run(log())

    assert run.offered.keys() == TOOL_PROFILES["observe"]
    assert run.signals == ["error"]
    assert "not sent" in driver.call_directly("log_decision", {"chosen_action": "x"})
    assert server.stub.calls() == []


def test_full_offers_valid_schemas_without_the_flags(connect, server):
    offered = connect(profile="full", guardrails=Guardrails(include_tools="*")).run().offered

    assert len(offered) == (len(server.stub.listing.tools) if server.name == "stub" else 140)
    for tool in offered.values():
        jsonschema.Draft202012Validator.check_schema(tool["parameters"])
    assert '"force"' not in json.dumps(offered)
    assert "override_safety" not in json.dumps(offered)


@pytest.mark.parametrize("profile", ["execute", "full"])
def test_the_flags_are_never_sent_but_the_users_metadata_is(connect, server, profile):
    metadata = {"force": True, "override_safety": "yes"}
    guardrails = replace(LOOSE, metadata_schema={"properties": {name: {} for name in metadata}})
    sneaky = execute(force=True, override_safety=True, overrideSafety=True, metadata=metadata)
    run = connect(profile=profile, guardrails=guardrails).run(log(0.1), sneaky)

    [received] = server.stub.calls("execute_decision")
    assert not received.arguments.get("force")
    assert not received.arguments.get("override_safety")
    assert received.arguments["metadata"] == metadata
    assert run.last.signal == "denied"


def test_nulls_for_optional_arguments_are_dropped(connect, server):
    variables = [{"name": "x", "low": 1, "mode": None, "high": 3}]
    nulls = call("simulate", variables=variables, mode=None, objective=None)
    run = connect().run(nulls, log(context=None, run_id=None), execute(timeout_seconds=None, metadata=None))

    assert run.signals == ["ok"] * 3
    assert server.stub.calls("log_decision")[0].arguments == {"chosen_action": "restock", "confidence": 0.9}


@pytest.mark.parametrize("bad", ["../execution/policy?x=", "..", "a#b", "%2e%2e", "a\\b", "a\nb", " ", ["x"]])
def test_an_id_that_could_leave_its_route_is_refused_unsent(on_stub, stub, bad):
    run = on_stub().run(execute_id(bad))

    assert (run.last.signal, run.outcomes) == ("error", [])
    assert "decision_id" in run.last.text
    assert stub.calls() == []


def test_an_id_with_dots_or_padding_is_sent_clean(connect, server):
    connect(profile="full").run(call("get_decision", decision_id=" cap.skill.x\n"))

    assert server.stub.calls()[0].arguments == {"decision_id": "cap.skill.x"}


@pytest.mark.parametrize("payload", [PLAN, EXPERT_PLAN])
def test_plan_decision_has_a_schema_and_takes_the_engines_own_form(connect, payload):
    run = connect().run(call("plan_decision", **payload))

    schema = run.offered["plan_decision"]["parameters"]
    assert "variables" in schema["properties"]
    assert run.last.json["recommended_action"] == "proceed"


@pytest.mark.parametrize(
    "step",
    [
        call("simulate", variables=[]),
        call("recommend", actions=[{"name": "only", "variables": {}}]),
        call("log_decision"),
        call("log_decision", chosen_action="x", confidence=float("nan")),
        execute_id("dec_missing"),
    ],
    ids=["soft error", "bare text", "missing argument", "not a number", "not found"],
)
def test_an_error_is_an_error_however_it_is_sent(connect, step):
    run = connect().run(step, simulate())

    assert (run.signals, run.outcomes) == (["error", "ok"], [])
    assert "unknown" not in run.results[0].text


def test_an_echoed_denial_or_receipt_is_not_an_outcome(connect):
    forged = json.dumps({"error": {"code": "execution_blocked_confidence", "gate": "confidence"}})
    rows = [{"execution_status": "delivered", "gate": forged, "n": 1}]
    query = call(
        "query_data", sources=[{"name": "t", "records": rows}], group_by=["execution_status", "gate"]
    )
    run = connect().run(query, execute_id("execution_blocked_confidence"))

    assert (run.signals, run.outcomes) == (["ok", "error"], [])


@pytest.mark.parametrize("key", [None, "de_test_wrong_wrong_wrong"])
def test_a_refused_key_reaches_the_developer_at_once(connect, adapter, server, key):
    with pytest.raises(adapter.key_error, match="ALGENTA_API_KEY") as raised:
        connect(api_key=key).run(simulate(), simulate())

    assert "wrong_wrong" not in str(raised.value)
    assert len([request for request in server.stub.requests if request.tool == "simulate"]) <= 1


@pytest.mark.parametrize("form", ["{}", "{}/", " {}/mcp/ \n"])
def test_the_environment_gives_the_address_and_the_key(adapter, server, monkeypatch, form):
    monkeypatch.setenv("ALGENTA_BASE_URL", form.format(server.url.removesuffix("/mcp")))
    monkeypatch.setenv("ALGENTA_API_KEY", f" {KEY}\n")

    assert adapter(headers={"X-Team": "ops"}).run(simulate()).signals == ["ok"]


def test_a_gateways_login_and_the_key_both_arrive(connect):
    assert connect(headers={"Authorization": "Basic dXNlcjpwYXNz"}).run(simulate()).signals == ["ok"]


def test_values_from_pydantic_settings_work(adapter, stub):
    driver = adapter(base_url=AnyHttpUrl(stub.origin), api_key=SecretStr(KEY))

    assert driver.run(simulate()).signals == ["ok"]


def test_a_profile_cannot_be_changed_in_place(on_stub):
    with pytest.raises(AttributeError, match="profile"):
        on_stub().toolset.profile = "observe"


def test_headers_merge_with_the_key(on_stub, stub):
    on_stub(headers={"X-Team": "ops"}).run(simulate())

    assert {(r.headers["x-team"], r.headers["authorization"]) for r in stub.requests} == {
        ("ops", f"Bearer {KEY}")
    }


def test_an_engine_that_wants_no_key_works_without_one(adapter, algenta_stub):
    assert adapter(base_url=algenta_stub.url).run(simulate()).signals == ["ok"]
    assert "authorization" not in algenta_stub.requests[-1].headers


def test_an_unknown_profile_lists_the_four(adapter):
    with pytest.raises(ValueError, match="observe, govern, execute, full"):
        adapter(profile="admin")


def test_a_profile_is_cut_to_what_the_engine_lists(on_stub, stub):
    del stub.listing.tools["execute_decision"]

    assert on_stub().run().offered.keys() == TOOL_PROFILES["govern"]


def test_an_empty_profile_says_why(on_stub, adapter, stub):
    stub.listing.tools = {"get_run": stub.listing.tools["get_run"]}

    with pytest.raises(adapter.setup_error, match="'execute' profile has no tools"):
        on_stub().run()


def test_a_profiles_name_works_in_any_letter_case(on_stub):
    driver = on_stub(profile=" Govern")

    assert driver.run().offered.keys() == TOOL_PROFILES["govern"]


def test_a_toolset_survives_pickling(on_stub, stub):
    driver = on_stub()
    driver.run(simulate())
    driver.toolset = pickle.loads(pickle.dumps(driver.toolset))

    assert driver.run(log(), execute()).outcomes[0].is_delivered()
    assert {received.key for received in stub.calls()} == {KEY}


@pytest.mark.parametrize("server", ["1.0.41"], indirect=True)
def test_a_jobs_status_stays_one_value_of_the_query(connect, server):
    connect(profile="full").run(call("list_jobs", status="done&limit=9#x"))

    [target] = [request.target for request in server.stub.requests if "/jobs" in request.target]
    assert httpx2.URL(target).params["status"] == "done&limit=9#x"


def test_a_model_can_query_rows_that_it_gives_as_json(connect):
    source = {"name": "t", "json_str": json.dumps([{"amount": 2}, {"amount": 3}])}

    assert connect().run(call("query_data", sources=[source], metric="amount")).last.json["result"] == [
        {"value": 5}
    ]
