from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage
from haystack.tools import SearchableToolset

from haystack_algenta import (
    GATE_BYPASS_TOOLS,
    PROFILE_TOOLS,
    AlgentaToolset,
    Guardrails,
    build_algenta_governance_hooks,
)

hook = {"webhook_url_env": "ORDERS_WEBHOOK_URL"}
in_view = AlgentaToolset(
    profile="execute", guardrails=Guardrails(**hook, require_evidence=True)
)
rest = AlgentaToolset(
    profile="full",
    guardrails=Guardrails(**hook, exclude_tools=PROFILE_TOOLS | GATE_BYPASS_TOOLS),
)
agent = Agent(
    chat_generator=OpenAIChatGenerator(),
    tools=[in_view, SearchableToolset(rest, search_threshold=1)],
    hooks=build_algenta_governance_hooks(),
)
result = agent.run(
    messages=[ChatMessage.from_user("What is the execution policy?")]
)
print(
    [
        call.tool_name
        for message in result["messages"]
        for call in message.tool_calls
    ]
)
