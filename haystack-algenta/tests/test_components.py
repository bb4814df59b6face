import asyncio

import pytest
from haystack import Pipeline
from haystack.core.errors import PipelineRuntimeError
from haystack_integrations.tools.mcp import MCPInvocationError

from algenta_stub.scripted import HOOK, hide_records, logged
from haystack_algenta import (
    AlgentaDecisionExecutor,
    AlgentaToolCaller,
    AlgentaToolDenied,
    ExecutionBlocked,
    ExecutionReceipt,
    ExecutionUnknown,
    Guardrails,
)


@pytest.fixture(params=["run", "run_async"])
def run(request):
    def run(runnable, *arguments):
        result = getattr(runnable, request.param)(*arguments)
        return asyncio.run(result) if asyncio.iscoroutine(result) else result

    return run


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
