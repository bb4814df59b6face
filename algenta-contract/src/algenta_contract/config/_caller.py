"""On whose behalf one agent run acts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self
from uuid import UUID

from pydantic import SecretStr

from ..types import _json
from ..types._errors import ConfigurationError
from . import _checks
from ._guardrails import Guardrails, check_guardrails

LEFT_RUNNING = (
    "This code has outlived the agent run or the tool that started it, so it cannot act for that run's "
    "Caller. Give it a Caller of its own. To use the toolset's settings, start it in a new "
    "contextvars.Context()."
)
"""Such code could be one tenant's job or a worker for all. Either guess could order under the wrong rules."""

_TOOLSETS_KEY: Any = ...


class Caller:
    """On whose behalf one agent run acts, on a toolset that all share. The model can neither read nor set it.

    ```python
    Caller(user="ada", tenant="acme", request_id="ticket-41")
    ```

    Args:
        user: Who is asking. It goes into the audit log and the ledger.
        request_id: Names the request. A retry with the same id orders nothing again, and
            `max_executions` counts for all of its agent runs.
        tenant: Keeps customers apart who share a key. Each has its own orders, limits and budget.
        api_key: The engine's key for this agent run. Leave it out to use the toolset's. `None` or a blank
            key is an error, so that a failed lookup never borrows the toolset's key.
        guardrails: Each setting that these name replaces the toolset's, and the rest are inherited. They
            cannot widen its profile.
        metadata: Added to the webhook's payload, over anything of the same name from the model.
    """

    __slots__ = ("api_key", "guardrails", "metadata", "request_id", "tenant", "user")

    def __init__(
        self,
        *,
        user: str | int | UUID | None = None,
        request_id: str | int | UUID | None = None,
        tenant: str | int | UUID | None = None,
        api_key: str | SecretStr | None = _TOOLSETS_KEY,
        guardrails: Guardrails | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        check_guardrails(guardrails)
        self.user, self.request_id = _checks.name(user, "user"), _checks.name(request_id, "request_id")
        self.tenant = _checks.name(tenant, "tenant")
        self.api_key = None if api_key is _TOOLSETS_KEY else _key(api_key)
        self.guardrails = guardrails
        try:
            self.metadata: dict[str, Any] = _json.copy_as_json({**(metadata or {})})
        except (TypeError, ValueError) as error:
            raise ConfigurationError(f"A Caller's metadata must be a dict of JSON values: {error}.") from None

    def __repr__(self) -> str:
        return f"Caller(user={self.user!r}, request_id={self.request_id!r}, tenant={self.tenant!r})"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def to_dict(self) -> dict[str, Any]:
        """Plain data, for traces and snapshots. A key, a webhook's URL and a function are withheld."""
        saved = {name: getattr(self, name) for name in ("user", "request_id", "tenant", "metadata")}
        own = self.guardrails or Guardrails()
        if self.api_key or own.webhook_url or own.webhooks or any(map(callable, vars(own).values())):
            return {**saved, "withheld": True}
        # A setting that is named with its default value still replaces the toolset's.
        return {**saved, "guardrails": self.guardrails and own.to_dict(), "named": sorted(own._given)}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Load a caller, unless something of it was withheld."""
        saved = dict(data)
        if saved.get("withheld"):
            raise ConfigurationError(
                "This Caller had a key, a webhook's URL or a function, which are never saved. "
                "Start the run again with a new Caller that has the same request_id."
            )
        named = frozenset(saved.pop("named", ()))
        if saved.get("guardrails") is not None:
            saved["guardrails"] = replace(Guardrails.from_dict(saved["guardrails"]), _given=named)
        return cls(**saved)


def _key(value: object) -> SecretStr:
    text = value.get_secret_value() if isinstance(value, SecretStr) else value
    if not isinstance(text, str | None):
        raise ConfigurationError(f"Caller(api_key=...) takes text, not a {type(text).__name__}.")
    if not (text and text.strip()):
        raise ConfigurationError(
            "Caller(api_key=...) was given no key. Check the lookup. To use the toolset's key, leave it out."
        )
    return SecretStr(text)


NOBODY = Caller()
