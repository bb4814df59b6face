from pydantic_ai import Agent, ModelMessagesTypeAdapter
from shop import restock

from pydantic_ai_algenta import AlgentaToolset, execution_outcomes

toolset = (
    AlgentaToolset(profile="execute", actions=[restock])
    .filtered(lambda ctx, tool: tool.name != "query_data")
    .prefixed("eu")
)
stored = (
    Agent("openai:gpt-6.1-sol", toolsets=[toolset])
    .run_sync("Restock both shops.")
    .all_messages_json()
)

for outcome in execution_outcomes(ModelMessagesTypeAdapter.validate_json(stored)):
    print(type(outcome).__name__)
