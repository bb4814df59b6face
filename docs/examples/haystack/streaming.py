from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage, StreamingChunk
from shop import restock

from haystack_algenta import AlgentaToolset


def show(chunk: StreamingChunk) -> None:
    if chunk.tool_call_result:
        print(str(chunk.tool_call_result.result).splitlines()[0])


toolset = AlgentaToolset(profile="execute", actions=[restock])
agent = Agent(chat_generator=OpenAIChatGenerator(), tools=toolset)
agent.run(
    messages=[ChatMessage.from_user("Order 200 boxes of tea.")],
    streaming_callback=show,
)
