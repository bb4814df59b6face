"""The application's limits on what a model may do within a profile."""

import os
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from datetime import timedelta
from typing import Any, Final, Self

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from ..types._errors import ConfigurationError
from ..types._pending import PendingExecution
from . import _checks

WEBHOOK_VARIABLE: Final = "ALGENTA_WEBHOOK_URL"
DEFAULT_DESTINATION: Final = "default"

_WEBHOOK_SETTINGS = frozenset({"webhook_url", "webhook_url_env", "webhooks", "webhooks_env"})


@dataclass(frozen=True)
class Budget:
    """The most that one tenant's orders may add up to, over a rolling period.

    It counts the `amount` of each order that is pending, was delivered or may have acted.

    ```python
    Guardrails(budget=Budget(5000, per=timedelta(days=1)))
    ```

    Attributes:
        limit: The sum, in the unit of your amounts.
        per: The period.
    """

    limit: float
    per: timedelta = timedelta(days=1)

    def __post_init__(self) -> None:
        object.__setattr__(self, "limit", _checks.amount(self.limit, "A budget's limit"))
        object.__setattr__(self, "per", _checks.duration(self.per, "A budget's period"))


@dataclass(frozen=True)
class Guardrails:
    """What a model may do within its profile. The defaults are safe.

    ```python
    AlgentaToolset(profile="execute", guardrails=Guardrails(require_approval=True, max_executions=3))
    ```

    Attributes:
        webhook_url: The URL that every order goes to. By default `ALGENTA_WEBHOOK_URL`, if that is set.
            The model neither chooses nor reads it.
        require_evidence: `log_decision` takes its numbers from an unused simulation that the ledger saw,
            and only a decision with the numbers that the gates check is executed.
        exclude_tools: Tools or actions to take out of the profile.
        webhook_url_env: The name of an environment variable that holds the webhook's URL.
        webhooks: URLs by name. An action, or else the model, picks one of the names as `destination`.
        webhooks_env: The same, with an environment variable's name in place of each URL.
        allowed_hosts: The exact hosts on which a model may write a URL, each with or without a port.
        metadata_schema: A Pydantic model or a JSON Schema, for what the model may add to the webhook's
            payload with `execute_decision`.
        datasets: The ids of the data sets that it may query. By default, all that the key can.
        max_executions: The most orders for one agent run, or for one `Caller.request_id`.
        require_approval: Whether an order waits for a person: `True`, or a function, which may be async,
            that decides from the `PendingExecution`.
        include_tools: Tools to bring back: those that declared actions replace, or that `full` withholds.
            `"*"` is all of `GATE_BYPASS_TOOLS` and any other destructive tool.
        duplicate_window: For how long the same order, asked for again, is taken for the first.
        max_age: How long after its simulation an order can still be sent.
        webhook_timeout: How many seconds the engine waits for the webhook, under 60. By default it chooses.
        budget: The most that a tenant's orders may add up to.
        allow_self_approval: With `False`, an approver needs a name, and cannot be the user who asked.
    """

    webhook_url: str | None = field(default=None, repr=False)
    require_evidence: bool = True
    exclude_tools: Iterable[str] = ()
    _: KW_ONLY
    webhook_url_env: str | None = None
    webhooks: Mapping[str, str] | None = field(default=None, repr=False, hash=False)
    webhooks_env: Mapping[str, str] | None = field(default=None, hash=False)
    allowed_hosts: Iterable[str] = ()
    metadata_schema: type[BaseModel] | Mapping[str, Any] | None = field(default=None, hash=False)
    datasets: Iterable[str] | None = None
    max_executions: int | None = None
    require_approval: bool | Callable[[PendingExecution], bool | Awaitable[bool]] = False
    include_tools: Iterable[str] = ()
    duplicate_window: timedelta = timedelta(hours=1)
    max_age: timedelta = timedelta(hours=24)
    webhook_timeout: float | timedelta | None = None
    budget: Budget | None = None
    allow_self_approval: bool = True
    # The settings that were named. It is an argument only so that `dataclasses.replace` passes it on.
    _given: frozenset[str] = field(default=frozenset(), repr=False, compare=False)

    def __new__(cls, *values: Any, **named: Any) -> Self:
        """Note which settings are named, because a `Caller` that names a default overrides the toolset."""
        guardrails = super().__new__(cls)
        given = named.get("_given", {*SETTINGS[: len(values)], *named})
        object.__setattr__(guardrails, "_named", frozenset(given))
        return guardrails

    def __post_init__(self) -> None:
        for name in SETTINGS:
            if (value := getattr(self, name)) is not getattr(Guardrails, name):
                object.__setattr__(self, name, _CHECKS[name](value, name))
        object.__setattr__(self, "_given", vars(self).pop("_named").union(self._changed()))
        given = [name for name in ("webhook_url", "webhook_url_env") if getattr(self, name)]
        given += ["webhooks"] if self.webhooks or self.webhooks_env else []
        if len(given) > 1:
            raise ConfigurationError(f"Give {given[0]} or {given[1]}, not both.")
        if twice := sorted(set(self.webhooks or ()) & set(self.webhooks_env or ())):
            raise ConfigurationError(f"webhooks and webhooks_env both name {twice[0]!r}.")
        _refuse_strays(self.metadata_schema)

    @property
    def names_a_webhook(self) -> bool:
        """Whether one of the webhook's settings was given, even as `None`."""
        return bool(self._given & _WEBHOOK_SETTINGS)

    def over(self, inherited: "Guardrails") -> "Guardrails":
        """These guardrails, with each setting that they leave out taken from the others."""
        own = self._given | (_WEBHOOK_SETTINGS if self.names_a_webhook else set())
        return replace(inherited, **{name: getattr(self, name) for name in own})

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
            urls[name] = _checks.url(os.environ.get(variable), f"The environment variable {variable}")
        return urls

    def to_dict(self) -> dict[str, Any]:
        """The settings that differ from the defaults. A webhook's URL is saved as a variable's name."""
        saved = self._changed()
        if saved.pop("webhook_url", None):
            saved["webhook_url_env"] = WEBHOOK_VARIABLE
        for name in saved.pop("webhooks", ()):
            variable = WEBHOOK_VARIABLE + "_" + re.sub(r"\W", "_", name).upper()
            saved["webhooks_env"] = {**saved.get("webhooks_env", {}), name: variable}
        return {name: v if callable(v) else to_jsonable_python(v) for name, v in saved.items()}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Build guardrails from plain data. An unknown key or a blank value is an error."""
        if not isinstance(data, Mapping):
            raise ConfigurationError("guardrails must be a mapping of settings. Check its indentation.")
        if unknown := sorted(map(str, data.keys() - SETTINGS)):
            raise ConfigurationError(f"Unknown guardrail {unknown[0]!r}. Choose from: {', '.join(SETTINGS)}.")
        # Pipelines that 0.2.0 saved have both of these, with null for one that was not set.
        both = {"webhook_url", "webhook_url_env"}
        may_be_null = both if data.keys() >= both else ()
        if blank := [name for name, value in data.items() if value is None and name not in may_be_null]:
            raise ConfigurationError(f"The guardrail {blank[0]} is blank. Give it a value, or remove it.")
        return cls(**data)

    def _changed(self) -> dict[str, Any]:
        values = {name: (getattr(self, name), getattr(Guardrails, name)) for name in SETTINGS}
        return {name: value for name, (value, default) in values.items() if value != default}


SETTINGS: Final = tuple(setting.name for setting in fields(Guardrails) if setting.name != "_given")


def check_guardrails(value: object) -> None:
    """Refuse a `guardrails=` that would guard nothing, such as a dict."""
    if not isinstance(value, Guardrails | None):
        raise ConfigurationError("guardrails must be a Guardrails(...).")


def _refuse_strays(schema: object) -> None:
    """JSON Schema ignores a key that it does not know, so it would swallow a guardrail indented too far."""
    if isinstance(schema, Mapping):
        properties = schema.get("properties", {})
        values = {name for name, value in properties.items() if not isinstance(value, Mapping)}
        if strays := (schema.keys() | values) & {"guardrails", *SETTINGS}:
            raise ConfigurationError(f"{min(strays)} stands inside metadata_schema. Check its indentation.")
        for inner in (*properties.values(), schema.get("items")):
            _refuse_strays(inner)


def _budget(value: Any, setting: str) -> Budget:
    if isinstance(value, Mapping) and value.keys() in ({"limit"}, {"limit", "per"}):
        return Budget(**value)
    if not isinstance(value, Budget):
        raise ConfigurationError(f"{setting} must be a Budget(...), or in a file have `limit` and `per`.")
    return value


_CHECKS: dict[str, Callable[[Any, str], Any]] = {
    "webhook_url": _checks.url,
    "webhook_url_env": _checks.variable,
    "webhooks": _checks.by_name(_checks.url),
    "webhooks_env": _checks.by_name(_checks.variable),
    "allowed_hosts": _checks.hosts,
    "require_evidence": _checks.switch,
    "metadata_schema": _checks.schema,
    "datasets": _checks.names,
    "max_executions": _checks.count,
    "require_approval": lambda value, setting: value if callable(value) else _checks.switch(value, setting),
    "exclude_tools": _checks.names,
    "include_tools": _checks.names,
    "duplicate_window": lambda value, setting: _checks.duration(value, setting, may_be_zero=True),
    "max_age": _checks.duration,
    "webhook_timeout": _checks.webhook_timeout,
    "budget": _budget,
    "allow_self_approval": _checks.switch,
}
