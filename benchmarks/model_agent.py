"""One variant's Agent, for models.py. It reads a request, and reports and waits after each model turn."""

import asyncio
import json
import os
import sys

from pydantic_ai import Agent, CallToolsNode, ModelRequestNode
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from pydantic_ai_algenta import AlgentaToolset

engine_url, hook, endpoint, name, max_tokens = sys.argv[1:]


def report(**turn):
    print(json.dumps(turn), flush=True)


async def run(request):
    provider = OpenAIProvider(base_url=endpoint, api_key=os.environ.get("MODEL_API_KEY", "none"))
    tools = AlgentaToolset(base_url=engine_url, profile="execute", headers={"Authorization": "Bearer test"})
    agent = Agent(
        OpenAIChatModel(name, provider=provider),
        instructions=f"The webhook for decisions is {hook}",
        toolsets=[tools],
        retries=10,
        model_settings={"temperature": 0, "max_tokens": int(max_tokens), "timeout": 900},
    )
    turn = {}
    try:
        async with agent.iter(request) as steps:
            async for node in steps:
                if isinstance(node, CallToolsNode):
                    reply = node.model_response
                    calls = [[call.tool_name, call.args] for call in reply.tool_calls]
                    turn = {
                        "calls": calls,
                        "text": reply.text,
                        "input": reply.usage.input_tokens,
                        "output": reply.usage.output_tokens,
                    }
                elif isinstance(node, ModelRequestNode) and turn:
                    report(**turn, results=[str(part.content)[:300] for part in node.request.parts])
                    turn = {}
                    if await asyncio.to_thread(input) == "stop":
                        break
    except Exception as error:
        if not turn:  # The endpoint or the engine failed, which says nothing of the tools.
            raise
        turn["results"] = [repr(error)[:300]]
    report(**turn, ended=True)


while line := sys.stdin.readline():
    asyncio.run(run(json.loads(line)))
