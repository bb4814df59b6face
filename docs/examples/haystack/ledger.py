from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage

from haystack_algenta import AlgentaToolset

toolset = AlgentaToolset(profile="execute", ledger_url="sqlite:///ledger.db")
agent = Agent(chat_generator=OpenAIChatGenerator(), tools=toolset)
agent.run(messages=[ChatMessage.from_user("Restock the shop.")])

for entry in toolset.ledger.find(limit=3):
    print(entry.tool, entry.outcome, entry.run_id, entry.decision_id)
