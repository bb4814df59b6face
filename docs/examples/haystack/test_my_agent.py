from haystack.components.agents import Agent
from haystack.dataclasses import ChatMessage
from shop import restock

from algenta_stub.scripted import call
from algenta_stub.scripted.haystack import scripted
from haystack_algenta import AlgentaToolset, Guardrails


def test_a_lost_reply_and_a_repeat_end_as_one_delivery(algenta_stub):
    toolset = AlgentaToolset(
        profile="execute",
        actions=[restock],
        base_url=algenta_stub.url,
        guardrails=Guardrails(webhook_url="https://hooks.example/orders"),
    )
    model = scripted(call("restock", boxes=200), call("restock", boxes=200))
    algenta_stub.faults.lose_reply("execute_decision")

    agent = Agent(chat_generator=model, tools=toolset)
    agent.run(messages=[ChatMessage.from_user("Restock.")])

    assert [order.status for order in toolset.orders.find()] == ["delivered"]
    [delivery] = algenta_stub.engine.deliveries
    assert delivery.payload["order"]["arguments"] == {"boxes": 200}
