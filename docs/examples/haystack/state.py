from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage

from haystack_algenta import AlgentaToolset

algenta = AlgentaToolset(
    inputs_from_state={"query_data": {"dataset": "dataset_id"}},
    outputs_to_state={"query_data": {"rows": {"source": "result"}}},
)
agent = Agent(
    chat_generator=OpenAIChatGenerator(),
    tools=algenta,
    state_schema={"dataset": {"type": str}, "rows": {"type": list}},
    raise_on_tool_invocation_failure=True,
)
print(
    agent.run(
        messages=[ChatMessage.from_user("Which region sells most?")],
        dataset="sales",
    )["rows"][0]
)
