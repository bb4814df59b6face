"""The connection settings that the toolset and the components share, and how they are saved."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from haystack.utils import Secret
from pydantic import SecretStr

from algenta_contract import ConfigurationError, Guardrails, ToolProfile
from algenta_contract.adapter import (
    API_KEY_VARIABLE,
    BASE_URL_VARIABLE,
    Gateway,
    Policy,
    check_guardrails,
    names_a_secret,
    resolve_endpoint,
    url_holds_a_secret,
)

Text = str | Secret

KEY_FROM_ENVIRONMENT = Secret.from_env_var(API_KEY_VARIABLE, strict=False)


@dataclass
class Settings:
    """Holds each secret as a `Secret`, so that no repr shows one."""

    base_url: Text | None
    api_key: Text | None
    headers: Mapping[str, Text] | None
    connection_timeout: float
    invocation_timeout: float
    max_reply_bytes: int
    guardrails: Guardrails | None

    def __post_init__(self) -> None:
        check_guardrails(self.guardrails)
        if not isinstance(self.base_url, Secret | None):
            url = str(self.base_url)
            self.base_url = _hidden(url) if url_holds_a_secret(url) else url
        self.api_key = KEY_FROM_ENVIRONMENT if self.api_key is None else _hidden(self.api_key)
        given = self.headers or {}
        self.headers = {
            name: _hidden(value) if names_a_secret(name) else value for name, value in given.items()
        }

    def gateway(self, profile: ToolProfile) -> Gateway:
        """Resolve the secrets and the environment. This sends nothing."""
        endpoint = resolve_endpoint(
            base_url=None if self.base_url is None else _resolved(self.base_url),
            api_key=None if self.api_key in (None, KEY_FROM_ENVIRONMENT) else _resolved(self.api_key),
            headers={name: _resolved(value) for name, value in (self.headers or {}).items()},
            connect_timeout=self.connection_timeout,
            read_timeout=self.invocation_timeout,
            max_reply_bytes=self.max_reply_bytes,
        )
        return Gateway(Policy(profile, self.guardrails), endpoint)

    def to_dict(self) -> dict[str, Any]:
        """Plain data. A secret that was given as text is saved as a variable that must hold it."""
        headers = {
            name: _saved(value, "ALGENTA_HEADER_" + re.sub(r"\W", "_", name.strip()).upper())
            for name, value in (self.headers or {}).items()
        }
        return {
            **vars(self),
            "base_url": _saved(self.base_url, BASE_URL_VARIABLE),
            "api_key": _saved(self.api_key, API_KEY_VARIABLE),
            "headers": headers or None,
            "guardrails": self.guardrails and self.guardrails.to_dict(),
        }


def loaded(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Saved settings as keyword arguments."""
    settings = dict(saved)
    for name in settings.keys() & {"base_url", "api_key"}:
        settings[name] = _secret(settings[name])
    if headers := settings.get("headers"):
        settings["headers"] = {name: _secret(value) for name, value in headers.items()}
    if (guardrails := settings.get("guardrails")) is not None:
        settings["guardrails"] = Guardrails.from_dict(guardrails)
    return settings


def _hidden(value: Text | SecretStr) -> Text:
    value = value.get_secret_value() if isinstance(value, SecretStr) else value
    return Secret.from_token(value) if isinstance(value, str) and value else value


def _resolved(value: Text | None) -> Any:
    if not isinstance(value, Secret):
        return value
    try:
        return value.resolve_value() or ""
    except ValueError as unset:
        raise ConfigurationError(str(unset)) from None


def _saved(value: Text | None, variable: str) -> Any:
    if not isinstance(value, Secret):
        return value
    return (Secret.from_env_var(variable) if value.type.value == "token" else value).to_dict()


def _secret(saved: Any) -> Any:
    return Secret.from_dict(saved) if isinstance(saved, dict) else saved
