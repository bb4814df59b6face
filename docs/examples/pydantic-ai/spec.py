from pathlib import Path

import shop  # noqa: F401  A spec names code, but never imports it.
from pydantic_ai import Agent

from pydantic_ai_algenta import Algenta, execution_outcomes

agent = Agent.from_file(
    Path(__file__).with_name("agent.yaml"), custom_capability_types=[Algenta]
)
result = agent.run_sync("Order 200 boxes of tea.")
print(execution_outcomes(result.all_messages())[0].execution_status)
