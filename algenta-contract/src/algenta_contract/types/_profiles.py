"""Which tools each profile offers, and what is known about those tools."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Final, Literal

from ._errors import ConfigurationError

if TYPE_CHECKING:  # The MCP SDK takes a second to import, and reading the ledger needs none of it.
    from mcp.types import Tool

ToolProfile = Literal["observe", "govern", "execute", "full"]
"""The name of a profile."""

DEFAULT_PROFILE: Final[ToolProfile] = "observe"
"""The profile that is used when none is named."""

GET_CONTRACT: Final = "get_contract"
QUERY_DATA: Final = "query_data"
SIMULATE: Final = "simulate"
LOG_DECISION: Final = "log_decision"
EXECUTE_DECISION: Final = "execute_decision"

_OBSERVE = frozenset({GET_CONTRACT, QUERY_DATA, SIMULATE, "recommend"})
_GOVERN = _OBSERVE | {"plan_decision", LOG_DECISION}
PROFILE_TOOLS: Final = _GOVERN | {EXECUTE_DECISION}
"""The seven tools that the profiles name."""

PROFILE_WRITES: Final = frozenset({SIMULATE, LOG_DECISION, EXECUTE_DECISION})
PROFILE_READS: Final = PROFILE_TOOLS - PROFILE_WRITES

TOOL_PROFILES: Final[Mapping[ToolProfile, frozenset[str] | None]] = MappingProxyType(
    {"observe": _OBSERVE, "govern": _GOVERN, "execute": PROFILE_TOOLS, "full": None}
)
"""Each profile's tools. `full` has `None`, for all that the engine lists."""

NEVER_MODEL_FACING_FIELDS: Final = frozenset({"force", "override_safety"})
"""The arguments that lift a gate. No model sees or sets them."""

_BYPASSES = {
    "loosen a gate or lift a hold": "update_execution_policy approve_agent_run resume_agent_run "
    "pause_trigger record_outcome",
    "create or widen access": "create_api_key invite_team_member update_team_member_role "
    "create_capability_binding update_connector enable_skill create_billing_portal refresh_credits",
    "take a URL, host or repository": "connect_data register_source create_connector preview_test_connector "
    "preview_browse_connector test_capability_binding discover_capability_binding resolve_artifact_bridge "
    "register_trigger submit_job test_webhook_delivery",
    "act outside the engine, or spend": "fire_trigger execute_capability apply_repository "
    "run_repository_fix create_deployment",
    # Older servers do not mark these as destructive.
    "destroy": "disconnect_data delete_connector disable_skill cancel_job cancel_agent_run delete_deployment "
    "remove_team_member revoke_device revoke_api_key delete_decision delete_trigger",
}
GATE_BYPASS_TOOLS: Final = frozenset(" ".join(_BYPASSES.values()).split())
"""The tools that `full` withholds, because they could defeat the gates or the guardrails."""

NUMBERS: Final = MappingProxyType(
    {
        "expected_value": "expected_value",
        "confidence": "confidence",
        "risk_p5": "p5_downside",
        "risk_p95": "p95_upside",
        "risk_pol": "probability_of_loss",
    }
)
"""Each number of `log_decision`, and its name in a `simulate` result."""


def profile_named(name: object) -> ToolProfile:
    """A profile's name as it is listed, from any letter case."""
    for profile in TOOL_PROFILES:
        if isinstance(name, str) and name.strip().lower() == profile:
            return profile
    raise ConfigurationError(f"Unknown profile {name!r}. Choose one of: {', '.join(TOOL_PROFILES)}.")


def is_read(tool: "Tool") -> bool:
    """Whether a call changes nothing in the engine."""
    if tool.name in PROFILE_TOOLS:
        return tool.name not in PROFILE_WRITES
    return tool.annotations is not None and tool.annotations.read_only_hint is True
