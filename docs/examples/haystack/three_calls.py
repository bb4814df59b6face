from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage

from haystack_algenta import (
    AlgentaToolDenied,
    AlgentaToolset,
    build_algenta_governance_hooks,
)

toolset = AlgentaToolset(profile="execute")
agent = Agent(
    chat_generator=OpenAIChatGenerator(),
    tools=toolset,
    hooks=build_algenta_governance_hooks(),
)

task = "Revenue is 900 to 1500 and cost 400 to 800. Restock if it pays."
try:
    agent.run(messages=[ChatMessage.from_user(task)])
except AlgentaToolDenied as denied:
    print("Denied by the", denied.gate, "gate")

for entry in toolset.ledger.find(limit=3):
    print(entry.tool, entry.outcome)
