"""The application's limits on what a model may do within a profile."""

import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any, Final, Self

import httpx2

from ..types._errors import ConfigurationError
from ..types._pending import PendingExecution

WEBHOOK_VARIABLE: Final = "ALGENTA_WEBHOOK_URL"
DEFAULT_DESTINATION: Final = "default"
HOST: Final = r"(?:[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])"

_ONE_WEBHOOK = frozenset({"webhook_url", "webhook_url_env"})
_RANDOM_PART = re.compile(
    r"(?=[a-zA-Z]*\d)[a-zA-Z\d]{12,}|[a-zA-Z]{24,}|(?=[\w-]*\d)(?=[\w-]*[A-Z])(?=[\w-]*[a-z])[\w-]{20,}"
    r"|(?=[a-zA-Z\d]{6})[a-zA-Z]*\d+[a-zA-Z]+\d"
)


@dataclass(frozen=True)
class Guardrails:
    """What a model may do within its profile. The defaults are safe.

    Attributes:
        webhook_url: The URL that every execution goes to. By default `ALGENTA_WEBHOOK_URL`, if that is set.
            The model neither chooses nor reads it.
        require_evidence: `log_decision` takes its numbers from an unused simulation that the ledger saw,
            and only a decision with the numbers that the gates check is executed.
        exclude_tools: Tools to take out of the profile.
        webhook_url_env: The name of an environment variable that holds the webhook's URL.
        webhooks: URLs by name. The model picks one of the names as `destination`.
        webhooks_env: The same, with an environment variable's name in place of each URL.
        allowed_hosts: The exact hosts on which a model may write a URL, each with or without a port.
        metadata_schema: A JSON Schema for what the model may add to the webhook's payload.
        datasets: The ids of the data sets that it may query. By default, all that the key can.
        max_executions: The most executions for one run, or for one `Caller.request_id`.
        require_approval: Whether an execution waits for a person: `True`, or a quick function that
            decides from the `PendingExecution`.
        include_tools: Tools that `full` withholds and should not. `"*"` is all of `GATE_BYPASS_TOOLS`
            and any other destructive tool.
    """

    webhook_url: str | None = field(default=None, repr=False)
    require_evidence: bool = True
    exclude_tools: Iterable[str] = ()
    _: KW_ONLY
    webhook_url_env: str | None = None
    webhooks: Mapping[str, str] | None = field(default=None, repr=False, hash=False)
    webhooks_env: Mapping[str, str] | None = field(default=None, hash=False)
    allowed_hosts: Iterable[str] = ()
    metadata_schema: Mapping[str, Any] | None = field(default=None, hash=False)
    datasets: Iterable[str] | None = None
    max_executions: int | None = None
    require_approval: bool | Callable[[PendingExecution], bool] = False
    include_tools: Iterable[str] = ()

    def __post_init__(self) -> None:
        for setting in fields(self):
            if (value := getattr(self, setting.name)) is not setting.default:
                object.__setattr__(self, setting.name, _CHECKS[setting.name](value, setting.name))
        given = [name for name in ("webhook_url", "webhook_url_env") if getattr(self, name)]
        given += ["webhooks"] if self.webhooks or self.webhooks_env else []
        if len(given) > 1:
            raise ConfigurationError(f"Give {given[0]} or {given[1]}, not both.")
        if twice := sorted(set(self.webhooks or ()) & set(self.webhooks_env or ())):
            raise ConfigurationError(f"webhooks and webhooks_env both name {twice[0]!r}.")

    def resolve_webhooks(self, *, default: bool = True) -> dict[str, str]:
        """Each destination's URL, with the variables read. A single webhook is named `default`."""
        urls, variables = dict(self.webhooks or {}), dict(self.webhooks_env or {})
        if self.webhook_url:
            urls[DEFAULT_DESTINATION] = self.webhook_url
        elif self.webhook_url_env:
            variables[DEFAULT_DESTINATION] = self.webhook_url_env
        elif default and not (urls or variables) and os.environ.get(WEBHOOK_VARIABLE, "").strip():
            variables[DEFAULT_DESTINATION] = WEBHOOK_VARIABLE
        for name, variable in variables.items():
            urls[name] = _url(os.environ.get(variable), f"The environment variable {variable}")
        return urls

    def to_dict(self) -> dict[str, Any]:
        """The settings that are set, as plain data. It refuses a webhook that looks like a secret."""
        for url in filter(None, (self.webhook_url, *(self.webhooks or {}).values())):
            if re.search(r"[@?#]", url) or _RANDOM_PART.search(url):
                raise ConfigurationError(
                    "A webhook's URL has a login, a query or a long random part, so it is not saved. Put it "
                    "in an environment variable, and name that in webhook_url_env (or webhooks_env)."
                )
        saved = {s.name: value for s in fields(self) if (value := getattr(self, s.name)) != s.default}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in saved.items()}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Build guardrails from plain data. An unknown key or a blank value is an error."""
        if not isinstance(data, Mapping):
            raise ConfigurationError("guardrails must be a mapping of settings.")
        if unknown := sorted(map(str, data.keys() - _CHECKS.keys())):
            raise ConfigurationError(f"Unknown guardrail {unknown[0]!r}. Choose from: {', '.join(_CHECKS)}.")
        # Pipelines that 0.2.0 saved have both of these, with null for one that was not set.
        may_be_null = _ONE_WEBHOOK if data.keys() >= _ONE_WEBHOOK else ()
        if blank := [name for name, value in data.items() if value is None and name not in may_be_null]:
            raise ConfigurationError(f"The guardrail {blank[0]} is blank. Give it a value, or remove it.")
        return cls(**data)


def check_guardrails(value: object) -> None:
    """Refuse a `guardrails=` that would guard nothing, such as a dict."""
    if not isinstance(value, Guardrails | None):
        raise ConfigurationError("guardrails must be a Guardrails(...).")


def checked_names(value: Any, setting: str) -> tuple[str, ...]:
    """A name or a collection of names, in order."""
    single = isinstance(value, str | Mapping) or not isinstance(value, Iterable)
    names: list[Any] = [value] if single else list(value)
    if not all(isinstance(name, str) and name.strip() and "," not in name for name in names):
        raise ConfigurationError(f"{setting} must be a list of names, none of them blank or with a comma.")
    return tuple(sorted({name.strip() for name in names}))


def _url(value: object, source: str) -> str:
    if not isinstance(value, str | None):
        raise ConfigurationError(f"{source} must be a string. For a secret, use webhook_url_env.")
    url = (value or "").strip()
    try:
        parts = httpx2.URL(url)
        if parts.scheme in ("http", "https") and parts.host:
            return url
    except (httpx2.InvalidURL, UnicodeError):
        pass
    raise ConfigurationError(f"{source} must be set to the webhook's URL, starting with https:// or http://.")


def _variable(value: object, setting: str) -> str:
    if not (isinstance(value, str) and value.strip().isidentifier()):
        raise ConfigurationError(f"{setting} must be a variable's name, such as ORDERS_WEBHOOK_URL.")
    return value.strip()


def _each(check: Callable[[object, str], str]) -> Callable[[Any, str], dict[str, str]]:
    def by_name(value: Any, setting: str) -> dict[str, str]:
        if not (isinstance(value, Mapping) and value and all(map(_is_name, value))):
            raise ConfigurationError(f"{setting} must be a dict whose keys are names, such as 'orders'.")
        return {name: check(item, f"{setting}[{name!r}]") for name, item in value.items()}

    return by_name


def _is_name(name: object) -> bool:
    return isinstance(name, str) and bool(re.fullmatch(r"\w([\w .-]*\w)?", name))


def _hosts(value: object, setting: str) -> tuple[str, ...]:
    hosts = tuple(host.lower() for host in checked_names(value, setting))
    if not all(re.fullmatch(rf"{HOST}(:\d+)?", host) for host in hosts):
        raise ConfigurationError(
            f"{setting} takes exact ASCII hosts, such as hooks.example or hooks.example:8443, "
            "with no scheme, path or wildcard."
        )
    return hosts


def _switch(value: object, setting: str) -> bool:
    if not isinstance(value, bool):
        raise ConfigurationError(f"{setting} must be True or False, not {value!r}.")
    return value


def _approval(value: object, setting: str) -> object:
    if inspect.iscoroutinefunction(value):
        raise ConfigurationError(f"{setting} takes a plain function, not an async one.")
    return value if callable(value) else _switch(value, setting)


def checked_count(value: object, setting: str, least: int = 0) -> int:
    """A whole number, from `least` up."""
    if type(value) is not int or value < least:
        raise ConfigurationError(f"{setting} must be a whole number from {least} up, not {value!r}.")
    return value


def _schema(value: Any, setting: str) -> dict[str, Any]:
    import jsonschema  # noqa: PLC0415  Slow to import, and most applications have no schema.

    try:
        jsonschema.Draft202012Validator.check_schema(value)
    except jsonschema.SchemaError as error:
        raise ConfigurationError(f"{setting} is not a valid JSON Schema: {error.message}.") from None
    if not isinstance(value, Mapping) or not (value.get("properties") or value.get("additionalProperties")):
        raise ConfigurationError(f'{setting} must describe an object, as in {{"properties": {{...}}}}.')
    return dict(value)


_CHECKS: dict[str, Callable[[Any, str], Any]] = {
    "webhook_url": _url,
    "webhook_url_env": _variable,
    "webhooks": _each(_url),
    "webhooks_env": _each(_variable),
    "allowed_hosts": _hosts,
    "require_evidence": _switch,
    "metadata_schema": _schema,
    "datasets": checked_names,
    "max_executions": checked_count,
    "require_approval": _approval,
    "exclude_tools": checked_names,
    "include_tools": checked_names,
}
