import os

from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage
from shop import restock

from haystack_algenta import (
    AlgentaToolset,
    Caller,
    Guardrails,
    build_algenta_governance_hooks,
)

toolset = AlgentaToolset(profile="execute", actions=[restock])
agent = Agent(
    chat_generator=OpenAIChatGenerator(),
    tools=toolset,
    hooks=build_algenta_governance_hooks(),
)

caller = Caller(
    tenant="acme",
    user="ada",
    request_id="ticket-41",
    api_key=os.environ.get("ACME_API_KEY"),
    guardrails=Guardrails(webhook_url_env="ACME_WEBHOOK_URL", datasets=["sales"]),
)
agent.run(
    messages=[ChatMessage.from_user("Order 200 boxes of tea.")],
    hook_context={"algenta": caller},
)

for order in toolset.orders.find(tenant="acme"):
    print(order.user, order.request_id, order.status)
