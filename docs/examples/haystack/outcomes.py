from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage
from shop import restock

from haystack_algenta import (
    AlgentaToolDenied,
    AlgentaToolset,
    ExecutionBlocked,
    ExecutionReceipt,
    ExecutionUnknown,
    build_algenta_governance_hooks,
    extract_execution_outcome_from_tool_result,
)

agent = Agent(
    chat_generator=OpenAIChatGenerator(),
    tools=AlgentaToolset(profile="execute", actions=[restock]),
    hooks=build_algenta_governance_hooks(),
)
task = ChatMessage.from_user("Restock both shops.")
try:
    messages = agent.run(messages=[task])["messages"]
except AlgentaToolDenied as denied:
    messages = denied.messages

for message in messages:
    match extract_execution_outcome_from_tool_result(message):
        case ExecutionReceipt() as receipt:
            print("Receipt:", receipt.execution_status)
        case ExecutionBlocked() as blocked:
            print("Denied by", blocked.gate)
        case ExecutionUnknown() as unknown:
            print(unknown.order_id, "may have been delivered")
