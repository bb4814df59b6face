"""The settings that the toolset and the components share, and how they are saved."""

import re
import threading
from collections.abc import Mapping, Set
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
        vars(self).update(self._connection.secrets, headers=self._connection.headers or None)


class Connection:
    """Keeps each secret out of sight, and reads those that are a `Secret` again for each call.

    Args:
        given: The user's arguments, which are what is saved.
        fixed: More settings, which are not saved.
    """

    def __init__(self, given: dict[str, Any], **fixed: Any) -> None:
        url, headers = given["base_url"], given["headers"] or {}
        if not isinstance(headers, Mapping):
            raise ConfigurationError("headers must be a dict of names and values.")
        is_secret = isinstance(url, Secret | SecretStr | None)
        url = url if is_secret else str(url)
        self.secrets = {
            "base_url": _hidden(url) if is_secret or Settings.is_secret_url(url) else url,
            "api_key": KEY_FROM_ENVIRONMENT if given["api_key"] is None else _hidden(given["api_key"]),
            "ledger_url": _hidden(given["ledger_url"]),
        }
        self.headers = {
            name: value if isinstance(value, str) and not Settings.is_secret_header(name) else _hidden(value)
            for name, value in headers.items()
        }
        self._plain = {name: value for name, value in given.items() if name not in ("headers", *_VARIABLES)}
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
        values = {name: _resolved(value) for name, value in self.secrets.items()}
        values["headers"] = {name: _resolved(value) for name, value in self.headers.items()}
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
        headers = {
            name: _saved(value, "ALGENTA_HEADER_" + re.sub(r"\W", "_", name.strip()).upper())
            for name, value in self.headers.items()
        }
        saved = self._plain | {name: _saved(value, _VARIABLES[name]) for name, value in self.secrets.items()}
        if guardrails := self.settings.guardrails:
            code = {
                name: {"function": serialize_callable(v)}
                for name, v in vars(guardrails).items()
                if callable(v)
            }
            saved["guardrails"] = guardrails.to_dict() | code
        if saved.pop("actions", None):
            saved["actions"] = [serialize_callable(action) for action in self.settings.actions]
        return {**saved, "headers": headers or None}


def read_saved(data: Mapping[str, Any], key: str, names: Set[str]) -> dict[str, Any]:
    """What is saved under a key. A stray is refused: a `guardrails:` that slipped would guard nothing."""
    _refuse_strays(data, {"type", key})
    _refuse_strays(saved := dict(data.get(key) or {}), names)
    return saved


def load_settings(cls: type[Connected], data: Mapping[str, Any], key: str, *more: str) -> dict[str, Any]:
    """The settings that are saved under a key, as keyword arguments. Haystack's allow-list holds for code."""
    saved = read_saved(data, key, {*(setting.name for setting in fields(cls)), *more})
    settings = {name: _secret(value) if name in _VARIABLES else value for name, value in saved.items()}
    if headers := settings.get("headers"):
        settings["headers"] = {name: _secret(value) for name, value in headers.items()}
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


def _hidden(value: Any) -> Any:
    """Haystack's `Secret.from_token` is a dataclass, so `dataclasses.asdict` would show what it holds."""
    if isinstance(value, Secret) and value.type.value == "token":
        value = value.resolve_value()
    return SecretStr(value) if isinstance(value, str) and value else value


def _resolved(value: Any) -> Any:
    if not isinstance(value, Secret):
        return value.get_secret_value() if isinstance(value, SecretStr) else value
    try:
        return value.resolve_value() or ""
    except ValueError as unset:
        raise ConfigurationError(str(unset)) from None


def _saved(value: Any, variable: str) -> Any:
    value = Secret.from_env_var(variable) if isinstance(value, SecretStr) else value
    return value.to_dict() if isinstance(value, Secret) else value


def _secret(saved: Any) -> Any:
    if not isinstance(saved, dict):
        return saved
    _refuse_strays(saved, {"type", "env_vars", "strict"})
    return Secret.from_dict(saved)
