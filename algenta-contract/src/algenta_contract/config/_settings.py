"""Everything that an application sets on a toolset, in no framework's terms."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields

import httpx2

from ..types._errors import ConfigurationError
from ..types._profiles import DEFAULT_PROFILE, ToolProfile, profile_named
from ..types._secrets import names_a_secret
from . import _checks
from ._declaring import ActionFunction
from ._endpoint import Endpoint, Limits, resolve_endpoint, url_holds_a_secret
from ._guardrails import Guardrails, check_guardrails

_LEAST_RESULT_CHARS = 1000


@dataclass(frozen=True, kw_only=True)
class Settings(Limits):
    """Its class attributes are the defaults that every adapter shares. `None` means the environment's value.

    Attributes:
        tool_names: Narrows the profile to these tools.
        for_model: A model writes the calls. Otherwise the application does, and may give URLs and numbers.
    """

    profile: ToolProfile = DEFAULT_PROFILE
    actions: Collection[ActionFunction] = ()
    guardrails: Guardrails | None = None
    tool_names: Collection[str] | None = None
    for_model: bool = True
    base_url: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] | None = field(default=None, repr=False)
    auth: httpx2.Auth | None = field(default=None, repr=False)
    ledger_url: str | None = field(default=None, repr=False)
    max_result_chars: int = 25_000

    def __post_init__(self) -> None:
        check_guardrails(self.guardrails)
        _checks.count(self.max_result_chars, "max_result_chars", _LEAST_RESULT_CHARS)
        object.__setattr__(self, "profile", profile_named(self.profile))
        object.__setattr__(self, "actions", _checks.actions(self.actions, "actions"))
        if self.tool_names is not None:
            if not self.tool_names:
                raise ConfigurationError("tool_names is empty. For the whole profile, leave it out.")
            object.__setattr__(self, "tool_names", _checks.names(self.tool_names, "tool_names"))

    def endpoint(self) -> Endpoint:
        """Where requests go, and as whom. This reads the environment, and sends nothing."""
        limits = {limit.name: getattr(self, limit.name) for limit in fields(Limits)}
        return resolve_endpoint(self.base_url, self.api_key, self.headers, self.auth, **limits)

    is_secret_url = staticmethod(url_holds_a_secret)
    is_secret_header = staticmethod(names_a_secret)
