from pathlib import Path

from pydantic_ai import Agent

from pydantic_ai_algenta import Algenta, execution_outcomes

agent = Agent.from_file(
    Path(__file__).with_name("agent.yaml"), custom_capability_types=[Algenta]
)
result = agent.run_sync(
    "Revenue is 900 to 1500 and cost 400 to 800. Restock if it pays."
)
print(execution_outcomes(result.all_messages())[0].execution_status)
