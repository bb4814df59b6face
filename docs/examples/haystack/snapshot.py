import json

from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.core.errors import BreakpointException
from haystack.core.serialization import allow_deserialization_module
from haystack.dataclasses import ChatMessage
from haystack.dataclasses.breakpoints import Breakpoint, PipelineSnapshot
from shop import restock

from haystack import Pipeline
from haystack_algenta import (
    AlgentaToolset,
    Caller,
    build_algenta_governance_hooks,
)

toolset = AlgentaToolset(profile="execute", actions=[restock])
agent = Agent(
    chat_generator=OpenAIChatGenerator(),
    tools=toolset,
    hooks=build_algenta_governance_hooks(),
)
pipeline = Pipeline()
pipeline.add_component("agent", agent)

inputs = {
    "messages": [ChatMessage.from_user("Order 200 boxes of tea.")],
    "hook_context": {"algenta": Caller(request_id="ticket-41")},
}
try:
    pipeline.run({"agent": inputs}, break_point=Breakpoint("agent"))
except BreakpointException as stop:
    stored = json.dumps(stop.pipeline_snapshot.to_dict())

allow_deserialization_module("algenta_contract")  # The snapshot holds the Caller.
for attempt in (1, 2):
    snapshot = PipelineSnapshot.from_dict(json.loads(stored))
    result = pipeline.run({}, pipeline_snapshot=snapshot)
    orders = toolset.orders.find(request_id="ticket-41")
    print(f"Orders after attempt {attempt}: {len(orders)}")
print(result["agent"]["messages"][-2].tool_call_result.result.splitlines()[0])
