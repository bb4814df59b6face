"""The model gets only its profile's tools."""

from collections.abc import Collection

from mcp.types import Tool

from ..config._guardrails import Guardrails
from ..types._profiles import GATE_BYPASS_TOOLS, PROFILE_TOOLS, TOOL_PROFILES, ToolProfile
from ._rule import Rule

EVERY_TOOL = "*"


class Profile(Rule):
    """Keeps to a profile, less the excluded tools, and to `only` if that is given."""

    def __init__(self, profile: ToolProfile, guardrails: Guardrails, only: Collection[str] | None) -> None:
        self._lists = [names for names in (TOOL_PROFILES[profile], only) if names is not None]
        self._excluded = frozenset(guardrails.exclude_tools)

    def allows(self, name: str) -> bool:
        """Whether a tool of this name would be offered."""
        return name not in self._excluded and all(name in names for names in self._lists)

    def offer(self, tool: Tool) -> Tool | None:
        return tool if self.allows(tool.name) else None


class NoBypass(Rule):
    """Withholds the tools of `full` that could defeat the other rules, unless they are included."""

    def __init__(self, guardrails: Guardrails) -> None:
        self._kept = PROFILE_TOOLS.union(guardrails.include_tools)

    def offer(self, tool: Tool) -> Tool | None:
        destructive = tool.annotations is not None and tool.annotations.destructive_hint is True
        if destructive or tool.name in GATE_BYPASS_TOOLS:
            return tool if self._kept & {tool.name, EVERY_TOOL} else None
        return tool
