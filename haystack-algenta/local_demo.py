"""A careless model on a network that fails. The stub is the engine, and a script is the model."""

import os

os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"

from haystack.components.agents import Agent
from haystack.dataclasses import ChatMessage
from pydantic import PositiveInt

from algenta_stub import StubServer
from algenta_stub.scripted import call
from algenta_stub.scripted.haystack import scripted, seen_in
from haystack_algenta import AlgentaToolset, Guardrails, Scenario, action


@action
def restock(boxes: PositiveInt) -> Scenario:
    """Order boxes of tea from the supplier."""
    sold, cost = (min(150, boxes), min(400, boxes)), 4 * boxes
    return Scenario("12 * sold - cost", {"sold": sold, "cost": cost}, amount=cost)


model = scripted(call("restock", boxes=200), call("restock", boxes=200), call("restock", boxes=1000))
guardrails = Guardrails(webhook_url="https://hooks.example/orders")

with StubServer() as stub:
    stub.faults.lose_reply("execute_decision")  # The first order arrives, and its receipt is lost.
    settings = {"base_url": stub.url, "guardrails": guardrails, "ledger_url": "memory"}
    toolset = AlgentaToolset(profile="execute", actions=[restock], **settings)
    result = Agent(chat_generator=model, tools=toolset).run([ChatMessage.from_user("Restock the tea.")])
    for seen in seen_in(result["messages"]):
        print(seen.text.partition("\nRecord:")[0], end="\n\n")  # The record says the same, as JSON.
    print("Orders that reached the webhook:", len(stub.engine.deliveries))
