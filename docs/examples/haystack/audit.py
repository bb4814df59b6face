import logging
import sys

from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage
from shop import restock

from haystack_algenta import AlgentaToolset

handler = logging.StreamHandler(sys.stdout)
handler.setFormatter(logging.Formatter("%(tool)s %(outcome)s gate=%(gate)s"))
logging.getLogger("algenta.audit").addHandler(handler)
logging.getLogger("algenta.audit").setLevel(logging.INFO)

toolset = AlgentaToolset(profile="execute", actions=[restock])
agent = Agent(chat_generator=OpenAIChatGenerator(), tools=toolset)
agent.run(messages=[ChatMessage.from_user("Restock both shops.")])
