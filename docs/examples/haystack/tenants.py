import os

from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage

from haystack_algenta import (
    AlgentaToolset,
    Caller,
    Guardrails,
    build_algenta_governance_hooks,
)

toolset = AlgentaToolset(profile="execute")
agent = Agent(
    chat_generator=OpenAIChatGenerator(),
    tools=toolset,
    hooks=build_algenta_governance_hooks(),
)

caller = Caller(
    user="ada",
    request_id="ticket-41",
    api_key=os.environ.get("ACME_API_KEY"),
    guardrails=Guardrails(webhook_url_env="ACME_WEBHOOK_URL", datasets=["sales"]),
    metadata={"tenant": "acme"},
)
agent.run(
    messages=[ChatMessage.from_user("Restock the shop.")],
    hook_context={"algenta": caller},
)

for entry in toolset.ledger.find(user="ada", outcome="delivered"):
    print(entry.request_id, entry.decision_id, entry.metadata)
