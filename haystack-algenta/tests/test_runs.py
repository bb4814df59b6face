"""What a run has of its own, in the ways that only Haystack runs it."""

import asyncio
import json
import threading

import pytest
from haystack import Pipeline
from haystack.components.agents import Agent, State
from haystack.components.generators.chat import MockChatGenerator
from haystack.core.errors import BreakpointException
from haystack.dataclasses import ChatMessage
from haystack.dataclasses.breakpoints import Breakpoint, PipelineSnapshot
from haystack.hooks import hook
from haystack.hooks.human_in_the_loop import (
    AlwaysAskPolicy,
    BlockingConfirmationStrategy,
    ConfirmationHook,
    SimpleConsoleUI,
)
from haystack.tools import SearchableToolset
from haystack.tracing.utils import coerce_tag_value
from haystack.utils import Secret

from algenta_stub import StubServer
from algenta_stub.scripted import (
    HOOK,
    KEY,
    RISKY,
    SAFE,
    Call,
    call,
    decide,
    execute_id,
    hide_records,
    log,
    logged,
    simulate,
)
from algenta_stub.scripted.haystack import scripted, seen_in
from haystack_algenta import (
    AlgentaConfirmationStrategy,
    AlgentaDecisionExecutor,
    AlgentaToolCaller,
    AlgentaToolDenied,
    Caller,
    Guardrails,
    build_algenta_governance_hooks,
)
from haystack_algenta import extract_execution_outcome_from_tool_result as outcome_of
from haystack_helpers import DELEGATE, GO, agent, delegating


def over_a_thousand(pending):
    return pending.expected_value > 1000


def test_a_hook_that_rewrites_results_hides_no_denial_and_is_not_dropped(toolset):
    started = []

    @hook
    def start(state: State):
        started.append(True)

    @hook
    def trim(state: State):
        state.data["messages"] = state.data["messages"][:1]

    steps = simulate(RISKY), log(run_id="run_0001"), execute_id("dec_0001")
    with pytest.raises(AlgentaToolDenied, match="confidence"):
        agent(toolset(), *steps, hooks={"before_run": [start], "after_tool": [trim]}).run(messages=GO)
    assert started == [True]


@pytest.mark.parametrize("form", [lambda tools: tools, list], ids=["toolset", "list"])
def test_a_caller_governs_each_call_without_the_hooks(toolset, algenta_stub, form):
    (tools := toolset(api_key=KEY)).warm_up()
    built = Agent(chat_generator=scripted(call("get_contract"), simulate()), tools=form(tools))
    built.run(messages=GO, hook_context={"algenta": Caller(api_key="adas")})

    assert [received.key for received in algenta_stub.calls()] == ["adas"] * 2


def test_the_rest_of_the_hook_context_is_not_copied(toolset):
    context = {"algenta": Caller(user="ada"), "socket": threading.Lock()}
    result = agent(toolset(), call("get_contract")).run(messages=GO, hook_context=context)

    assert seen_in(result["messages"])[0].signal == "ok"
    assert [key for key in result if key.startswith("algenta")] == []


@pytest.mark.parametrize("caller", [None, {"user": "ada"}])
def test_anything_but_a_caller_is_an_error(toolset, algenta_stub, caller):
    with pytest.raises(ValueError, match="must be a Caller"):
        agent(toolset(), call("get_contract")).run(messages=GO, hook_context={"algenta": caller})


def test_two_engines_serve_one_agent_by_prefix(toolset, algenta_stub):
    with StubServer() as other:
        tools = [toolset(prefix="eu"), toolset(prefix="us", base_url=other.url)]
        on_us = [
            Call(f"us_{c.tool}", c.arguments)
            for c in (log(run_id="run_0001"), execute_id(logged(other, 0.1)))
        ]
        context = {"algenta": Caller(api_key="shared"), "algenta_us": Caller(api_key="own")}
        with pytest.raises(AlgentaToolDenied, match="confidence") as raised:
            agent(tools, Call("eu_simulate", simulate().arguments), *on_us).run(
                messages=GO, hook_context=context
            )

    assert [seen.signal for seen in seen_in(raised.value.messages)] == ["ok", "error", "ok"]
    assert outcome_of(raised.value.messages[-1]).gate == "confidence"
    assert (algenta_stub.calls()[0].key, other.calls("execute_decision")[0].key) == ("shared", "own")


def test_a_secret_is_read_again_when_it_changes(toolset, algenta_stub, monkeypatch):
    monkeypatch.setenv("ROTATED", "old")
    (tools := toolset(api_key=Secret.from_env_var("ROTATED"))).warm_up()
    tools[0].invoke()
    monkeypatch.setenv("ROTATED", "new")
    tools[0].invoke()

    assert [received.key for received in algenta_stub.calls()] == ["old", "new"]


def test_a_run_ends_at_a_pending_execution_and_goes_on_with_the_answer(toolset, algenta_stub):
    tools = toolset(guardrails=Guardrails(require_approval=True))
    pipeline = Pipeline()
    pipeline.add_component("agent", agent(tools, *decide(), call("get_contract")))
    paused = pipeline.run({"messages": GO})["agent"]
    assert (paused["exit_reason"], algenta_stub.calls("get_contract")) == ("algenta_pending", [])

    message = asyncio.run(tools.approve_async(paused["algenta_pending"][0].model_dump_json(), by="grace"))
    result = pipeline.run({"messages": [*paused["messages"], message]})["agent"]

    assert outcome_of(ChatMessage.from_dict(message.to_dict())).is_delivered()
    assert (result["last_message"].text, "algenta_pending" in result) == ("Done.", False)


def test_an_approval_function_is_saved_by_name(toolset):
    pipeline = Pipeline()
    tools = toolset(
        guardrails=Guardrails(require_approval=over_a_thousand), prefix="eu", tool_names=["simulate"]
    )
    strategy = BlockingConfirmationStrategy(
        confirmation_policy=AlwaysAskPolicy(), confirmation_ui=SimpleConsoleUI()
    )
    asking = ConfirmationHook({"execute_decision": AlgentaConfirmationStrategy(toolset(), strategy)})
    hooks = build_algenta_governance_hooks({"before_tool": [asking]})
    pipeline.add_component(
        "agent", Agent(chat_generator=MockChatGenerator("Done."), tools=tools, hooks=hooks)
    )
    saved = pipeline.dumps()

    assert "over_a_thousand" in saved
    assert Pipeline.loads(saved, allowed_modules=["haystack_algenta", __name__]).dumps() == saved


def test_a_pipeline_resumed_from_a_snapshot_orders_nothing_again(toolset, algenta_stub, monkeypatch):
    monkeypatch.setenv("HAYSTACK_DESERIALIZATION_ALLOWLIST", "algenta_contract")
    pipeline = Pipeline()
    pipeline.add_component("agent", agent(toolset(guardrails=Guardrails(max_executions=1)), *decide()))
    inputs = {"messages": GO, "hook_context": {"algenta": Caller(request_id="order-7")}}
    with pytest.raises(BreakpointException) as raised:
        pipeline.run(inputs, break_point=Breakpoint("agent"))
    stored = json.dumps(raised.value.pipeline_snapshot.to_dict())
    for _ in range(2):
        pipeline.get_component("agent").chat_generator = scripted(*decide())
        pipeline.run({}, pipeline_snapshot=PipelineSnapshot.from_dict(json.loads(stored)))

    assert (len(algenta_stub.calls("log_decision")), len(algenta_stub.engine.deliveries)) == (2, 1)


def test_components_take_the_applications_numbers_and_honour_a_fixed_webhook(toolset, algenta_stub):
    logger = AlgentaToolCaller("log_decision", profile="govern", base_url=algenta_stub.url)
    executor = AlgentaDecisionExecutor(base_url=algenta_stub.url)
    decision = logger.run({"chosen_action": "restock", "confidence": 0.8, "risk_p5": 0})["result"][
        "decision_id"
    ]
    with pytest.raises(Exception, match="application sets the webhook"):
        executor.run(decision, "https://hooks.example/staging")
    executor.run(decision, metadata={"qty": 3}, caller=Caller(user="ada"))

    assert [(sent.webhook_url, sent.metadata) for sent in algenta_stub.engine.deliveries] == [
        (HOOK, {"qty": 3})
    ]
    assert [(entry.outcome, entry.user) for entry in executor.ledger.find()] == [
        ("ok", None),
        ("delivered", "ada"),
    ]


def test_a_sub_agents_denial_pending_and_unknown_reach_the_run_that_delegated(toolset, algenta_stub):
    with pytest.raises(AlgentaToolDenied, match="confidence"):
        delegating(agent(toolset(), *decide(RISKY))).run(messages=GO)
    paused = delegating(agent(toolset(guardrails=Guardrails(require_approval=True)), *decide())).run(
        messages=GO
    )
    assert [pending.action for pending in paused["algenta_pending"]] == ["restock"]

    algenta_stub.faults.lose_reply("execute_decision")
    hide_records(algenta_stub)
    toolset().orders.reject(paused["algenta_pending"][0].id, by="grace")
    variables = [SAFE[:1], [SAFE[0] | {"high": 1600}]]
    sub_agent = agent(toolset())

    def again(_):
        sub_agent.chat_generator = scripted(*decide(variables.pop()))
        return DELEGATE

    delegating(sub_agent, again, again).run(messages=GO)
    assert (len(algenta_stub.calls("log_decision")), len(algenta_stub.engine.deliveries)) == (4, 1)


def test_a_caller_under_another_key_is_an_error(toolset):
    with pytest.raises(ValueError, match="under 'caller'"):
        agent(toolset(), simulate()).run(messages=GO, hook_context={"caller": Caller(user="ada")})


def test_a_toolset_inside_another_shows_a_trace_no_webhook(toolset):
    nested = SearchableToolset(toolset(guardrails=Guardrails(webhook_url=HOOK)))

    assert (HOOK in str(nested.to_dict()), HOOK in coerce_tag_value(nested)) == (False, False)


def test_a_setting_cannot_be_changed_in_place(toolset):
    with pytest.raises(AttributeError, match="guardrails"):
        toolset().guardrails = Guardrails(require_approval=True)
    with pytest.raises(AttributeError, match="Build another AlgentaDecisionExecutor"):
        AlgentaDecisionExecutor().guardrails = Guardrails(max_executions=1)


def test_a_component_and_the_orders_take_nothing_but_a_caller(toolset):
    with pytest.raises(ValueError, match="must be a Caller"):
        AlgentaDecisionExecutor().run("dec_0001", caller={"user": "ada"})
    with pytest.raises(ValueError, match="must be a Caller"):
        toolset().orders.find(caller={"user": "ada"})
