import logging
import sys

from pydantic_ai import Agent
from shop import restock

from pydantic_ai_algenta import AlgentaToolset

handler = logging.StreamHandler(sys.stdout)
handler.setFormatter(logging.Formatter("%(tool)s %(outcome)s gate=%(gate)s"))
logging.getLogger("algenta.audit").addHandler(handler)
logging.getLogger("algenta.audit").setLevel(logging.INFO)

agent = Agent(
    "openai:gpt-6.1-sol",
    toolsets=[AlgentaToolset(profile="execute", actions=[restock])],
)
agent.run_sync("Restock both shops.")
