from pathlib import Path

from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage

from haystack import Pipeline
from haystack_algenta import AlgentaToolset, build_algenta_governance_hooks

agent = Agent(
    chat_generator=OpenAIChatGenerator(),
    tools=AlgentaToolset(),
    hooks=build_algenta_governance_hooks(),
)
pipeline = Pipeline()
pipeline.add_component("agent", agent)
Path("planner.yaml").write_text(pipeline.dumps())

loaded = Pipeline.loads(
    Path("planner.yaml").read_text(), allowed_modules=["haystack_algenta"]
)
result = loaded.run(
    {"messages": [ChatMessage.from_user("Which region sells most?")]}
)
print(result["agent"]["messages"][-2].tool_call_result.origin.tool_name)
