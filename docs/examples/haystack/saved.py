from pathlib import Path

from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage
from shop import restock

from haystack import Pipeline
from haystack_algenta import AlgentaToolset, build_algenta_governance_hooks

agent = Agent(
    chat_generator=OpenAIChatGenerator(),
    tools=AlgentaToolset(profile="execute", actions=[restock]),
    hooks=build_algenta_governance_hooks(),
)
pipeline = Pipeline()
pipeline.add_component("agent", agent)
Path("planner.yaml").write_text(pipeline.dumps())

loaded = Pipeline.loads(
    Path("planner.yaml").read_text(), allowed_modules=["haystack_algenta", "shop"]
)
result = loaded.run(
    {"messages": [ChatMessage.from_user("Order 200 boxes of tea.")]}
)
print(result["agent"]["messages"][-2].tool_call_result.result.splitlines()[0])
