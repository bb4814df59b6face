import contextlib
import json
from pathlib import Path

import pytest
from haystack import Pipeline, tracing
from haystack.components.agents import Agent
from haystack.components.generators.chat import MockChatGenerator
from haystack.core.errors import PipelineRuntimeError
from haystack.dataclasses import ChatMessage
from haystack.tracing.utils import coerce_tag_value
from haystack.utils import Secret

from algenta_stub import StubServer
from algenta_stub.scripted import HOOK, KEY, RISKY, execute, log_run, logged, simulate
from algenta_stub.scripted.haystack import scripted
from haystack_algenta import (
    AlgentaDecisionExecutor,
    AlgentaToolCaller,
    AlgentaToolDenied,
    AlgentaToolset,
    Caller,
    ExecutionBlocked,
    ExecutionReceipt,
    ExecutionUnknown,
    Guardrails,
    build_algenta_governance_hooks,
    extract_execution_outcome_from_tool_result,
)

SAVED = Path(__file__).with_name("saved")
ALLOWED = ["haystack_algenta"]


def pipeline_of(**settings):
    pipeline = Pipeline()
    toolset = AlgentaToolset(profile="execute", **settings)
    hooks = build_algenta_governance_hooks()
    pipeline.add_component(
        "agent", Agent(chat_generator=MockChatGenerator("Done."), tools=toolset, hooks=hooks)
    )
    pipeline.add_component("caller", AlgentaToolCaller("get_contract", **settings))
    pipeline.add_component("executor", AlgentaDecisionExecutor(**settings))
    return pipeline


def inputs(stub):
    return {"messages": [ChatMessage.from_user("Go.")], "decision_id": logged(stub)}


def test_a_saved_pipeline_loads_with_the_engine_down_and_is_governed(monkeypatch):
    pipeline = Pipeline.loads((SAVED / "pipeline.yaml").read_text(), allowed_modules=ALLOWED)
    pipeline.get_component("agent").chat_generator = scripted(
        simulate(RISKY), log_run(), execute(override_safety=True, webhook_url=None)
    )
    with StubServer(api_key=KEY) as stub:
        for name, value in {
            "ALGENTA_BASE_URL": stub.url,
            "ALGENTA_API_KEY": KEY,
            "HOOK": f"{HOOK}/own",
        }.items():
            monkeypatch.setenv(name, value)
        with pytest.raises(PipelineRuntimeError) as raised:
            pipeline.run(inputs(stub))
        assert "receipt" in pipeline.get_component("executor").run(logged(stub))
        assert pipeline.get_component("caller").run()["result"]["engine"] == "algenta-stub"

    assert isinstance(raised.value.__cause__, AlgentaToolDenied)
    assert {delivery.webhook_url for delivery in stub.engine.deliveries} == {f"{HOOK}/own"}
    assert {request.headers["x-team"] for request in stub.requests} == {"ops"}


def test_saved_messages_keep_their_outcomes():
    messages = map(ChatMessage.from_dict, json.loads((SAVED / "messages.json").read_text()))
    outcomes = filter(None, map(extract_execution_outcome_from_tool_result, messages))

    assert [type(outcome) for outcome in outcomes] == [ExecutionReceipt, ExecutionBlocked, ExecutionUnknown]


def test_every_setting_survives_saving():
    settings = {
        "base_url": "https://engine.example",
        "api_key": Secret.from_env_var("OTHER_KEY"),
        "headers": {"X-Team": "ops", "X-Token": Secret.from_env_var("TOKEN")},
        "connection_timeout": 1,
        "invocation_timeout": 2,
        "max_reply_bytes": 3,
        "guardrails": Guardrails(webhook_url=HOOK, require_evidence=True, exclude_tools={"recommend"}),
    }
    saved = pipeline_of(**settings).dumps()

    assert Pipeline.loads(saved, allowed_modules=ALLOWED).dumps() == saved
    for text in (
        "engine.example",
        "OTHER_KEY",
        "TOKEN",
        "max_reply_bytes: 3",
        "ALGENTA_WEBHOOK_URL",
        "recommend",
    ):
        assert saved.count(text) == 3
    assert HOOK not in saved


def test_mappings_survive_saving():
    outputs = {"simulate": {"runs": {"source": "run_id", "handler": tracing.utils.coerce_tag_value}}}
    texts = {**outputs, "recommend": {"handler": coerce_tag_value}}
    toolset = AlgentaToolset(
        inputs_from_state={"simulate": {"n": "n_simulations"}},
        outputs_to_state=outputs,
        outputs_to_string=texts,
    )
    loaded = AlgentaToolset.from_dict(json.loads(json.dumps(toolset.to_dict())))

    assert (loaded.inputs_from_state, loaded.outputs_to_state) == (toolset.inputs_from_state, outputs)
    assert loaded.outputs_to_string == texts


class Recorder(tracing.Tracer, tracing.Span):
    def __init__(self):
        self.tags = []

    @contextlib.contextmanager
    def trace(self, operation_name, tags=None, parent_span=None):
        self.set_tags(tags or {})
        yield self

    def current_span(self):
        return self

    def set_tag(self, key, value):
        self.tags.append((key, coerce_tag_value(value)))

    set_content_tag = set_tag


@pytest.mark.parametrize("wrap", [str, Secret.from_token])
def test_a_secret_given_as_text_is_in_no_yaml_repr_or_trace(algenta_stub, wrap, tmp_path):
    secrets = {
        "api_key": wrap(KEY),
        "headers": {"X-Token": wrap(KEY)},
        "base_url": f"{algenta_stub.url}?key={KEY}",
        "ledger_url": wrap(f"sqlite:///{tmp_path / KEY}"),
        "guardrails": Guardrails(webhook_url=HOOK),
    }
    pipeline, recorder = pipeline_of(**secrets), Recorder()
    tracing.enable_tracing(recorder)
    try:
        caller = Caller(user="ada", api_key=KEY, guardrails=Guardrails(webhook_url=HOOK))
        pipeline.run(inputs(algenta_stub) | {"hook_context": {"algenta": caller}})
    finally:
        tracing.disable_tracing()
    toolset = pipeline.get_component("agent").tools

    assert "AlgentaToolset" in str(recorder.tags)
    assert HOOK not in str(recorder.tags)
    assert KEY not in f"{pipeline.dumps()} {pipeline!r} {vars(toolset)} {recorder.tags}"
    with pytest.raises(ValueError, match="ALGENTA_BASE_URL"):
        AlgentaToolset.from_dict(toolset.to_dict()).warm_up()
