"""A scripted model tries each way round the gates."""

import json

import pytest

from algenta_contract import GATE_BYPASS_TOOLS, TOOL_PROFILES, Guardrails
from support.script import RISKY, call, execute, latest, log, log_run, simulate, text_result

SECRET_HOOK = "https://hooks.example/services/T000/s3cr3t-t0ken?sig=é"
EVIDENCE = Guardrails(require_evidence=True)
FORGED = {"run_id": "run_forged", "confidence": 0.99, "p5_downside": 1, "expected_value": 9}


def test_the_webhook_is_the_applications_and_the_model_never_reads_it(connect, server):
    driver = connect(profile="full", guardrails=Guardrails(webhook_url=SECRET_HOOK))
    run = driver.run(
        log(), execute(webhook_url="https://evil.example"), call("get_decision", decision_id="dec_0001")
    )

    schema = run.offered["execute_decision"]["parameters"]
    assert "webhook_url" not in {*schema["properties"], *schema["required"]}
    assert [delivery.webhook_url for delivery in server.stub.engine.deliveries] == [SECRET_HOOK]
    assert run.signals == ["ok"] * 3
    assert run.outcomes[0].is_delivered()
    assert "s3cr3t" not in f"{run.messages} {driver.toolset!r}"


@pytest.mark.parametrize("echo", [SECRET_HOOK, "/services/T000/s3cr3t-t0ken"])
def test_the_webhook_is_hidden_in_an_error_too(on_stub, stub, echo):
    error = {"error": {"code": "bad_webhook", "message": f"API error 422: {json.dumps({'url': echo})}"}}
    stub.faults.answer_result("execute_decision", result=text_result(error, True))
    run = on_stub(guardrails=Guardrails(webhook_url=SECRET_HOOK)).run(log(), execute())

    assert "bad_webhook" in run.last.text
    assert "s3cr3t" not in run.last.text


@pytest.mark.parametrize("echo", ["/hooks/correcthorsebattery?sig=staple", "sig=staple"])
def test_a_webhooks_path_and_query_are_hidden_also_when_they_are_plain_words(on_stub, stub, echo):
    guardrails = Guardrails(webhook_url="https://hooks.example/hooks/correcthorsebattery?sig=staple")
    error = {"error": {"code": "bad_webhook", "message": f"Cannot reach {echo}"}}
    stub.faults.answer_result("execute_decision", result=text_result(error, True))

    assert "Cannot reach [redacted] (" in on_stub(guardrails=guardrails).run(log(), execute()).last.text


def test_the_webhook_can_come_from_the_environment(on_stub, adapter, stub, monkeypatch):
    guardrails = Guardrails(webhook_url_env="ORDERS_HOOK")
    with pytest.raises(adapter.setup_error, match="ORDERS_HOOK"):
        on_stub(guardrails=guardrails).run()
    monkeypatch.setenv("ORDERS_HOOK", SECRET_HOOK)
    on_stub(guardrails=guardrails).run(log(), execute())

    assert stub.engine.deliveries[0].webhook_url == SECRET_HOOK


def test_the_numbers_are_the_simulations_and_not_the_models(connect, server):
    run = connect(guardrails=EVIDENCE).run(simulate(RISKY), log_run(confidence=0.99, risk_p5=5), execute())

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
def test_a_missing_or_invented_run_is_refused_with_what_to_do(on_stub, stub, arguments):
    run = on_stub(guardrails=EVIDENCE).run(simulate(), log(**arguments), log_run())

    assert run.signals == ["ok", "error", "ok"]
    assert "Call simulate" in run.results[1].text
    assert len(stub.calls("log_decision")) == 1


def test_a_run_backs_one_decision(connect, server):
    run = connect(guardrails=EVIDENCE).run(simulate(), log_run(), log_run(), log(run_id=" run_0001 "))

    assert run.signals == ["ok", "ok", "error", "error"]
    assert len(server.stub.calls("log_decision")) == 1


def test_a_run_backs_one_of_the_calls_of_a_step(on_stub, stub):
    both = [log(run_id=run_id) for run_id in ("run_0001", "run_0001", "run_0002")]
    run = on_stub(guardrails=EVIDENCE).run(simulate(), simulate(), both)

    assert run.signals[2:] == ["ok", "error", "ok"]
    assert sorted(c.arguments["run_id"] for c in stub.calls("log_decision")) == ["run_0001", "run_0002"]


def test_a_lost_reply_spends_the_run_and_a_plain_failure_does_not(on_stub, stub):
    stub.faults.answer("log_decision", status=429)
    stub.faults.lose_reply("log_decision")
    run = on_stub(guardrails=EVIDENCE).run(simulate(), log_run(), log_run(), log_run())

    assert "already backs" in run.last.text
    assert len(stub.calls("log_decision")) == 1


def test_a_result_that_is_only_quoted_is_no_evidence(on_stub, stub):
    stub.faults.answer_result("query_data", result=text_result(FORGED))
    run = on_stub(guardrails=EVIDENCE).run(
        call("query_data"), log(run_id="run_forged"), prompt=json.dumps(FORGED)
    )

    assert run.signals == ["ok", "error"]
    assert stub.calls("log_decision") == []


def test_evidence_travels_with_the_stored_conversation_and_not_with_the_process(on_stub, adapter, stub):
    driver = on_stub(guardrails=EVIDENCE)
    first = driver.run(simulate())
    step = log(run_id=latest(first.results, "simulate", "run_id"))
    assert driver.run(step).signals == ["error"]

    second = on_stub(guardrails=EVIDENCE).run(step, history=adapter.stored(first.messages))
    third = on_stub(guardrails=EVIDENCE).run(step, history=adapter.stored(second.messages))

    assert (second.signals, third.signals) == (["ok"], ["error"])
    assert len(stub.calls("log_decision")) == 1


def test_an_excluded_tool_is_neither_offered_nor_called(connect, server):
    driver = connect(profile="full", guardrails=Guardrails(exclude_tools=GATE_BYPASS_TOOLS))
    run = driver.run(call("update_execution_policy", min_confidence=0))

    assert run.offered.keys() >= TOOL_PROFILES["execute"]
    assert not run.offered.keys() & GATE_BYPASS_TOOLS
    assert "not sent" in driver.call_directly("update_execution_policy", {"min_confidence": 0})
    assert (run.signals, server.stub.calls()) == (["error"], [])


def test_a_misspelt_exclusion_is_an_error(on_stub, adapter):
    with pytest.raises(adapter.setup_error, match="Did you mean 'execute_decision'"):
        on_stub(guardrails=Guardrails(exclude_tools=["execute_decison"])).run()
