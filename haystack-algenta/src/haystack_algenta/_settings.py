"""The settings that the toolset and the components share, and how they are saved."""

import re
import threading
import traceback
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import cachetools
from haystack.tracing.utils import coerce_tag_value
from haystack.utils import Secret, deserialize_callable, serialize_callable
from pydantic import SecretStr

from algenta_contract import Caller, ConfigurationError, Guardrails
from algenta_contract.adapter import Gateway, Settings

KEY_FROM_ENVIRONMENT = Secret.from_env_var("ALGENTA_API_KEY", strict=False)
_VARIABLES = {
    "base_url": "ALGENTA_BASE_URL",
    "api_key": "ALGENTA_API_KEY",
    "ledger_url": "ALGENTA_LEDGER_URL",
}
_RENAMED = {"connection_timeout": "connect_timeout", "invocation_timeout": "read_timeout"}


class Connection:
    """Holds each secret as a `Secret`, so that no repr shows one, and reads them again for each call.

    Args:
        given: The user's arguments, which are what is saved.
        fixed: More settings for the contract.
    """

    def __init__(self, given: dict[str, Any], **fixed: Any) -> None:
        url, headers = given["base_url"], given["headers"] or {}
        if not isinstance(headers, Mapping):
            raise ConfigurationError("headers must be a dict of names and values.")
        if not isinstance(url, Secret | None):
            url = _hidden(str(url)) if Settings.is_secret_url(str(url)) else str(url)
        self._secrets = {
            "base_url": url,
            "api_key": KEY_FROM_ENVIRONMENT if given["api_key"] is None else _hidden(given["api_key"]),
            "ledger_url": _hidden(given["ledger_url"]),
        }
        self._headers = {
            k: _hidden(value) if Settings.is_secret_header(k) else value for k, value in headers.items()
        }
        self._plain = {name: value for name, value in given.items() if name not in ("headers", *_VARIABLES)}
        self.settings = Settings(
            **{_RENAMED.get(name, name): value for name, value in self._plain.items()}, **fixed
        )
        self.close()

    def __repr__(self) -> str:
        return f"base_url={self._secrets['base_url']!r}"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_open": None}

    def close(self) -> None:
        """Forget the gateway, so that the next one reads the environment again."""
        self._open: tuple[dict[str, Any], Gateway, Any] | None = None

    def gateway(self, caller: Caller | None = None) -> Gateway:
        """The gateway for the secrets as they now are. This sends nothing."""
        values = {name: _resolved(value) for name, value in self._secrets.items()}
        values["headers"] = {name: _resolved(value) for name, value in self._headers.items()}
        if (opened := self._open) is None or opened[0] != values:
            # With the default key, the contract reads the variable, and lets a key in the headers outrank it.
            key: dict[str, Any] = (
                {"api_key": None} if self._secrets["api_key"] == KEY_FROM_ENVIRONMENT else {}
            )
            gateway = Gateway(replace(self.settings, **values | key))
            remembering = cachetools.cached(cachetools.LRUCache(256), lock=threading.Lock())
            opened = self._open = values, gateway, remembering(gateway.acting_for)
        return opened[1] if caller is None else opened[2](caller)

    def to_dict(self) -> dict[str, Any]:
        """Plain data. A secret that was given as text is saved as a variable that must hold it."""
        headers = {
            name: _saved(value, "ALGENTA_HEADER_" + re.sub(r"\W", "_", name.strip()).upper())
            for name, value in self._headers.items()
        }
        # Haystack traces a toolset through this very method, also when it is inside another.
        traced = any(frame.f_code is coerce_tag_value.__code__ for frame, _ in traceback.walk_stack(None))
        guardrails = self.settings.guardrails.to_dict() if self.settings.guardrails and not traced else None
        if guardrails and callable(function := guardrails.get("require_approval")):
            guardrails["require_approval"] = {"function": serialize_callable(function)}
        secrets = {name: _saved(value, _VARIABLES[name]) for name, value in self._secrets.items()}
        return {**self._plain, **secrets, "headers": headers or None, "guardrails": guardrails}


def loaded(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Saved settings as keyword arguments."""
    settings = {name: _secret(value) if name in _VARIABLES else value for name, value in saved.items()}
    if headers := settings.get("headers"):
        settings["headers"] = {name: _secret(value) for name, value in headers.items()}
    if (guardrails := settings.get("guardrails")) is not None:
        match guardrails:
            case {"require_approval": {"function": str(path)}}:
                guardrails = {**settings["guardrails"], "require_approval": deserialize_callable(path)}
        settings["guardrails"] = Guardrails.from_dict(guardrails)
    return settings


def _hidden(value: Any) -> Any:
    value = value.get_secret_value() if isinstance(value, SecretStr) else value
    return Secret.from_token(value) if isinstance(value, str) and value else value


def _resolved(value: Any) -> Any:
    if not isinstance(value, Secret):
        return value
    try:
        return value.resolve_value() or ""
    except ValueError as unset:
        raise ConfigurationError(str(unset)) from None


def _saved(value: Any, variable: str) -> Any:
    if not isinstance(value, Secret):
        return value
    return (Secret.from_env_var(variable) if value.type.value == "token" else value).to_dict()


def _secret(saved: Any) -> Any:
    return Secret.from_dict(saved) if isinstance(saved, dict) else saved
