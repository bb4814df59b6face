"""The model gets only its profile's tools."""

from collections.abc import Collection

from mcp.types import Tool

from ..config._guardrails import Guardrails
from ..config._settings import Settings
from ..types._errors import ConfigurationError
from ..types._profiles import (
    EXECUTE_DECISION,
    GATE_BYPASS_TOOLS,
    LOG_DECISION,
    PROFILE_TOOLS,
    SIMULATE,
    TOOL_PROFILES,
)
from ._rule import Rule

EVERY_TOOL = "*"

_ADVISING = frozenset({SIMULATE, "recommend", "plan_decision"})


class Profile:
    """Keeps to a profile, less the excluded tools, and to `tool_names` if those are given.

    Declared actions take the place of the tools with which a model would simulate, log and execute by itself.
    """

    def __init__(self, settings: Settings, guardrails: Guardrails, actions: Collection[str]) -> None:
        profile, only = settings.profile, settings.tool_names
        own = TOOL_PROFILES[profile]
        if actions and own and EXECUTE_DECISION not in own:
            raise ConfigurationError(
                f'Actions place orders, so they need profile="execute", not {profile!r}.'
            )
        self._in_profile, self._only = own and own.union(actions), only  # `None` is every tool.
        self._excluded = set(guardrails.exclude_tools)
        if EXECUTE_DECISION in self._excluded:
            self._excluded.update(actions)
        if actions:
            self._excluded |= {LOG_DECISION, EXECUTE_DECISION}
            self._excluded |= _ADVISING.difference(guardrails.include_tools)

    def allows(self, name: str) -> bool:
        """Whether a tool of this name would be offered, should the engine have it."""
        is_listed = all(names is None or name in names for names in (self._in_profile, self._only))
        return is_listed and name not in self._excluded


class NoBypass(Rule):
    """Withholds the tools of `full` that could defeat the other rules, unless they are included."""

    def __init__(self, guardrails: Guardrails) -> None:
        self._kept = PROFILE_TOOLS.union(guardrails.include_tools)

    def offer(self, tool: Tool) -> Tool | None:
        destructive = tool.annotations is not None and tool.annotations.destructive_hint is True
        if destructive or tool.name in GATE_BYPASS_TOOLS:
            return tool if self._kept & {tool.name, EVERY_TOOL} else None
        return tool
