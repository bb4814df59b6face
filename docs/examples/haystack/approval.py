from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage

from haystack_algenta import (
    AlgentaToolset,
    Guardrails,
    PendingExecution,
    build_algenta_governance_hooks,
    extract_execution_outcome_from_tool_result,
)

toolset = AlgentaToolset(
    profile="execute", guardrails=Guardrails(require_approval=True)
)
agent = Agent(
    chat_generator=OpenAIChatGenerator(),
    tools=toolset,
    hooks=build_algenta_governance_hooks(),
)

paused = agent.run(messages=[ChatMessage.from_user("Restock the shop.")])
stored = [p.model_dump_json() for p in paused.get("algenta_pending", [])]

# Later, in this process or another.
answers = []
for pending in map(PendingExecution.model_validate_json, stored):
    print(pending)
    if input("Approve? ") == "y":
        answers.append(toolset.approve(pending, by="grace"))
    else:
        answers.append(toolset.reject(pending, by="grace", reason="Not now."))

agent.run(messages=[*paused["messages"], *answers])
for answer in answers:
    if outcome := extract_execution_outcome_from_tool_result(answer):
        print(type(outcome).__name__)
