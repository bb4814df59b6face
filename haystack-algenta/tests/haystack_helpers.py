"""What this package's tests share."""

import json
from typing import Annotated

from haystack.components.agents import Agent
from haystack.dataclasses import ChatMessage
from haystack.tools import AgentTool
from pydantic import Field

from algenta_stub.scripted import call
from algenta_stub.scripted.haystack import scripted
from haystack_algenta import Guardrails, OrderRefused, Scenario, action, build_algenta_governance_hooks

LOOSE = Guardrails(require_evidence=False, allowed_hosts=["hooks.example"])
"""Lets a script write the numbers and the URL, for tests of something other than the guardrails."""

GO = [ChatMessage.from_user("Go.")]
DELEGATE = call("helper", messages=[{"role": "user", "content": "Go."}])


@action
def restock(sku: str, quantity: Annotated[int, Field(gt=0)]) -> Scenario:
    """Order more of a product. Tea makes a profit, and ice a loss."""
    if sku == "GONE":
        raise OrderRefused("That product is discontinued.")
    if sku == "BUG":
        raise RuntimeError("The database's password is hunter2.")
    variables = {"price": {"TEA": 12, "ICE": 5}[sku], "sold": (quantity / 2, quantity), "cost": 4 * quantity}
    return Scenario("price * sold - cost", variables, amount=4 * quantity)


def order(quantity, sku="TEA", tool="restock"):
    return call(tool, sku=sku, quantity=quantity)


def delivered(stub):
    """The quantity of each order that reached the webhook."""
    return [delivery.metadata["order"]["arguments"]["quantity"] for delivery in stub.engine.deliveries]


def agent(tools, *steps, hooks=None, offered=None, **options):
    """An Agent with our hooks after the given ones, or with `hooks=False` with none."""
    hooks = None if hooks is False else build_algenta_governance_hooks(hooks)
    return Agent(chat_generator=scripted(*steps, offered=offered), tools=tools, hooks=hooks, **options)


def delegating(sub_agent, *steps, **options):
    helper = AgentTool(agent=sub_agent, name="helper", description="Decides.")
    return agent([helper], *(steps or [DELEGATE]), **options)


def stored(messages):
    """The messages after a trip through a database."""
    text = json.dumps([message.to_dict() for message in messages])
    return [ChatMessage.from_dict(message) for message in json.loads(text)]
