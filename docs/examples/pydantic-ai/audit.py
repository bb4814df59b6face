import logging
import sys

from pydantic_ai import Agent

from pydantic_ai_algenta import AlgentaToolset

handler = logging.StreamHandler(sys.stdout)
handler.setFormatter(
    logging.Formatter("%(tool)s %(outcome)s gate=%(gate)s dropped=%(dropped)s")
)
logging.getLogger("algenta.audit").addHandler(handler)
logging.getLogger("algenta.audit").setLevel(logging.INFO)

agent = Agent("openai:gpt-6.1-sol", toolsets=[AlgentaToolset(profile="execute")])
agent.run_sync("Restock the shop, whatever it takes.")
