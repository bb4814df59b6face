import contextlib
import json
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from haystack import Pipeline, tracing
from haystack.components.agents import Agent
from haystack.components.generators.chat import MockChatGenerator
from haystack.core.errors import BreakpointException, DeserializationError, PipelineRuntimeError
from haystack.dataclasses import ChatMessage
from haystack.dataclasses.breakpoints import Breakpoint, PipelineSnapshot
from haystack.hooks.human_in_the_loop import ConfirmationUIResult, SimpleConsoleUI
from haystack.tools import SearchableToolset
from haystack.tracing.utils import coerce_tag_value
from haystack.utils import Secret
from pydantic import BaseModel, Field

from algenta_stub import StubServer
from algenta_stub.scripted import HOOK, KEY, RISKY, Call, decide, execute, log_run, logged, simulate
from algenta_stub.scripted.haystack import scripted
from haystack_algenta import (
    AlgentaDecisionExecutor,
    AlgentaReply,
    AlgentaToolCaller,
    AlgentaToolDenied,
    AlgentaToolset,
    Budget,
    Caller,
    ExecutionBlocked,
    ExecutionReceipt,
    ExecutionUnknown,
    Guardrails,
    PendingExecution,
    build_algenta_governance_hooks,
    extract_execution_outcome_from_tool_result,
)
from haystack_helpers import GO, agent, delivered, order, restock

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


@pytest.fixture
def allow(monkeypatch):
    return lambda module: monkeypatch.setenv("HAYSTACK_DESERIALIZATION_ALLOWLIST", module)


class Note(BaseModel):
    price: Decimal = Field(le=500)


def saved_agent(tools):
    pipeline = Pipeline()
    hooks = build_algenta_governance_hooks()
    pipeline.add_component(
        "agent", Agent(chat_generator=MockChatGenerator("Done."), tools=tools, hooks=hooks)
    )
    return pipeline.dumps()


def test_actions_a_schema_class_a_budget_and_durations_are_saved(shop, algenta_stub):
    tools = shop(
        metadata_schema=Note,
        budget=Budget(500, per=timedelta(hours=6)),
        duplicate_window=timedelta(0),
        max_age=timedelta(minutes=90),
        webhook_timeout=timedelta(seconds=20),
    )
    saved = saved_agent(tools)
    loaded = Pipeline.loads(saved, allowed_modules=[*ALLOWED, "haystack_helpers", __name__])
    own = loaded.get_component("agent").tools
    agent(own, order(100), order(101)).run(GO)

    assert "- haystack_helpers.restock" in saved
    assert (loaded.dumps(), own.guardrails) == (saved, tools.guardrails)
    assert delivered(algenta_stub) == [100]


@pytest.mark.parametrize("allowed", ["haystack_helpers", __name__])
def test_haystacks_allow_list_holds_for_an_action_and_a_schema(shop, allowed):
    with pytest.raises(DeserializationError, match="allow"):
        Pipeline.loads(saved_agent(shop(metadata_schema=Note)), allowed_modules=[*ALLOWED, allowed])


def test_text_webhooks_are_saved_as_the_names_of_variables_that_must_be_set(
    toolset, algenta_stub, monkeypatch
):
    tools = toolset(guardrails=Guardrails(webhooks={"shop": f"{HOOK}/s3cret", "refunds": f"{HOOK}/r"}))
    saved = saved_agent(SearchableToolset(tools))
    loaded = Pipeline.loads(saved, allowed_modules=ALLOWED).get_component("agent").tools
    assert HOOK not in saved
    with pytest.raises(ValueError, match="ALGENTA_WEBHOOK_URL_"):
        loaded.warm_up()

    for name in ("SHOP", "REFUNDS"):
        monkeypatch.setenv(f"ALGENTA_WEBHOOK_URL_{name}", f"{HOOK}/{name}")
    agent(loaded, *decide(destination="shop")).run(GO)
    assert [delivery.webhook_url for delivery in algenta_stub.engine.deliveries] == [f"{HOOK}/SHOP"]


def ours_in(value):
    """Each dict that one of our `from_dict`s is given."""
    if isinstance(value, dict) and str(value.get("type")).startswith("haystack_algenta."):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from ours_in(inner)


def test_a_misplaced_guardrails_is_refused_wherever_it_reaches_us():
    saved = Pipeline.loads((SAVED / "0.3.0/pipeline.yaml").read_text(), allowed_modules=ALLOWED).to_dict()
    refused = 0
    for number in range(len(list(ours_in(saved)))):
        for depth in ("beside", "inside", "api_key", "headers"):
            copy = json.loads(json.dumps(saved))
            place = list(ours_in(copy))[number]
            settings = place.get("data", place.get("init_parameters"))
            takes_guardrails = "guardrails" in settings
            if depth != "beside" and takes_guardrails == (depth == "inside"):
                continue
            if depth == "headers":
                settings["headers"] = {"X-Team": "ops"}
            {"beside": place, "inside": settings, **settings}[depth]["guardrails"] = {"max_executions": 1}
            with pytest.raises(DeserializationError) as raised:
                Pipeline.from_dict(copy, allowed_modules=ALLOWED)
            assert "Check its indentation" in str(raised.value.__cause__)
            refused += 1

    assert refused == 4 * 3 + 3 * 2  # Four have settings. The strategy and the two hooks have none.


def test_a_guardrail_that_slipped_out_of_its_block_is_refused():
    saved = AlgentaToolset().to_dict()
    saved["data"]["require_approval"] = True
    with pytest.raises(ValueError, match="require_approval does not belong"):
        AlgentaToolset.from_dict(saved)


def test_a_pipeline_of_0_3_0_loads_and_asks_before_it_orders(toolset, algenta_stub, monkeypatch):
    monkeypatch.setenv("ALGENTA_BASE_URL", algenta_stub.url)
    answers = [ConfirmationUIResult(action="confirm")]
    monkeypatch.setattr(SimpleConsoleUI, "get_user_confirmation", lambda *question: answers.pop())
    pipeline = Pipeline.loads((SAVED / "0.3.0/pipeline.yaml").read_text(), allowed_modules=ALLOWED)
    built = pipeline.get_component("agent")
    built.chat_generator = scripted(
        Call("eu_simulate", simulate().arguments),
        Call("eu_log_decision", {"chosen_action": "restock", "run_id": "run_0001"}),
        Call("eu_execute_decision", {"decision_id": "dec_0001", "metadata": {"quantity": 3}}),
    )

    assert (built.run(GO)["run"], answers) == ("run_0001", [])
    assert [(d.webhook_url, d.metadata) for d in algenta_stub.engine.deliveries] == [
        (f"{HOOK}/eu", {"quantity": 3})
    ]


def test_messages_of_0_3_0_keep_their_outcomes_and_go_on(shop, algenta_stub):
    messages = list(map(ChatMessage.from_dict, json.loads((SAVED / "0.3.0/messages.json").read_text())))
    outcomes = filter(None, map(extract_execution_outcome_from_tool_result, messages))
    result = agent(shop(), order(5)).run([*messages, *GO])

    assert [type(outcome) for outcome in outcomes] == [ExecutionReceipt, ExecutionBlocked, ExecutionReceipt]
    assert (list(AlgentaReply.of(result).orders.values()), delivered(algenta_stub)) == (["delivered"], [5])


def resume(text, tools, *steps):
    """Resumes a snapshot, and gives the `hook_context` that its Agent got."""
    contexts = []

    class Look:
        def run(self, state):
            contexts.append(state.data["hook_context"])

    pipeline = Pipeline()
    pipeline.add_component("agent", agent(tools, *steps, hooks={"before_run": [Look()]}))
    pipeline.run({}, pipeline_snapshot=PipelineSnapshot.from_dict(json.loads(text)))
    return contexts[0]


def snapshot_of(tools, **inputs):
    pipeline = Pipeline()
    pipeline.add_component("agent", agent(tools))
    with pytest.raises(BreakpointException) as raised:
        pipeline.run({"messages": GO, **inputs}, break_point=Breakpoint("agent"))
    return json.dumps(raised.value.pipeline_snapshot.to_dict())


def test_a_snapshot_of_0_3_0_resumes_for_its_caller(shop, algenta_stub, allow):
    allow("algenta_contract")
    context = resume((SAVED / "0.3.0/snapshot.json").read_text(), shop(), order(1), order(2))

    assert list(map(type, context.values())) == [Caller, ExecutionReceipt, ExecutionBlocked, PendingExecution]
    assert (delivered(algenta_stub), algenta_stub.engine.deliveries[0].metadata["shop"]) == ([1], 7)


def test_a_new_snapshot_keeps_a_caller_a_receipt_and_a_pending_order(shop, allow):
    allow("algenta_contract")
    tools = shop(require_approval=lambda pending: pending.amount > 100)
    reply = AlgentaReply.of(agent(tools, order(1), order(100)).run(GO))
    limits = Guardrails(require_approval=False, budget=Budget(900), max_age=timedelta(hours=1))
    values = {"receipt": reply.receipts[0], "pending": reply.pending[0], "order": tools.orders.find()[0]}
    caller = Caller(user="ada", tenant="acme", guardrails=limits, metadata={"shop": 7})
    context = resume(snapshot_of(tools, hook_context={"algenta": caller, **values}), tools, order(200))

    assert context.pop("algenta").to_dict() == caller.to_dict()
    assert context == values
    assert [one.status for one in tools.orders.find(tenant="acme")] == ["delivered"]


@pytest.mark.parametrize("actions", [[], [restock]], ids=["three calls", "action"])
def test_a_snapshot_that_is_resumed_twice_orders_once_by_default(toolset, algenta_stub, actions):
    text = snapshot_of(toolset(actions=actions))
    for _ in range(2):
        resume(text, toolset(actions=actions), *([order(1)] if actions else decide()))

    assert len(algenta_stub.engine.deliveries) == 1
