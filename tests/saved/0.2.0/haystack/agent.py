from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage

from haystack_algenta import (
    AlgentaToolDenied,
    Guardrails,
    build_algenta_governance_hooks,
    create_algenta_tools,
    extract_execution_outcome_from_tool_result,
)

guardrails = Guardrails(webhook_url_env="ORDERS_WEBHOOK_URL", require_evidence=True)
task = "Revenue is 900 to 1500 and cost 400 to 800. Restock if it pays."

with create_algenta_tools(profile="execute", guardrails=guardrails) as tools:
    agent = Agent(
        chat_generator=OpenAIChatGenerator(),
        tools=tools,
        hooks=build_algenta_governance_hooks(),
    )
    try:
        messages = agent.run(messages=[ChatMessage.from_user(task)])["messages"]
    except AlgentaToolDenied as denied:
        messages = denied.messages

for message in messages:
    if outcome := extract_execution_outcome_from_tool_result(message):
        print(
            type(outcome).__name__,
            outcome.model_dump(include={"decision_id", "execution_status", "gate"}),
        )
