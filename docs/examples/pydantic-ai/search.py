from pydantic_ai import Agent

from pydantic_ai_algenta import (
    GATE_BYPASS_TOOLS,
    PROFILE_TOOLS,
    AlgentaToolset,
    Guardrails,
)

full = AlgentaToolset(
    profile="full", guardrails=Guardrails(exclude_tools=GATE_BYPASS_TOOLS)
)
in_view = full.filtered(lambda ctx, tool: tool.name in PROFILE_TOOLS)
rest = full.filtered(
    lambda ctx, tool: tool.name not in PROFILE_TOOLS
).defer_loading()

result = Agent("openai-chat:gpt-5.2", toolsets=[in_view, rest]).run_sync(
    "What is the execution policy?"
)
print(
    [
        part.tool_name
        for message in result.all_messages()[2::2]
        for part in message.parts
        if hasattr(part, "tool_name")
    ]
)
