"""The ledger and approval, in the ways that only Pydantic AI runs a toolset."""

import asyncio
import time
from dataclasses import replace

import httpx2
import pytest
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRetry,
    ToolApproved,
    UnexpectedModelBehavior,
    UserError,
    capture_run_messages,
)
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.mcp import MCPToolset

from algenta_stub.scripted import (
    HOOK,
    RISKY,
    call,
    decide,
    execute,
    execute_id,
    hide_records,
    log,
    logged,
    simulate,
)
from algenta_stub.scripted.pydantic_ai import run_agent, scripted
from pydantic_ai_algenta import AlgentaToolset, Caller, ExecutionUnknown, Guardrails, execution_outcomes


@pytest.fixture
def toolset(algenta_stub, monkeypatch):
    monkeypatch.setenv("ALGENTA_WEBHOOK_URL", HOOK)
    return AlgentaToolset(base_url=algenta_stub.url, profile="execute")


def test_a_sibling_that_ends_the_run_loses_no_delivery(toolset, algenta_stub):
    held = algenta_stub.faults.delay_reply("execute_decision", seconds=600)

    async def stubborn():
        await asyncio.to_thread(held.reached.wait, 60)
        raise ModelRetry("No.")

    step = [execute_id(logged(algenta_stub)), call("stubborn")]
    with capture_run_messages() as messages, pytest.raises(UnexpectedModelBehavior):
        run_agent(toolset, step, tools=[stubborn], retries=0)
    held.release.set()
    deadline = time.monotonic() + 60
    while not toolset.ledger.find(outcome="delivered") and time.monotonic() < deadline:
        time.sleep(0.01)

    assert [(type(o), o.decision_id) for o in execution_outcomes(messages)] == [
        (ExecutionUnknown, "dec_0001")
    ]
    assert [entry.outcome for entry in toolset.ledger.find(decision_id="dec_0001")] == ["delivered"]


def test_trimming_the_history_makes_the_rules_forget_nothing(toolset, algenta_stub):
    algenta_stub.faults.lose_reply("execute_decision")
    hide_records(algenta_stub)
    steps = [[simulate(), log(run_id=f"run_000{n}"), execute_id(f"dec_000{n}")] for n in (1, 2)]
    trim = ProcessHistory(lambda messages: messages[:1])
    run_agent(toolset, *steps[0], *steps[1], capabilities=[trim])

    assert (len(algenta_stub.calls("log_decision")), len(algenta_stub.engine.deliveries)) == (2, 1)


def test_a_sub_agents_simulation_counts_and_its_delivery_is_on_record(toolset):
    async def delegate(job: str):
        steps = {"simulate": [simulate()], "execute": [execute_id("dec_0001")]}[job]
        await Agent(scripted(*steps), toolsets=[toolset]).run("Go.")

    steps = call("delegate", job="simulate"), log(run_id="run_0001"), call("delegate", job="execute")
    result = run_agent(toolset, *steps, tools=[delegate])

    assert execution_outcomes(result.all_messages()) == []
    assert [entry.outcome for entry in toolset.ledger.find(run_id="run_0001")] == ["ok", "ok", "delivered"]


def test_a_call_id_that_comes_again_is_another_call(toolset, algenta_stub):
    for _ in range(2):
        model = scripted(simulate(), simulate(), call_id="call_0")
        asyncio.run(Agent(model, toolsets=[toolset]).run("Go."))

    assert len(algenta_stub.calls("simulate")) == 4


def test_the_frameworks_own_ids_are_the_defaults(toolset):
    agent = Agent(scripted(simulate()), toolsets=[toolset])
    asyncio.run(agent.run("Go.", user_id="ada", conversation_id="chat-1"))

    assert [(entry.user, entry.request_id) for entry in toolset.ledger.find()] == [("ada", "chat-1")]


def test_a_caller_function_that_finds_nobody_sends_nothing(toolset, algenta_stub):
    for caller in (lambda ctx: None, lambda ctx: Caller(api_key=None)):
        with pytest.raises(UserError):
            run_agent(replace(toolset, caller=caller), simulate())

    assert algenta_stub.requests == []


def paused_at(toolset, *steps, guardrails=None):
    asking = replace(toolset, guardrails=guardrails or Guardrails(require_approval=True))
    agent = Agent(scripted(*steps), toolsets=[asking], output_type=[str, DeferredToolRequests])
    paused = asyncio.run(agent.run("Go."))

    def resume(answer, **options):
        results = DeferredToolResults(approvals={paused.output.approvals[0].tool_call_id: answer}, **options)
        return asyncio.run(agent.run(message_history=paused.all_messages(), deferred_tool_results=results))

    return paused, resume


def test_an_approval_of_what_was_never_shown_asks_again(toolset, algenta_stub):
    other = logged(algenta_stub)
    _, resume = paused_at(toolset, *decide())
    result = resume(ToolApproved(override_args={"decision_id": other}))

    assert [asked["algenta_pending"].decision_id for asked in result.output.metadata.values()] == [other]
    assert algenta_stub.calls("execute_decision") == []


@pytest.mark.parametrize(
    ("edits", "states"),
    [
        ([5], [(100, "expired"), (5, "delivered")]),
        ([80, 80], [(100, "expired"), (80, "delivered")]),
        ([80, False], [(100, "expired"), (80, "rejected")]),
        ([80, True], [(100, "expired"), (80, "expired"), (100, "pending")]),
        ([80, True, True], [(100, "expired"), (80, "expired"), (100, "delivered")]),
    ],
    ids=str,
)
def test_an_edit_withdraws_the_order_and_only_what_was_shown_last_is_approved(toolset, edits, states):
    guardrails = Guardrails(
        require_approval=lambda pending: pending.arguments["qty"] > 10,
        metadata_schema={"properties": {"qty": {"type": "integer"}}},
    )
    asking = replace(toolset, guardrails=guardrails)
    model = scripted(*decide(metadata={"qty": 100}))
    agent = Agent(model, toolsets=[asking], output_type=[str, DeferredToolRequests])
    result = asyncio.run(agent.run("Go."))
    for edit in edits:
        [asked] = result.output.approvals
        edited = ToolApproved(override_args=asked.args | {"metadata": {"qty": edit}})
        results = DeferredToolResults(
            approvals={asked.tool_call_id: edit if isinstance(edit, bool) else edited},
            answered_by={asked.tool_call_id: "grace"},
        )
        result = asyncio.run(agent.run(message_history=result.all_messages(), deferred_tool_results=results))

    orders = asking.orders.find()
    assert [(order.arguments["qty"], order.status) for order in orders] == states
    if len(edits) > 1 and orders[-1].status != "pending":
        assert (orders[-1].approved_by or orders[-1].rejected_by) == "grace"


def test_the_limit_outlasts_the_approval_of_an_order_that_an_earlier_run_was_denied(toolset, algenta_stub):
    algenta_stub.engine.verdict = ("proceed", 0.6)
    run_agent(replace(toolset, guardrails=Guardrails()), *decide())
    algenta_stub.engine.policy.min_confidence = 0.1
    guardrails = Guardrails(require_approval=True, max_executions=1)
    _, resume = paused_at(toolset, *decide(), *decide(RISKY), guardrails=guardrails)

    assert "The limit of 1" in str(resume(True).new_messages())


def test_a_rejection_finds_its_own_entry_under_another_name_and_a_reused_call_id(toolset, algenta_stub):
    asking = replace(toolset, guardrails=Guardrails(require_approval=True)).renamed(
        {"go": "execute_decision"}
    )
    agent = Agent(toolsets=[asking], output_type=[str, DeferredToolRequests])
    first, _ = (
        asyncio.run(
            agent.run("Go.", model=scripted(call("go", decision_id=logged(algenta_stub)), call_id="c"))
        )
        for _ in range(2)
    )
    results = DeferredToolResults(approvals={"c": False})
    asyncio.run(
        agent.run(message_history=first.all_messages(), deferred_tool_results=results, model=scripted())
    )

    assert [(e.decision_id, e.outcome) for e in toolset.ledger.find()] == [
        ("dec_0001", "rejected"),
        ("dec_0002", "pending"),
    ]


def test_the_limit_counts_an_approved_execution_in_the_run_that_goes_on(toolset, algenta_stub):
    large, small = logged(algenta_stub, expected_value=9), logged(algenta_stub, expected_value=1)
    guardrails = Guardrails(require_approval=lambda pending: pending.expected_value > 5, max_executions=1)
    _, resume = paused_at(toolset, execute_id(large), execute_id(small), guardrails=guardrails)
    resume(True)

    assert [delivery.decision_id for delivery in algenta_stub.engine.deliveries] == [large]


def test_delegating_again_after_an_unknown_orders_nothing(toolset, algenta_stub):
    async def delegate():
        await Agent(scripted(*decide()), toolsets=[toolset]).run("Go.")

    async def two_runs():
        await Agent(scripted(call("delegate"), call("delegate")), toolsets=[toolset], tools=[delegate]).run(
            "Go."
        )
        assert len(algenta_stub.engine.deliveries) == 1
        await delegate()  # A later run's twin is held back too, but not its other orders.
        assert len(algenta_stub.engine.deliveries) == 1
        coffee = call("log_decision", chosen_action="Order coffee", run_id="run_0004")
        other = simulate(), coffee, execute(webhook_url=None)
        await Agent(scripted(*other), toolsets=[toolset]).run("Go.")

    algenta_stub.faults.lose_reply("execute_decision")
    hide_records(algenta_stub)
    asyncio.run(two_runs())

    assert len(algenta_stub.engine.deliveries) == 2


def test_users_who_share_an_organisation_are_kept_apart_by_their_tenant_and_not_by_their_login(algenta_stub):
    toolset = AlgentaToolset(
        base_url=algenta_stub.url,
        profile="govern",
        auth=lambda ctx: httpx2.BasicAuth(ctx.deps, "password"),
        caller=lambda ctx: Caller(tenant=ctx.deps),
    )
    for user, step in (
        ("ada", simulate()),
        ("bob", log(run_id="run_0001", context="bob")),
        ("ada", log(run_id="run_0001", context="ada")),
    ):
        asyncio.run(Agent(scripted(step), toolsets=[toolset]).run("Go.", deps=user))

    assert [received.arguments["context"] for received in algenta_stub.calls("log_decision")] == ["ada"]
    assert len(algenta_stub.calls("list_data")) == 2


def test_an_approver_named_in_the_metadata_is_on_record_before_the_send(toolset, algenta_stub):
    paused, resume = paused_at(toolset, *decide())
    seen = []

    def note_approver(request):
        if request.tool == "execute_decision":
            seen.append(toolset.ledger.find()[-1].approved_by)

    algenta_stub.faults.lose_reply(note_approver)
    resume(True, metadata={paused.output.approvals[0].tool_call_id: {"approved_by": "grace"}})

    assert (seen, execution_outcomes(paused.all_messages())) == (["grace"], [])


def test_a_wrapped_toolset_has_the_same_defaults_and_settles_a_lost_reply(toolset, algenta_stub):
    wrapping = AlgentaToolset(wrapped=MCPToolset(algenta_stub.url), profile="execute")
    algenta_stub.faults.answer("execute_decision", status=502, after_acting=True)
    result = run_agent(wrapping, log(run_id="run_9"), *decide(metadata={"qty": 9}))

    assert [outcome.read_back for outcome in execution_outcomes(result.all_messages())] == [True]
    assert [(sent.webhook_url, sent.metadata) for sent in algenta_stub.engine.deliveries] == [(HOOK, {})]
    assert [entry.outcome for entry in wrapping.ledger.find()] == ["ok", "ok", "delivered"]
