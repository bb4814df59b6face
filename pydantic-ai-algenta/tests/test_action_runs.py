"""Actions and their approval, in the ways that only Pydantic AI runs them."""

import asyncio

import pytest
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults
from pydantic_ai.mcp import MCPToolset

from algenta_stub.scripted import HOOK, call
from algenta_stub.scripted.pydantic_ai import run_agent, scripted
from pydantic_ai_algenta import (
    Algenta,
    AlgentaToolset,
    Caller,
    ExecutionReceipt,
    Guardrails,
    Scenario,
    action,
    execution_outcomes,
)
from pydantic_helpers import Driver

ORDER = call("restock", quantity=10)
ASKS = [str, DeferredToolRequests]


@action
def restock(quantity: int) -> Scenario:
    """Order more tea."""
    return Scenario("revenue - cost", {"revenue": (900, 1000, 1100), "cost": quantity}, amount=quantity)


@pytest.fixture
def build(algenta_stub):
    def build(actions=(restock,), rules=None, **options):
        options = options if "wrapped" in options else {"base_url": algenta_stub.url, **options}
        guardrails = Guardrails(HOOK, **(rules or {}))
        return AlgentaToolset(profile="execute", actions=actions, guardrails=guardrails, **options)

    return build


def ask(toolset):
    """Run until the order is pending. Gives a function that resumes with an answer."""
    agent = Agent(scripted(ORDER, call_id="c1"), toolsets=[toolset], output_type=ASKS)
    history = Driver.stored(asyncio.run(agent.run("Go.", user_id="ann")).all_messages())

    def resume(approved, **given):
        results = DeferredToolResults(approvals={"c1": approved}, **given)
        run = agent.run(message_history=history, deferred_tool_results=results, user_id="ann")
        return outcome_types(asyncio.run(run))

    return resume


def outcome_types(result):
    return [type(outcome) for outcome in execution_outcomes(Driver.stored(result.all_messages()))]


def test_an_action_goes_through_a_wrapped_toolset(build, algenta_stub):
    assert outcome_types(run_agent(build(wrapped=MCPToolset(algenta_stub.url)), ORDER)) == [ExecutionReceipt]
    assert len(algenta_stub.engine.deliveries) == 1


def test_an_action_takes_a_prefix(build, algenta_stub):
    result = run_agent(build().prefixed("shop"), call("shop_restock", quantity=10))

    assert outcome_types(result) == [ExecutionReceipt]
    assert len(algenta_stub.engine.deliveries) == 1


def test_async_functions_run_on_the_callers_loop(build, algenta_stub):
    loops = []

    @action(name="restock")
    async def restock_async(quantity: int) -> Scenario:
        """Order more tea."""
        loops.append(asyncio.get_running_loop())
        return restock(quantity)

    async def needs_approval(pending):
        loops.append(asyncio.get_running_loop())
        return False

    async def main():
        toolset = build([restock_async], {"require_approval": needs_approval})
        await Agent(scripted(ORDER), toolsets=[toolset]).run("Go.")
        return asyncio.get_running_loop()

    assert loops == [asyncio.run(main())] * 2
    assert len(algenta_stub.engine.deliveries) == 1


def test_a_sub_agent_acts_for_the_enclosing_caller_and_a_later_run_does_not(build, algenta_stub):
    inner, theirs = build(), f"{HOOK}/acme"
    outer = build(caller=Caller(tenant="acme", guardrails=Guardrails(theirs)))

    async def delegate():
        await Agent(scripted(ORDER), toolsets=[inner]).run("Go.")

    async def main():
        await Agent(scripted(call("delegate")), toolsets=[outer], tools=[delegate]).run("Go.")
        await delegate()

    asyncio.run(main())

    assert [sent.webhook_url for sent in algenta_stub.engine.deliveries] == [theirs, HOOK]


@pytest.mark.parametrize("approved", [True, False])
def test_a_late_answer_learns_of_the_delivery(build, algenta_stub, approved):
    toolset = build(rules={"require_approval": True})
    resume = ask(toolset)
    [order] = toolset.orders.find(status="pending")
    toolset.orders.approve(order.id, by="bob")

    assert resume(approved) == [ExecutionReceipt]
    assert len(algenta_stub.engine.deliveries) == 1


def test_a_late_approval_does_not_lift_a_rejection(build, algenta_stub):
    toolset = build(rules={"require_approval": True})
    resume = ask(toolset)
    [order] = toolset.orders.find(status="pending")
    toolset.orders.reject(order.id, by="bob")
    resume(True)

    assert (toolset.orders.get(order.id).status, algenta_stub.engine.deliveries) == ("rejected", [])


def test_a_second_person_approves_by_name(build, algenta_stub):
    resume = ask(build(rules={"require_approval": True, "allow_self_approval": False}))

    assert resume(True, metadata={"c1": {"approved_by": "bob"}}) == [ExecutionReceipt]
    assert len(algenta_stub.engine.deliveries) == 1


def test_a_spec_names_an_action(algenta_stub):
    settings = {"profile": "execute", "base_url": algenta_stub.url, "actions": [f"{__name__}.restock"]}
    spec = {"capabilities": [{"Algenta": {**settings, "guardrails": {"webhook_url": HOOK}}}]}
    agent = Agent.from_spec(spec, model=scripted(ORDER), custom_capability_types=[Algenta])

    assert outcome_types(asyncio.run(agent.run("Go."))) == [ExecutionReceipt]
    assert len(algenta_stub.engine.deliveries) == 1
