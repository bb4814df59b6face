import runpy
from pathlib import Path

import pytest
from haystack import Pipeline
from haystack.core.errors import PipelineRuntimeError
from haystack_integrations.tools.mcp import MCPInvocationError

from algenta_stub.scripted import HOOK, SAFE, hide_records, logged, simulate
from haystack_algenta import (
    AlgentaDecisionExecutor,
    AlgentaToolCaller,
    AlgentaToolDenied,
    Caller,
    ExecutionBlocked,
    ExecutionReceipt,
    ExecutionUnknown,
    Guardrails,
)
from haystack_helpers import GO, agent, order


def test_the_executor_emits_exactly_one_outcome(algenta_stub, run):
    executor, decision = AlgentaDecisionExecutor(base_url=algenta_stub.url), logged(algenta_stub)
    outputs = [run(executor, decision, HOOK, {"force": 1}), run(executor, decision, HOOK)]
    logger = AlgentaToolCaller("log_decision", profile="govern", base_url=algenta_stub.url)
    lost = run(logger, {"chosen_action": "reprice", "confidence": 0.9, "risk_p5": 0})["result"]
    algenta_stub.faults.lose_reply("execute_decision")
    hide_records(algenta_stub)
    outputs.append(run(executor, lost["decision_id"], HOOK))

    assert [{name: type(value) for name, value in output.items()} for output in outputs] == [
        {"receipt": ExecutionReceipt},
        {"blocked": ExecutionBlocked},
        {"unknown": ExecutionUnknown},
    ]
    assert [delivery.metadata for delivery in algenta_stub.engine.deliveries] == [{"force": 1}, {}]


def test_the_executor_needs_a_webhook_unless_a_guardrail_sets_it(algenta_stub, run):
    with pytest.raises(MCPInvocationError, match="webhook_url"):
        run(AlgentaDecisionExecutor(base_url=algenta_stub.url), "dec_0001")
    guarded = AlgentaDecisionExecutor(base_url=algenta_stub.url, guardrails=Guardrails(webhook_url=HOOK))
    run(guarded, logged(algenta_stub))

    assert [delivery.webhook_url for delivery in algenta_stub.engine.deliveries] == [HOOK]


def test_a_failure_stops_the_pipeline_before_the_next_component(algenta_stub, run):
    pipeline = Pipeline()
    pipeline.add_component("first", AlgentaToolCaller("query_data", base_url=algenta_stub.url))
    pipeline.add_component("second", AlgentaToolCaller("get_contract", base_url=algenta_stub.url))
    pipeline.connect("first.result", "second.arguments")
    with pytest.raises(PipelineRuntimeError, match="dataset_not_found"):
        run(pipeline, {"first": {"arguments": {"dataset_id": "nope"}}})
    assert algenta_stub.calls("get_contract") == []

    assert run(pipeline, {"first": {"arguments": {}}})["second"]["result"]["engine"] == "algenta-stub"


def test_the_caller_keeps_to_its_profile_and_raises_at_a_denial(algenta_stub, run):
    with pytest.raises(ValueError, match="'observe' profile"):
        AlgentaToolCaller("execute_decision")
    caller = AlgentaToolCaller("execute_decision", profile="execute", base_url=algenta_stub.url)

    with pytest.raises(AlgentaToolDenied, match="confidence"):
        run(caller, {"decision_id": logged(algenta_stub, 0.1), "webhook_url": HOOK, "override_safety": True})


@pytest.fixture
def direct(algenta_stub, monkeypatch):
    """Calls a tool through a component, and gives its result."""
    monkeypatch.setenv("ALGENTA_BASE_URL", algenta_stub.url)
    monkeypatch.setenv("ALGENTA_WEBHOOK_URL", HOOK)
    return lambda tool, **arguments: AlgentaToolCaller(tool, profile="execute").run(arguments)["result"]


@pytest.mark.parametrize(
    ("variables", "verdict", "gate"),
    [
        (SAFE, None, None),
        (SAFE, ("proceed", 0.01), "confidence"),
        (SAFE, ("reject", 0.95), "recommendation"),
        ([{"name": "gain", "low": -900_000, "high": 900_000}], ("proceed", 0.95), "risk_floor"),
    ],
)
def test_a_run_id_alone_brings_its_numbers_to_the_gates(algenta_stub, direct, variables, verdict, gate):
    algenta_stub.engine.verdict = verdict
    simulation = direct("simulate", **simulate(variables).arguments)
    decision = direct("log_decision", chosen_action="restock", run_id=simulation["run_id"])
    [outcome] = AlgentaDecisionExecutor().run(decision["decision_id"]).values()

    assert algenta_stub.calls("log_decision")[0].arguments["risk_p5"] == simulation["p5_downside"]
    assert (getattr(outcome, "gate", None), len(algenta_stub.engine.deliveries)) == (gate, gate is None)


@pytest.mark.parametrize("given", [{}, {"confidence": 0.9}, {"risk_p5": 1}, {"run_id": "run_unseen"}])
def test_a_decision_that_lacks_a_number_is_executed_only_without_require_evidence(
    algenta_stub, direct, given
):
    decision = direct("log_decision", chosen_action="restock", **given)["decision_id"]
    for refused in (AlgentaDecisionExecutor().run, lambda id: direct("execute_decision", decision_id=id)):
        with pytest.raises(MCPInvocationError, match="without the confidence and downside"):
            refused(decision)
    assert algenta_stub.calls("execute_decision") == []

    assert "receipt" in AlgentaDecisionExecutor(guardrails=Guardrails(require_evidence=False)).run(decision)


def test_a_component_raises_if_a_rejection_makes_its_order_wait(algenta_stub, direct, shop):
    tools, caller = shop(require_approval=True), Caller(request_id="ticket-41")
    [pending] = agent(tools, order(100)).run(GO, hook_context={"algenta": caller})["algenta_pending"]
    tools.orders.reject(pending.id, by="grace")
    decision = logged(algenta_stub)
    with pytest.raises(MCPInvocationError, match="waits for a person"):
        AlgentaDecisionExecutor().run(decision, caller=caller)
    with pytest.raises(MCPInvocationError, match="waits for a person"):
        AlgentaToolCaller("execute_decision", profile="execute").run({"decision_id": decision}, caller)

    assert algenta_stub.engine.deliveries == []


def test_the_pipeline_that_0_3_0_documented_prints_the_same(direct, capsys):
    example = Path(__file__).with_name("saved") / "0.3.0" / "pipeline.py"
    runpy.run_path(str(example))

    assert capsys.readouterr().out == example.with_suffix(".txt").read_text()
