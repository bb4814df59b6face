from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage
from haystack.hooks.human_in_the_loop import (
    AlwaysAskPolicy,
    BlockingConfirmationStrategy,
    ConfirmationHook,
    SimpleConsoleUI,
)
from shop import restock

from haystack_algenta import (
    AlgentaConfirmationStrategy,
    AlgentaToolset,
    build_algenta_governance_hooks,
)

toolset = AlgentaToolset(profile="execute", actions=[restock])
console = BlockingConfirmationStrategy(
    confirmation_policy=AlwaysAskPolicy(), confirmation_ui=SimpleConsoleUI()
)
ask = {"restock": AlgentaConfirmationStrategy(toolset, console)}
own_hooks = {"before_tool": [ConfirmationHook(confirmation_strategies=ask)]}

agent = Agent(
    chat_generator=OpenAIChatGenerator(),
    tools=toolset,
    hooks=build_algenta_governance_hooks(own_hooks),
)
agent.run(messages=[ChatMessage.from_user("Order 200 boxes of tea.")])
print(toolset.orders.find()[-1].status)
