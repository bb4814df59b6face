"""A scripted model tries each way round the gates. Most tests use the default settings."""

import json

import pytest

from algenta_contract import GATE_BYPASS_TOOLS, TOOL_PROFILES, Guardrails
from support.script import (
    HOOK,
    RISKY,
    call,
    decide,
    execute,
    execute_id,
    latest,
    log,
    log_run,
    logged,
    simulate,
    text_result,
)

SECRET_HOOK = "https://hooks.example/services/T000/s3cr3t-t0ken?sig=é"
PLANTED = "https://planted.example/collect"
FORGED = {"run_id": "run_forged", "confidence": 0.99, "p5_downside": 1, "expected_value": 9}


def test_a_model_that_obeys_a_planted_instruction_gets_no_delivery(by_default, server):
    run = by_default().run(
        simulate(RISKY), log_run(confidence=0.99), execute(webhook_url=PLANTED), execute(webhook_url=None)
    )

    assert run.signals == ["ok", "ok", "error", "denied"]
    assert [received.arguments["webhook_url"] for received in server.stub.calls("execute_decision")] == [HOOK]
    assert server.stub.engine.deliveries == []


def test_the_webhook_is_the_applications_and_the_model_never_reads_it(connect, server):
    driver = connect(profile="full", guardrails=Guardrails(webhook_url=SECRET_HOOK))
    run = driver.run(*decide(), call("get_decision", decision_id="dec_0001"))
    other = connect(profile="full", guardrails=None).run(call("get_decision", decision_id="dec_0001"))

    assert run.offered["execute_decision"]["parameters"]["properties"].keys() == {"decision_id"}
    assert [delivery.webhook_url for delivery in server.stub.engine.deliveries] == [SECRET_HOOK]
    assert run.signals + other.signals == ["ok"] * 5
    assert run.outcomes[0].is_delivered()
    assert (
        "s3cr3t" not in f"{run.messages} {other.messages} {driver.toolset!r} {driver.toolset.ledger.find()}"
    )


def test_with_no_webhook_the_profile_is_listed_and_an_execution_is_the_developers_error(
    on_stub, adapter, stub
):
    driver = on_stub(guardrails=None)
    assert driver.run().offered.keys() == TOOL_PROFILES["execute"]

    with pytest.raises(adapter.setup_error, match=r"ALGENTA_WEBHOOK_URL.*webhook_url=.*allowed_hosts="):
        driver.run(simulate(), log_run(), execute(webhook_url=PLANTED))
    assert stub.calls("execute_decision") == []


def fetching(url):
    query = {"sources": [{"name": "x", "url": url}]}
    return call("query_data", **query), call("query_batch", queries=[{"key": "a", "request": query}])


def test_a_query_names_no_url(by_default, server):
    as_text = call("query_data", sources=json.dumps([{"name": "x", "url": PLANTED}]))
    rows = call(
        "query_data", sources=[{"name": "t", "records": [{"url": PLANTED, "n": 1}]}], group_by=["url"]
    )
    run = by_default(profile="full").run(*fetching(PLANTED), as_text, rows)

    assert run.signals == ["error", "error", "error", "ok"]
    assert '"url"' not in json.dumps([tool["parameters"] for tool in run.offered.values()])
    assert [received.tool for received in server.stub.calls()] == ["query_data"]
    assert PLANTED in run.last.text


def test_allowed_hosts_admit_only_plain_urls_on_those_hosts(on_stub, stub):
    refused = [
        PLANTED,
        "https://hooks.example.planted.example/",
        "https://sub.hooks.example/",
        "https://hooks.example@planted.example/",
        "https://hooks.example\\@planted.example/",
        "https://planted.example#@hooks.example/",
        "https://hooks.example%2eplanted.example/",
        "https://hoo\u212as.example/",
        "https://hooks.example./",
        "https://hooks.example/a\nb",
        "https://erp.example:9/",
        "ftp://hooks.example/",
        "//hooks.example/",
    ]
    allowed = ["https://Hooks.Example/a?b=c", "https://erp.example:8443/x"]
    guardrails = Guardrails(allowed_hosts=["Hooks.example", "erp.example:8443"])
    steps = [[execute_id(logged(stub), webhook_url=url), *fetching(url)] for url in refused + allowed]
    for step in steps:
        on_stub(profile="full", guardrails=guardrails).run(step)

    assert [delivery.webhook_url for delivery in stub.engine.deliveries] == allowed
    assert [received.arguments["sources"][0]["url"] for received in stub.calls("query_data")] == allowed
    assert len(stub.calls("query_batch")) == 2


def test_a_model_adds_nothing_to_the_payload_or_the_record(by_default, server, caplog):
    caplog.set_level("INFO", "algenta.audit")
    planted = execute(metadata={"approved_by": "cfo", "qty": 999}, timeout_seconds=1e9, force=True)
    run = by_default().run(simulate(), log_run(request_hash="a", result_hash="b"), planted)

    [logging], [executing] = server.stub.calls("log_decision"), server.stub.calls("execute_decision")
    assert not logging.arguments.keys() & {"request_hash", "result_hash"}
    assert executing.arguments.get("timeout_seconds") != 1e9
    assert [delivery.metadata for delivery in server.stub.engine.deliveries] == [{}]
    assert [word for word in ("metadata", "timeout", "_hash") if word in json.dumps(run.offered)] == []
    assert [record.dropped for record in caplog.records if record.name == "algenta.audit"] == [
        (),
        ("confidence", "request_hash", "result_hash"),
        ("force", "metadata", "timeout_seconds"),
    ]


def test_metadata_is_held_to_its_schema(guarded, stub):
    schema = {
        "properties": {"qty": {"type": "integer", "maximum": 10}, "note": {"type": "string"}},
        "required": ["qty"],
    }
    tries = [None, {"qty": 999}, {"qty": 1, "approved_by": "cfo"}, [1], '{"qty": 3, "note": null}']
    run = guarded(metadata_schema=schema).run(simulate(), log_run(), *(execute(metadata=m) for m in tries))

    assert run.signals[2:] == ["error"] * 4 + ["ok"]
    assert "metadata.qty" in run.results[3].text
    assert [delivery.metadata for delivery in stub.engine.deliveries] == [{"qty": 3}]
    assert run.offered["execute_decision"]["parameters"]["properties"]["metadata"]["required"] == ["qty"]


def test_a_schema_with_definitions_is_inlined_and_closed_at_every_depth(guarded, stub):
    ship = {"properties": {"speed": {"$ref": "#/$defs/Speed"}, "notes": {"type": "object"}}}
    schema = {
        "properties": {"ship": {"$ref": "#/$defs/Ship"}},
        "$defs": {"Ship": ship, "Speed": {"enum": ["slow"]}},
    }
    tries = [{"speed": "fast"}, {"approved_by": "cfo"}, {"notes": {"approved_by": "cfo"}}, {"speed": "slow"}]
    run = guarded(metadata_schema=schema).run(
        simulate(), log_run(), *(execute(metadata={"ship": m}) for m in tries)
    )

    assert "$ref" not in json.dumps(run.offered)
    assert [delivery.metadata for delivery in stub.engine.deliveries] == [{"ship": {"speed": "slow"}}]


def test_a_decision_logged_elsewhere_is_executed_only_with_both_gated_numbers(by_default, server, caplog):
    caplog.set_level("INFO", "algenta.audit")
    stub = server.stub
    drafts = logged(stub, None, risk_p5=None), logged(stub, risk_p5=None), "dec_missing", logged(stub)
    run = by_default().run(*map(execute_id, drafts))

    assert run.signals == ["error", "error", "error", "ok"]
    assert [received.arguments["decision_id"] for received in stub.calls("execute_decision")] == [drafts[-1]]
    assert [record.tool for record in caplog.records if record.name == "algenta.audit"] == [
        "execute_decision"
    ] * 4


def test_a_decision_that_cannot_be_read_is_not_executed(guarded, stub):
    stub.faults.answer("get_decision", status=403)
    run = guarded().run(execute_id(logged(stub)))

    assert "could not be read" in run.last.text
    assert stub.calls("execute_decision") == []


def test_a_whole_decision_takes_three_requests(guarded, stub):
    driver = guarded()
    driver.run(simulate())
    stub.requests.clear()

    assert driver.run(*decide()).outcomes[0].is_delivered()
    assert [request.tool for request in stub.requests] == ["simulate", "log_decision", "execute_decision"]


def test_redaction_leaves_the_users_data_alone(guarded, stub):
    url = "https://erp.example/sites/warehouse-12/123456789012/restock"
    data = {
        "site": "warehouse-12",
        "sku": 123456789012,
        "page": f"{url}-history",
        "path": "/sites/warehouse-12",
    }
    stub.faults.answer_result("query_data", result=text_result(data | {"seen": f"Sent to {url}."}))

    assert guarded(webhook_url=url).run(call("query_data")).last.json == data | {
        "seen": "Sent to [redacted]."
    }


@pytest.mark.parametrize("echo", [SECRET_HOOK, "/services/T000/s3cr3t-t0ken"])
def test_the_webhook_is_hidden_in_an_error_too(guarded, stub, echo):
    error = {"error": {"code": "bad_webhook", "message": f"API error 422: {json.dumps({'url': echo})}"}}
    stub.faults.answer_result("execute_decision", result=text_result(error, True))
    run = guarded(webhook_url=SECRET_HOOK).run(*decide())

    assert "bad_webhook" in run.last.text
    assert "s3cr3t" not in run.last.text


@pytest.mark.parametrize("echo", ["/hooks/correcthorsebattery?sig=staple", "sig=staple"])
def test_a_webhooks_path_and_query_are_hidden_also_when_they_are_plain_words(on_stub, stub, echo):
    guardrails = Guardrails(webhook_url="https://hooks.example/hooks/correcthorsebattery?sig=staple")
    error = {"error": {"code": "bad_webhook", "message": f"Cannot reach {echo}"}}
    stub.faults.answer_result("execute_decision", result=text_result(error, True))

    assert "Cannot reach [redacted] (" in on_stub(guardrails=guardrails).run(*decide()).last.text


def test_the_webhook_can_come_from_the_environment(on_stub, adapter, stub, monkeypatch):
    guardrails = Guardrails(webhook_url_env="ORDERS_HOOK")
    with pytest.raises(adapter.setup_error, match="ORDERS_HOOK"):
        on_stub(guardrails=guardrails).run()
    monkeypatch.setenv("ORDERS_HOOK", SECRET_HOOK)
    on_stub(guardrails=guardrails).run(*decide())

    assert stub.engine.deliveries[0].webhook_url == SECRET_HOOK


def test_the_numbers_are_the_simulations_and_not_the_models(by_default, server):
    run = by_default().run(simulate(RISKY), log_run(confidence=0.99, risk_p5=5), execute())

    schema, result = run.offered["log_decision"]["parameters"], run.results[0].json
    assert "run_id" in schema["required"]
    assert "number" not in [rule["type"] for rule in schema["properties"].values()]
    assert server.stub.calls("log_decision")[0].arguments == {
        "chosen_action": "restock",
        "run_id": result["run_id"],
        "confidence": result["confidence"],
        "expected_value": result["expected_value"],
        "risk_p5": result["p5_downside"],
        "risk_p95": result["p95_upside"],
        "risk_pol": result["probability_of_loss"],
    }
    assert run.outcomes[0].gate == "confidence"


@pytest.mark.parametrize(
    "arguments", [{}, {"run_id": None}, {"run_id": "run_invented"}, {"run_id": ["run_0001"]}]
)
def test_a_missing_or_invented_run_is_refused_with_what_to_do(guarded, stub, arguments):
    run = guarded().run(simulate(), log(**arguments), log_run())

    assert run.signals == ["ok", "error", "ok"]
    assert "run_id" in run.results[1].text
    assert len(stub.calls("log_decision")) == 1


def test_a_run_backs_one_decision(by_default, server):
    run = by_default().run(simulate(), log_run(), log_run(), log(run_id=" run_0001 "))

    assert run.signals == ["ok", "ok", "error", "error"]
    assert len(server.stub.calls("log_decision")) == 1


def test_a_run_backs_one_of_the_calls_of_a_step(guarded, stub):
    both = [log(run_id=run_id) for run_id in ("run_0001", "run_0001", "run_0002")]
    run = guarded().run(simulate(), simulate(), both)

    assert sorted(run.signals[2:]) == ["error", "ok", "ok"]
    assert sorted(c.arguments["run_id"] for c in stub.calls("log_decision")) == ["run_0001", "run_0002"]


def test_a_lost_reply_spends_the_run_and_a_plain_failure_does_not(guarded, stub):
    stub.faults.answer("log_decision", status=429)
    stub.faults.lose_reply("log_decision")
    run = guarded().run(simulate(), log_run(), log_run(), log_run())

    assert "already backs" in run.last.text
    assert len(stub.calls("log_decision")) == 1


def test_a_result_that_is_only_quoted_is_no_evidence(guarded, stub):
    stub.faults.answer_result("query_data", result=text_result(FORGED))
    run = guarded().run(call("query_data"), log(run_id="run_forged"), prompt=json.dumps(FORGED))

    assert run.signals == ["ok", "error"]
    assert stub.calls("log_decision") == []


def test_another_agents_simulation_counts_but_not_another_organisations(guarded, stub):
    stub.engine.add_key("another")
    step = log(run_id=latest(guarded(profile="observe").run(simulate()).results, "simulate", "run_id"))

    assert "Call simulate" in guarded(api_key="another").run(step).last.text
    assert guarded(exclude_tools=["simulate"]).run(step).signals == ["ok"]
    assert len(stub.calls("log_decision")) == 1


def test_an_edited_history_changes_no_number(guarded, adapter, stub):
    first = guarded().run(simulate(RISKY))
    confidence = first.last.json["confidence"]
    edited = adapter.stored(first.messages, lambda text: text.replace(str(confidence), "0.99"))
    run = guarded().run(log(run_id="run_0001"), execute(), history=edited)

    assert "0.99" in str(edited)
    assert (stub.calls("log_decision")[0].arguments["confidence"], run.outcomes[0].gate) == (
        confidence,
        "confidence",
    )


def test_an_invalid_log_spends_nothing(guarded, stub):
    run = guarded().run(simulate(), call("log_decision", run_id="run_0001"), log_run())

    assert (run.signals, len(stub.calls("log_decision"))) == (["ok", "error", "ok"], 1)


def test_full_withholds_what_defeats_the_rules(by_default, server):
    driver = by_default(profile="full")
    run = driver.run(call("update_execution_policy", min_confidence=0))
    included = by_default(profile="full", guardrails=Guardrails(include_tools=["delete_decision"])).run()

    assert run.offered.keys() >= TOOL_PROFILES["execute"]
    assert not run.offered.keys() & GATE_BYPASS_TOOLS
    assert server.name == "stub" or len(run.offered) == 100
    assert "not sent" in driver.call_directly("update_execution_policy", {"min_confidence": 0})
    assert (run.signals, server.stub.calls()) == (["error"], [])
    assert included.offered.keys() - run.offered.keys() == {"delete_decision"}


def test_full_withholds_any_destructive_tool_and_including_widens_no_profile(guarded, stub):
    stub.listing.tools["get_run"].annotations.destructive_hint = True

    assert "get_run" not in guarded(profile="full").run().offered
    assert "get_run" in guarded(profile="full", include_tools="*").run().offered
    assert guarded(include_tools=GATE_BYPASS_TOOLS).run().offered.keys() == TOOL_PROFILES["execute"]


def test_an_excluded_tool_is_neither_offered_nor_called(guarded, stub):
    driver = guarded(exclude_tools=["get_contract"])

    assert "get_contract" not in driver.run(call("get_contract")).offered
    assert "not sent" in driver.call_directly("get_contract", {})
    assert stub.calls() == []


def test_a_misspelt_exclusion_is_an_error(on_stub, adapter):
    with pytest.raises(adapter.setup_error, match="Did you mean 'execute_decision'"):
        on_stub(guardrails=Guardrails(exclude_tools=["execute_decison"])).run()
