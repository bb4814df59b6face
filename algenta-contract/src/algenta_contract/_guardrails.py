"""The application's limits on what a model may do within a profile."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

import httpx2

from ._errors import ConfigurationError


@dataclass(frozen=True)
class Guardrails:
    """Closes the ways round the gates that a profile leaves open.

    Attributes:
        webhook_url: The URL that every execution goes to. The model neither chooses nor reads it.
            It is saved with the toolset, so use `webhook_url_env` for a URL that holds a secret.
        require_evidence: `log_decision` must name an unused `simulate` result of this conversation,
            and takes its numbers from there.
        exclude_tools: Tools to take out of the profile.
        webhook_url_env: The name of an environment variable that holds the webhook's URL.
    """

    webhook_url: str | None = field(default=None, repr=False)
    require_evidence: bool = False
    exclude_tools: Iterable[str] = ()
    webhook_url_env: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        names = [self.exclude_tools] if isinstance(self.exclude_tools, str) else self.exclude_tools or ()
        object.__setattr__(self, "exclude_tools", tuple(sorted({name.strip() for name in names})))
        if not isinstance(self.require_evidence, bool):
            raise ConfigurationError(
                f"require_evidence must be True or False, not {self.require_evidence!r}."
            )
        if self.webhook_url is not None:
            if self.webhook_url_env is not None:
                raise ConfigurationError("Give webhook_url or webhook_url_env, not both.")
            if not isinstance(self.webhook_url, str):
                raise ConfigurationError("webhook_url must be a string. For a secret, use webhook_url_env.")
            object.__setattr__(self, "webhook_url", _checked_url(self.webhook_url, "webhook_url"))
        if self.webhook_url_env is not None and not self.webhook_url_env.isidentifier():
            raise ConfigurationError("webhook_url_env must be a variable's name, such as ORDERS_WEBHOOK_URL.")

    def resolve_webhook_url(self) -> str | None:
        """The URL that executions go to, or `None` if the model chooses."""
        if (name := self.webhook_url_env) is None:
            return self.webhook_url
        return _checked_url(os.environ.get(name), f"The environment variable {name}")

    def to_dict(self) -> dict[str, Any]:
        """The settings as plain data."""
        return {**vars(self), "exclude_tools": list(self.exclude_tools)}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Build guardrails from plain data. An unknown key is an error, since it would guard nothing."""
        known = [setting.name for setting in fields(cls)]
        if unknown := sorted(data.keys() - known):
            raise ConfigurationError(f"Unknown guardrail {unknown[0]!r}. Choose from: {', '.join(known)}.")
        return cls(**data)


def check_guardrails(value: object) -> None:
    """Refuse a `guardrails=` that would guard nothing, such as a dict."""
    if not isinstance(value, Guardrails | None):
        raise ConfigurationError("guardrails must be a Guardrails(...).")


def _checked_url(value: object, source: str) -> str:
    url = value.strip() if isinstance(value, str) else ""
    try:
        parts = httpx2.URL(url)
        if parts.scheme in ("http", "https") and parts.host:
            return url
    except (httpx2.InvalidURL, UnicodeError):
        pass
    raise ConfigurationError(f"{source} must be set to the webhook's URL, starting with https:// or http://.")
