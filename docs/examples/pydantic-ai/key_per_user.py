import os
from dataclasses import dataclass, field

from pydantic_ai import Agent

from pydantic_ai_algenta import AlgentaToolset


@dataclass
class User:
    algenta_key: str = field(repr=False)


toolset = AlgentaToolset(api_key=lambda ctx: ctx.deps.algenta_key)
agent = Agent("openai:gpt-6.1-sol", deps_type=User, toolsets=[toolset])
result = agent.run_sync(
    "Which region sells most?", deps=User(os.environ["ADAS_KEY"])
)
print(result.all_messages()[-2].parts[0].content["result"][0])
