"""The settings that the toolset and the components share, and how they are saved."""

import re
import threading
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field, fields, replace
from typing import Any

import cachetools
from haystack.utils import Secret, deserialize_callable, serialize_callable
from pydantic import SecretStr

from algenta_contract import Caller, ConfigurationError, Guardrails, Ledger, Orders
from algenta_contract.adapter import DECLARATION, EXECUTE_DECISION, Gateway, Settings

KEY_FROM_ENVIRONMENT = Secret.from_env_var("ALGENTA_API_KEY", strict=False)
_VARIABLES = {
    "base_url": "ALGENTA_BASE_URL",
    "api_key": "ALGENTA_API_KEY",
    "ledger_url": "ALGENTA_LEDGER_URL",
}
_MAY_BE_CODE = ("require_approval", "metadata_schema")
_RENAMED = {"connection_timeout": "connect_timeout", "invocation_timeout": "read_timeout"}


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
        return Orders(self._connection.gateway)

    @property
    def ledger(self) -> Ledger:
        """The list of every call that wrote to the engine."""
        return Ledger(self._connection.gateway())

    def _connect(self, *own: str, **fixed: Any) -> None:
        """Build the connection from these settings and a subclass's `own`, and keep no secret as text."""
        names = (*(setting.name for setting in fields(Connected)), *own)
        self._connection = Connection({name: getattr(self, name) for name in names}, **fixed)
        vars(self).update(self._connection.secrets)


class Connection:
    """Keeps each secret out of sight, and reads those that are a `Secret` again for each call.

    Args:
        given: The user's arguments, which are what is saved.
        fixed: More settings, which are not saved.
    """

    def __init__(self, given: dict[str, Any], **fixed: Any) -> None:
        if not isinstance(given["headers"] or {}, Mapping):
            raise ConfigurationError("headers must be a dict of names and values.")
        self.secrets = _map_secrets(given, _hide)
        if given["api_key"] is None:
            self.secrets["api_key"] = KEY_FROM_ENVIRONMENT
        self._plain = {name: value for name, value in given.items() if name not in self.secrets}
        self.settings = Settings(
            **{_RENAMED.get(name, name): value for name, value in self._plain.items()}, **fixed
        )
        self.order_tools = {EXECUTE_DECISION, *(getattr(f, DECLARATION)[0] for f in self.settings.actions)}
        self.close()

    def __repr__(self) -> str:
        return f"base_url={self.secrets['base_url']!r}"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_open": None}

    def close(self) -> None:
        """Forget the gateway, so that the next one reads the environment again."""
        self._open: tuple[dict[str, Any], Gateway, Any] | None = None

    def gateway(self, caller: Caller | None = None) -> Gateway:
        """The gateway for the secrets as they now are. This sends nothing."""
        values = _map_secrets(self.secrets, _resolve)
        if (opened := self._open) is None or opened[0] != values:
            # With the default key, the gateway reads the variable, and lets a key in the headers outrank it.
            key: dict[str, Any] = {"api_key": None} if self.secrets["api_key"] == KEY_FROM_ENVIRONMENT else {}
            gateway = Gateway(replace(self.settings, **values | key))
            remembering = cachetools.cached(cachetools.LRUCache(256), lock=threading.Lock())
            opened = self._open = values, gateway, remembering(gateway.acting_for)
        return opened[1] if caller is None else opened[2](caller)

    def render(self, tool: str, text: str) -> str:
        """What the model reads of a result's text."""
        return self.gateway().render(tool, text)

    def to_dict(self) -> dict[str, Any]:
        """Plain data. A secret that was given as text is saved as a variable that must hold it."""
        saved = self._plain | _map_secrets(self.secrets, _save)
        if guardrails := self.settings.guardrails:
            code = {
                name: {"function": serialize_callable(v)}
                for name, v in vars(guardrails).items()
                if callable(v)
            }
            saved["guardrails"] = guardrails.to_dict() | code
        if saved.pop("actions", None):
            saved["actions"] = [serialize_callable(action) for action in self.settings.actions]
        return saved


def read_saved(data: Mapping[str, Any], key: str, names: Set[str]) -> dict[str, Any]:
    """What is saved under a key. A stray is refused: a `guardrails:` that slipped would guard nothing."""
    _refuse_strays(data, {"type", key})
    _refuse_strays(saved := dict(data.get(key) or {}), names)
    return saved


def load_settings(cls: type[Connected], data: Mapping[str, Any], key: str, *more: str) -> dict[str, Any]:
    """The settings that are saved under a key, as keyword arguments. Haystack's allow-list holds for code."""
    settings = read_saved(data, key, {*(setting.name for setting in fields(cls)), *more})
    settings |= _map_secrets(settings, _load)
    if isinstance(guardrails := settings.get("guardrails"), Mapping):
        guardrails = {name: _code(v) if name in _MAY_BE_CODE else v for name, v in guardrails.items()}
    if guardrails is not None:
        settings["guardrails"] = Guardrails.from_dict(guardrails)
    if "actions" in settings:
        settings["actions"] = [deserialize_callable(path) for path in settings["actions"]]
    return settings


def _refuse_strays(saved: Mapping[str, Any], names: Set[str]) -> None:
    if strays := sorted(map(str, saved.keys() - names)):
        raise ConfigurationError(f"{strays[0]} does not belong where it stands. Check its indentation.")


def _code(saved: Any) -> Any:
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
    if not isinstance(value, Secret):
        return value.get_secret_value() if isinstance(value, SecretStr) else value
    try:
        return value.resolve_value() or ""
    except ValueError as unset:
        raise ConfigurationError(str(unset)) from None


def _save(name: str, value: Any) -> Any:
    if isinstance(value, SecretStr):
        header = "ALGENTA_HEADER_" + re.sub(r"\W", "_", name.strip()).upper()
        value = Secret.from_env_var(_VARIABLES.get(name, header))
    return value.to_dict() if isinstance(value, Secret) else value


def _load(name: str, saved: Any) -> Any:
    if not isinstance(saved, dict):
        return saved
    _refuse_strays(saved, {"type", "env_vars", "strict"})
    return Secret.from_dict(saved)
