from pydantic_ai import Agent

from pydantic_ai_algenta import AlgentaToolset, Guardrails, execution_outcomes

guardrails = Guardrails(webhook_url_env="ORDERS_WEBHOOK_URL", require_evidence=True)
agent = Agent(
    "openai:gpt-6.1-sol",
    toolsets=[AlgentaToolset(profile="execute", guardrails=guardrails)],
)
result = agent.run_sync(
    "Revenue is 900 to 1500 and cost 400 to 800. Restock if it pays."
)

for outcome in execution_outcomes(result.all_messages()):
    print(
        type(outcome).__name__,
        outcome.model_dump(include={"decision_id", "execution_status", "gate"}),
    )
