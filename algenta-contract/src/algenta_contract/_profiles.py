"""Which tools each profile offers, and what is known about those tools."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Final, Literal

from mcp.types import Tool

from ._errors import ConfigurationError

ToolProfile = Literal["observe", "govern", "execute", "full"]
"""The name of a profile."""

DEFAULT_PROFILE: Final[ToolProfile] = "observe"
"""The profile that is used when none is named."""

SIMULATE: Final = "simulate"
LOG_DECISION: Final = "log_decision"
EXECUTE_DECISION: Final = "execute_decision"

_OBSERVE = frozenset({"get_contract", "query_data", SIMULATE, "recommend"})
_GOVERN = _OBSERVE | {"plan_decision", LOG_DECISION}
PROFILE_TOOLS: Final = _GOVERN | {EXECUTE_DECISION}
"""The seven tools that the profiles name."""

PROFILE_WRITES: Final = frozenset({SIMULATE, LOG_DECISION, EXECUTE_DECISION})

TOOL_PROFILES: Final[Mapping[ToolProfile, frozenset[str] | None]] = MappingProxyType(
    {"observe": _OBSERVE, "govern": _GOVERN, "execute": PROFILE_TOOLS, "full": None}
)
"""Each profile's tools. `full` has `None`, for all that the engine lists."""

NEVER_MODEL_FACING_FIELDS: Final = frozenset({"force", "override_safety"})
"""The arguments that lift a gate. No model sees or sets them."""

GATE_BYPASS_TOOLS: Final = frozenset(
    {
        "approve_agent_run",
        "create_api_key",
        "execute_capability",
        "fire_trigger",
        "invite_team_member",
        "register_trigger",
        "submit_job",
        "test_webhook_delivery",
        "update_execution_policy",
        "update_team_member_role",
    }
)
"""The tools of `full` that can loosen the gates, grant access, or call a URL without passing the gates."""


def tools_of(profile: ToolProfile) -> frozenset[str] | None:
    """Look a profile up, with a clear error for an unknown name."""
    if not isinstance(profile, str) or profile not in TOOL_PROFILES:
        raise ConfigurationError(f"Unknown profile {profile!r}. Choose one of: {', '.join(TOOL_PROFILES)}.")
    return TOOL_PROFILES[profile]


def is_read(tool: Tool) -> bool:
    """Whether sending a call twice does no harm."""
    if tool.name in PROFILE_TOOLS:
        return tool.name not in PROFILE_WRITES
    return tool.annotations is not None and tool.annotations.read_only_hint is True
