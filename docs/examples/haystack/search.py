from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage
from haystack.tools import SearchableToolset

from haystack_algenta import (
    PROFILE_TOOLS,
    AlgentaToolset,
    Guardrails,
    build_algenta_governance_hooks,
)

in_view = AlgentaToolset(profile="execute")
rest = AlgentaToolset(
    profile="full", guardrails=Guardrails(exclude_tools=PROFILE_TOOLS)
)
agent = Agent(
    chat_generator=OpenAIChatGenerator(),
    tools=[in_view, SearchableToolset(rest, search_threshold=1)],
    hooks=build_algenta_governance_hooks(),
)
question = ChatMessage.from_user("What is the execution policy?")
for message in agent.run(messages=[question])["messages"]:
    for call in message.tool_calls:
        print(call.tool_name)
