"""A conversation that goes on in a new agent run. Haystack gives it no id, so its orders stand for it."""

import pytest

from algenta_stub.scripted import SAFE, decide, hide_records
from algenta_stub.scripted.haystack import seen_in
from haystack_algenta import AlgentaReply, AlgentaToolDenied, Caller
from haystack_helpers import GO, agent, delegating, delivered, order, stored

EITHER_WAY = pytest.mark.parametrize("hooks", [None, False], ids=["hooks", "no hooks"])


def over_2000(pending):
    return pending.amount > 2000


@EITHER_WAY
@pytest.mark.parametrize("in_the_conversation", [True, False])
def test_a_rejection_binds_its_conversation_and_no_other(shop, algenta_stub, hooks, in_the_conversation):
    tools = shop(require_approval=over_2000)
    paused = agent(tools, order(600), hooks=hooks).run(GO)
    messages, [pending] = paused["messages"], paused["algenta_pending"]
    if in_the_conversation:
        messages.append(tools.reject(pending, by="grace", reason="It is fraud."))
    else:
        tools.orders.reject(pending.id, by="grace", reason="It is fraud.")
    later = agent(shop(require_approval=over_2000), order(500), hooks=hooks).run([*stored(messages), *GO])
    agent(tools, order(400), hooks=hooks).run(GO)

    assert "It is fraud." in str(later["algenta_pending"][0])
    assert delivered(algenta_stub) == [400]


def test_a_rejection_still_binds_after_many_later_orders(shop, algenta_stub, monkeypatch):
    monkeypatch.setattr("haystack_algenta._runs._MOST_EARLIER_ORDERS", 2)
    tools = shop(require_approval=over_2000)
    result = agent(tools, order(600)).run(GO)
    tools.orders.reject(result["algenta_pending"][0].id, by="grace")
    for quantity in range(1, 5):
        result = agent(tools, order(quantity)).run([*result["messages"], *GO])

    assert (len(tools.orders.find(status="pending")), delivered(algenta_stub)) == (4, [])


def test_the_rejection_of_a_sub_agents_order_binds_the_outer_conversation(shop, algenta_stub):
    tools = shop(require_approval=over_2000)
    paused = delegating(agent(tools, order(600))).run(GO)
    tools.orders.reject(paused["algenta_pending"][0].id, by="grace")
    later = delegating(agent(tools, order(500))).run([*stored(paused["messages"]), *GO])

    assert ([pending.amount for pending in later["algenta_pending"]], delivered(algenta_stub)) == ([2000], [])


@EITHER_WAY
def test_an_order_in_doubt_holds_its_conversation(toolset, algenta_stub, hooks):
    algenta_stub.faults.lose_reply("execute_decision")
    hide_records(algenta_stub)
    first = agent(toolset(), *decide(), hooks=hooks).run(GO)
    later = agent(toolset(), *decide(SAFE[:1]), hooks=hooks).run([*stored(first["messages"]), *GO])

    assert (seen_in(later["messages"])[-1].signal, len(algenta_stub.engine.deliveries)) == ("error", 1)


@pytest.mark.parametrize(("verb", "status"), [("approve", "delivered"), ("reject", "rejected")])
def test_a_conversation_learns_once_what_became_of_its_pending_order(shop, run, verb, status):
    tools = shop(require_approval=True)
    paused = run(agent(tools, order(100)), GO)
    [pending], history = paused["algenta_pending"], [*stored(paused["messages"]), *GO]
    assert run(agent(tools), history)["messages"][:-1] == history

    getattr(tools.orders, verb)(pending.id, by="grace")
    told = run(agent(tools), history)
    again = run(agent(tools), [*stored(told["messages"]), *GO])

    assert status in told["messages"][len(history)].text
    assert (AlgentaReply.of(told).orders, AlgentaReply.of(again).orders) == ({pending.id: status}, {})


def test_another_tenant_learns_nothing_from_a_copied_conversation(shop):
    tools = shop(require_approval=True)
    paused = agent(tools, order(100)).run(GO, hook_context={"algenta": Caller(tenant="acme")})
    tools.orders.approve(paused["algenta_pending"][0].id, by="grace")
    copied = agent(tools).run(paused["messages"], hook_context={"algenta": Caller(tenant="globex")})

    assert copied["messages"][:-1] == paused["messages"]


def test_a_model_that_asks_again_is_told_the_outcome_without_the_hooks(shop, algenta_stub):
    tools = shop(require_approval=True)
    paused = agent(tools, order(100), hooks=False).run(GO)
    tools.orders.approve(paused["algenta_pending"][0].id, by="grace")
    later = agent(tools, order(100), hooks=False).run([*paused["messages"], *GO])

    assert ([r.duplicate for r in AlgentaReply.of(later).receipts], delivered(algenta_stub)) == (
        [True],
        [100],
    )


@pytest.mark.parametrize("delegates", [False, True])
@pytest.mark.parametrize("status", ["delivered", "failed", "unknown", "blocked", "pending"])
def test_a_reply_has_each_orders_state_and_none_of_the_callers_metadata(
    shop, algenta_stub, status, delegates
):
    algenta_stub.engine.webhook_status = 422 if status == "failed" else 200
    if status == "unknown":
        algenta_stub.faults.lose_reply("execute_decision")
        hide_records(algenta_stub)
    tools = shop(require_approval=status == "pending")
    built = agent(tools, order(100, "ICE" if status == "blocked" else "TEA"))
    context = {"algenta": Caller(metadata={"account": "acct-77"}), "more": 1}
    try:
        ending = (delegating(built) if delegates else built).run(GO, hook_context=context)
    except AlgentaToolDenied as denial:
        ending = denial
    reply = AlgentaReply.of(ending)

    assert reply.orders == {tools.orders.find()[0].id: status}
    assert "acct-77" not in f"{reply.model_dump_json()} {ending!r}"
    assert "Caller" not in repr(ending)


def test_the_answer_to_an_approval_holds_none_of_the_callers_metadata(shop, algenta_stub):
    tools, context = shop(require_approval=True), {"algenta": Caller(metadata={"account": "acct-77"})}
    [pending] = agent(tools, order(100)).run(GO, hook_context=context)["algenta_pending"]
    reply = AlgentaReply.of(message := tools.approve(pending, by="grace"))

    assert reply.orders == {pending.id: "delivered"}
    assert algenta_stub.engine.deliveries[0].metadata["account"] == "acct-77"
    assert "acct-77" not in f"{reply.model_dump_json()} {message.to_dict()}"
