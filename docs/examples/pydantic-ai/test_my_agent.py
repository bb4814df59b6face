from pydantic_ai import Agent
from shop import restock

from algenta_stub.scripted import call
from algenta_stub.scripted.pydantic_ai import scripted
from pydantic_ai_algenta import AlgentaToolset, Guardrails


def test_a_lost_reply_and_a_repeat_end_as_one_delivery(algenta_stub):
    toolset = AlgentaToolset(
        profile="execute",
        actions=[restock],
        base_url=algenta_stub.url,
        guardrails=Guardrails(webhook_url="https://hooks.example/orders"),
    )
    model = scripted(call("restock", boxes=200), call("restock", boxes=200))
    algenta_stub.faults.lose_reply("execute_decision")

    Agent(model, toolsets=[toolset]).run_sync("Restock.")

    assert [order.status for order in toolset.orders.find()] == ["delivered"]
    [delivery] = algenta_stub.engine.deliveries
    assert delivery.payload["order"]["arguments"] == {"boxes": 200}
