"""The ledger and approval, in the ways that only Pydantic AI runs a toolset."""

import asyncio
import time
from dataclasses import replace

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

from pydantic_ai_algenta import AlgentaToolset, Caller, ExecutionUnknown, Guardrails, execution_outcomes
from support.pydantic_driver import run_agent, scripted, seen_in
from support.script import HOOK, call, decide, execute_id, hide_records, log, logged, simulate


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


def paused_at(toolset, *steps):
    asking = replace(toolset, guardrails=Guardrails(require_approval=True))
    agent = Agent(scripted(*steps), toolsets=[asking], output_type=[str, DeferredToolRequests])
    paused = asyncio.run(agent.run("Go."))

    def resume(answer, **options):
        results = DeferredToolResults(approvals={paused.output.approvals[0].tool_call_id: answer}, **options)
        return asyncio.run(agent.run(message_history=paused.all_messages(), deferred_tool_results=results))

    return paused, resume


def test_other_arguments_than_those_shown_are_refused(toolset, algenta_stub):
    other = logged(algenta_stub)
    _, resume = paused_at(toolset, *decide())
    result = resume(ToolApproved(override_args={"decision_id": other}))

    assert "not the execution that was shown" in seen_in(result.new_messages())[0].text
    assert algenta_stub.calls("execute_decision") == []


def test_an_approver_named_in_the_metadata_is_on_record_before_the_send(toolset, algenta_stub):
    paused, resume = paused_at(toolset, *decide())
    seen = []
    algenta_stub.faults.lose_reply(lambda request: seen.append(toolset.ledger.find()[-1].approved_by))
    resume(True, metadata={paused.output.approvals[0].tool_call_id: {"approved_by": "grace"}})

    assert (seen, execution_outcomes(paused.all_messages())) == (["grace"], [])


def test_a_wrapped_toolset_has_the_same_defaults_and_settles_a_lost_reply(toolset, algenta_stub):
    wrapping = AlgentaToolset(wrapped=MCPToolset(algenta_stub.url), profile="execute")
    algenta_stub.faults.answer("execute_decision", status=502, after_acting=True)
    result = run_agent(wrapping, log(run_id="run_9"), *decide(metadata={"qty": 9}))

    assert [outcome.read_back for outcome in execution_outcomes(result.all_messages())] == [True]
    assert [(sent.webhook_url, sent.metadata) for sent in algenta_stub.engine.deliveries] == [(HOOK, {})]
    assert [entry.outcome for entry in wrapping.ledger.find()] == ["ok", "ok", "delivered"]
