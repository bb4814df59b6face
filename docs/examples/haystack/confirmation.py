from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage
from haystack.hooks.human_in_the_loop import (
    AlwaysAskPolicy,
    BlockingConfirmationStrategy,
    ConfirmationHook,
    SimpleConsoleUI,
)

from haystack_algenta import AlgentaToolset, build_algenta_governance_hooks

ask = BlockingConfirmationStrategy(
    confirmation_policy=AlwaysAskPolicy(), confirmation_ui=SimpleConsoleUI()
)
agent = Agent(
    chat_generator=OpenAIChatGenerator(),
    tools=AlgentaToolset(profile="execute"),
    hooks={
        "before_tool": [
            ConfirmationHook(confirmation_strategies={"execute_decision": ask})
        ],
        **build_algenta_governance_hooks(),
    },
)
result = agent.run(messages=[ChatMessage.from_user("Restock the shop.")])
print(result["messages"][-2].tool_call_result.result)
