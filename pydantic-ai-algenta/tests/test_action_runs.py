"""Actions and their approval, in the ways that only Pydantic AI runs them."""

import asyncio
import sqlite3
from contextlib import closing

import pytest
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRetry,
    UnexpectedModelBehavior,
    UserError,
    capture_run_messages,
)
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.mcp import MCPToolset

from algenta_stub.scripted import HOOK, call, hide_records
from algenta_stub.scripted.pydantic_ai import run_agent, scripted
from pydantic_ai_algenta import (
    Algenta,
    AlgentaToolset,
    Caller,
    ExecutionBlocked,
    ExecutionReceipt,
    ExecutionUnknown,
    Guardrails,
    Scenario,
    action,
    execution_outcomes,
)
from pydantic_helpers import Driver, restock

ORDER = call("restock", quantity=10)
ASKS = [str, DeferredToolRequests]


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


@pytest.mark.parametrize(
    "given", [{"metadata": {"c1": {"approved_by": "Ann"}}}, {"answered_by": {"c1": "bob"}}, {}], ids=str
)
def test_the_asker_and_an_approver_whom_no_tool_can_see_are_refused(build, algenta_stub, given):
    toolset = build(rules={"require_approval": True, "allow_self_approval": False})

    assert ask(toolset)(True, **given) == []
    assert [(order.status, order.approved_by) for order in toolset.orders.find()] == [("pending", None)]
    assert algenta_stub.calls("execute_decision") == []


def test_a_rejection_that_cannot_be_stored_is_an_error_and_can_be_given_again(build, tmp_path):
    path = tmp_path / "ledger.db"
    toolset = build(rules={"require_approval": True}, ledger_url=f"sqlite:///{path}", read_timeout=2)
    resume = ask(toolset)
    with closing(sqlite3.connect(path)) as other_writer:
        other_writer.execute("BEGIN IMMEDIATE")
        with pytest.raises(UserError, match="could not be recorded"):
            resume(False)
    resume(False, answered_by={"c1": "bob"})

    assert [(order.status, order.rejected_by) for order in toolset.orders.find()] == [("rejected", "bob")]


def test_a_rejection_by_a_handler_in_the_run_is_stored(build):
    toolset = build(rules={"require_approval": True})
    reject = HandleDeferredToolCalls(lambda ctx, asked: DeferredToolResults(approvals={"c1": False}))
    asyncio.run(Agent(scripted(ORDER, call_id="c1"), toolsets=[toolset], capabilities=[reject]).run("Go."))

    assert [order.status for order in toolset.orders.find()] == ["rejected"]


def test_a_receipt_has_the_receipt_model_and_its_fields_outlast_storage(build):
    class Ours(ExecutionReceipt):
        warehouse: str = "north"

    toolset = build(receipt_model=Ours)
    messages = run_agent(toolset, ORDER, ORDER).all_messages()
    [order] = toolset.orders.find()

    assert [type(receipt) for receipt in execution_outcomes(messages)] == [Ours, Ours]
    assert [(r.order_id, r.warehouse, r.duplicate) for r in execution_outcomes(Driver.stored(messages))] == [
        (order.id, "north", False),
        (order.id, "north", True),
    ]


@pytest.mark.parametrize("gate", ["recommendation", "confidence"])
def test_a_denial_is_read_back_from_a_stored_history(build, algenta_stub, gate):
    algenta_stub.engine.verdict = ("reject", 0.95) if gate == "recommendation" else ("proceed", 0.01)
    toolset = build()
    [denial] = execution_outcomes(Driver.stored(run_agent(toolset, ORDER).all_messages()))
    [order] = toolset.orders.find()

    assert (type(denial), denial.gate, denial.order_id) == (ExecutionBlocked, gate, order.id)
    assert algenta_stub.engine.deliveries == []


def test_an_unknown_is_read_back_from_a_stored_history(build, algenta_stub):
    algenta_stub.faults.lose_reply("execute_decision")
    hide_records(algenta_stub)

    assert outcome_types(run_agent(build(), ORDER)) == [ExecutionUnknown]


def test_an_interrupted_order_is_unknown_also_once_the_conversation_has_gone_on(build, algenta_stub):
    toolset, held = build(), algenta_stub.faults.delay_reply("execute_decision", seconds=600)

    async def stubborn():
        await asyncio.to_thread(held.reached.wait, 60)
        raise ModelRetry("No.")

    with capture_run_messages() as messages, pytest.raises(UnexpectedModelBehavior):
        run_agent(toolset, [ORDER, call("stubborn")], tools=[stubborn], retries=0)
    held.release.set()
    history = Driver.stored(messages)

    assert [type(outcome) for outcome in execution_outcomes(history)] == [ExecutionUnknown]

    result = asyncio.run(Agent(scripted(ORDER), toolsets=[toolset]).run("Again.", message_history=history))

    assert outcome_types(result) == [ExecutionUnknown, ExecutionReceipt]
    assert len(algenta_stub.engine.deliveries) == 1


def test_a_spec_names_an_action(algenta_stub):
    settings = {"profile": "execute", "base_url": algenta_stub.url, "actions": ["pydantic_helpers.restock"]}
    spec = {"capabilities": [{"Algenta": {**settings, "guardrails": {"webhook_url": HOOK}}}]}
    agent = Agent.from_spec(spec, model=scripted(ORDER), custom_capability_types=[Algenta])

    assert outcome_types(asyncio.run(agent.run("Go."))) == [ExecutionReceipt]
    assert len(algenta_stub.engine.deliveries) == 1
