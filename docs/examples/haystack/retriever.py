from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.components.retrievers.in_memory import InMemoryBM25Retriever
from haystack.dataclasses import ChatMessage
from haystack.document_stores.in_memory import InMemoryDocumentStore
from haystack.tools import ComponentTool
from shop import restock

from haystack import Document
from haystack_algenta import AlgentaToolset

store = InMemoryDocumentStore()
store.write_documents([Document(content="We order tea 200 boxes at a time.")])
handbook = ComponentTool(
    InMemoryBM25Retriever(store),
    name="handbook",
    description="Search the handbook.",
)
toolset = AlgentaToolset(profile="execute", actions=[restock])
agent = Agent(chat_generator=OpenAIChatGenerator(), tools=[toolset, handbook])

result = agent.run(messages=[ChatMessage.from_user("Order the usual tea.")])
print(
    [
        call.tool_name
        for message in result["messages"]
        for call in message.tool_calls
    ]
)
