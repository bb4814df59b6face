from pydantic_ai import Agent, ModelResponse

from pydantic_ai_algenta import PROFILE_TOOLS, AlgentaToolset

full = AlgentaToolset(profile="full")
in_view = full.filtered(lambda ctx, tool: tool.name in PROFILE_TOOLS)
rest = full.filtered(lambda ctx, tool: tool.name not in PROFILE_TOOLS)

agent = Agent("openai-chat:gpt-5.2", toolsets=[in_view, rest.defer_loading()])
for message in agent.run_sync("What is the execution policy?").all_messages():
    if isinstance(message, ModelResponse):
        for call in message.tool_calls:
            print(call.tool_name)
