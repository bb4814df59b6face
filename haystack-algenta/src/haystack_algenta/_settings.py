"""The settings that the toolset and the components share, and how they are saved."""

import re
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from typing import Any

from haystack.utils import Secret, deserialize_callable, serialize_callable
from pydantic import SecretStr

from algenta_contract import Caller, ConfigurationError, Guardrails, Ledger, Orders
from algenta_contract.adapter import Gateway, Settings

KEY_FROM_ENVIRONMENT = Secret.from_env_var("ALGENTA_API_KEY", strict=False)
_VARIABLES = {
    "base_url": "ALGENTA_BASE_URL",
    "api_key": "ALGENTA_API_KEY",
    "ledger_url": "ALGENTA_LEDGER_URL",
}
_MAY_BE_CODE = ("require_approval", "metadata_schema")
_MOST_CALLERS = 256


@dataclass(repr=False)
class _Opened:
    """The gateways for one reading of the secrets. Those are text here, so it has no repr."""

    secrets: dict[str, Any]
    gateway_for: Callable[[Caller | None], Gateway]


@dataclass(kw_only=True, eq=False, repr=False)
class Connected:
    """The settings that the toolset and the components share.

    Attributes:
        base_url: The engine's address. By default `ALGENTA_BASE_URL`, then `http://localhost:8000/mcp`.
        api_key: The engine's key. By default `ALGENTA_API_KEY`, if that is set.
        headers: More HTTP headers, sent beside the key.
        guardrails: Limits on what may be done within the profile.
        ledger_url: The ledger's database. By default `ALGENTA_LEDGER_URL`, or else a SQLite file in the
            user's state folder.
        connection_timeout: Seconds to connect and list the tools.
        invocation_timeout: Seconds for one call, retries and the lookup of a lost answer included.
        max_reply_bytes: A larger reply is refused.
        max_connections: Calls beyond this many at once wait in a queue.
    """

    base_url: str | Secret | None = None
    api_key: str | Secret | None = field(default=KEY_FROM_ENVIRONMENT)
    headers: Mapping[str, str | Secret] | None = None
    guardrails: Guardrails | None = None
    ledger_url: str | Secret | None = None
    connection_timeout: float = Settings.connect_timeout
    invocation_timeout: float = Settings.read_timeout
    max_reply_bytes: int = Settings.max_reply_bytes
    max_connections: int = Settings.max_connections

    @property
    def orders(self) -> Orders:
        """Finds, places and answers orders, with no conversation."""
        return Orders(self._gateway)

    @property
    def ledger(self) -> Ledger:
        """The list of every call that wrote to the engine."""
        return Ledger(self._gateway())

    def __setattr__(self, name: str, value: Any) -> None:
        # A setting is checked once and then in use, so a new value would be saved but govern nothing.
        if "_settings" in vars(self) and name in _setting_names(self):
            raise AttributeError(f"{name} cannot change. Build another {type(self).__name__}.")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_opened": None}

    def _configure(self, **own: Any) -> None:
        """Check these settings and a subclass's own, and keep no secret as text."""
        if not isinstance(self.headers or {}, Mapping):
            raise ConfigurationError("headers must be a dict of names and values.")
        if self.api_key is None:
            self.api_key = KEY_FROM_ENVIRONMENT
        vars(self).update(_map_secrets(vars(self), _hide))
        self._opened: _Opened | None = None
        self._settings = Settings(
            guardrails=self.guardrails,
            connect_timeout=self.connection_timeout,
            read_timeout=self.invocation_timeout,
            max_reply_bytes=self.max_reply_bytes,
            max_connections=self.max_connections,
            **own,
        )

    def _gateway(self, caller: Caller | None = None) -> Gateway:
        """The gateway for a caller, and for each `Secret` as it now is. This sends nothing."""
        if not isinstance(caller, Caller | None):
            raise ConfigurationError(f"caller must be a Caller(...), not {type(caller).__name__}.")
        secrets = _map_secrets(vars(self), _resolve)
        if (opened := self._opened) is None or opened.secrets != secrets:
            settings = replace(self._settings, **secrets)
            if self.api_key == KEY_FROM_ENVIRONMENT:
                # The gateway then reads the variable itself, and lets a key in the headers outrank it.
                settings = replace(settings, api_key=None)
            opened = self._opened = _Opened(secrets, lru_cache(_MOST_CALLERS)(Gateway(settings).acting_for))
        return opened.gateway_for(caller)

    def _save_settings(self) -> dict[str, Any]:
        """The settings, to save. A secret that was given as text becomes a variable that must hold it."""
        saved = {name: getattr(self, name) for name in _setting_names(self)} | _map_secrets(vars(self), _save)
        if self.guardrails:
            saved["guardrails"] = {name: _save_code(v) for name, v in self.guardrails.to_dict().items()}
        return saved


def read_saved(data: Mapping[str, Any], key: str, names: Set[str]) -> dict[str, Any]:
    """What is saved under a key. A stray is refused: a `guardrails:` that slipped would guard nothing."""
    _refuse_strays(data, {"type", key})
    _refuse_strays(saved := dict(data.get(key) or {}), names)
    return saved


def load_settings(cls: type[Connected], data: Mapping[str, Any], key: str, *more: str) -> dict[str, Any]:
    """The settings that are saved under a key, as keyword arguments. Haystack's allow-list holds for code."""
    settings = read_saved(data, key, {*_setting_names(cls), *more})
    settings |= _map_secrets(settings, _load)
    if isinstance(guardrails := settings.get("guardrails"), Mapping):
        guardrails = {name: _load_code(v) if name in _MAY_BE_CODE else v for name, v in guardrails.items()}
    if guardrails is not None:
        settings["guardrails"] = Guardrails.from_dict(guardrails)
    return settings


def _setting_names(owner: Connected | type[Connected]) -> list[str]:
    return [setting.name for setting in fields(owner) if setting.init]


def _refuse_strays(saved: Mapping[str, Any], names: Set[str]) -> None:
    if strays := sorted(map(str, saved.keys() - names)):
        raise ConfigurationError(f"{strays[0]} does not belong where it stands. Check its indentation.")


def _save_code(value: Any) -> Any:
    return {"function": serialize_callable(value)} if callable(value) else value


def _load_code(saved: Any) -> Any:
    is_path = isinstance(saved, dict) and saved.keys() == {"function"}
    return deserialize_callable(saved["function"]) if is_path else saved


def _map_secrets(settings: Mapping[str, Any], convert: Callable[[str, Any], Any]) -> dict[str, Any]:
    """The settings that can hold a secret, converted. `convert` gets the setting's or the header's name."""
    own = {name: convert(name, settings.get(name)) for name in _VARIABLES}
    headers = {name: convert(name, value) for name, value in (settings.get("headers") or {}).items()}
    return own | {"headers": headers or None}


def _hide(name: str, value: Any) -> Any:
    """A secret as a `SecretStr`. Haystack's own for text is a dataclass, which `asdict` would open."""
    if isinstance(value, Secret) and value.type.value == "token":
        return SecretStr(value.resolve_value() or "")
    if name == "base_url" and not isinstance(value, Secret | SecretStr | None):
        value = str(value)
        return SecretStr(value) if Settings.is_secret_url(value) else value
    is_secret = name in _VARIABLES or Settings.is_secret_header(name)
    return SecretStr(value) if is_secret and value and isinstance(value, str) else value


def _resolve(name: str, value: Any) -> Any:
    """A secret as text. A variable is read now."""
    if not isinstance(value, Secret):
        return value.get_secret_value() if isinstance(value, SecretStr) else value
    try:
        return value.resolve_value() or ""
    except ValueError as unset:
        raise ConfigurationError(str(unset)) from None


def _save(name: str, value: Any) -> Any:
    """A secret as the name of a variable."""
    if isinstance(value, SecretStr):
        header = "ALGENTA_HEADER_" + re.sub(r"\W", "_", name.strip()).upper()
        value = Secret.from_env_var(_VARIABLES.get(name, header))
    return value.to_dict() if isinstance(value, Secret) else value


def _load(name: str, saved: Any) -> Any:
    if not isinstance(saved, dict):
        return saved
    _refuse_strays(saved, {"type", "env_vars", "strict"})
    return Secret.from_dict(saved)
