"""On whose behalf one run acts."""

import json
from collections.abc import Mapping
from typing import Any, Self
from uuid import UUID

from pydantic import SecretStr
from pydantic_core import to_jsonable_python

from ..types._errors import ConfigurationError
from ._guardrails import Guardrails, check_guardrails

_TOOLSETS_KEY: Any = ...


class Caller:
    """What one run has of its own, on a toolset that all runs share. The model can neither read nor set it.

    Args:
        user: Who is asking. It goes into the audit log and the ledger.
        request_id: Names the request across runs. `max_executions` then counts for all of them.
        api_key: The engine's key for this run. Leave it out to use the toolset's. `None` or a blank
            key is an error, so that a failed lookup never borrows the toolset's key.
        guardrails: These replace the toolset's. They cannot widen its profile.
        metadata: Added to the webhook's payload, over anything of the same name from the model.
    """

    __slots__ = ("api_key", "guardrails", "metadata", "request_id", "user")

    def __init__(
        self,
        *,
        user: str | int | UUID | None = None,
        request_id: str | int | UUID | None = None,
        api_key: str | SecretStr | None = _TOOLSETS_KEY,
        guardrails: Guardrails | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        check_guardrails(guardrails)
        self.user, self.request_id = name_of(user, "user"), name_of(request_id, "request_id")
        self.api_key = None if api_key is _TOOLSETS_KEY else _key(api_key)
        self.guardrails = guardrails
        try:
            text = json.dumps(
                {**(metadata or {})}, allow_nan=False, ensure_ascii=False, default=to_jsonable_python
            ).encode()
        except (TypeError, ValueError) as error:
            raise ConfigurationError(f"A Caller's metadata must be a dict of JSON values: {error}.") from None
        self.metadata: dict[str, Any] = json.loads(text)

    def __repr__(self) -> str:
        return f"Caller(user={self.user!r}, request_id={self.request_id!r})"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def to_dict(self) -> dict[str, Any]:
        """Plain data, for traces and snapshots. A key, a webhook's URL and a function are withheld."""
        saved = {"user": self.user, "request_id": self.request_id, "metadata": self.metadata}
        own = self.guardrails
        if self.api_key or (own and (own.webhook_url or own.webhooks or callable(own.require_approval))):
            return {**saved, "withheld": True}
        return {**saved, "guardrails": own and own.to_dict()}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Load a caller, unless something of it was withheld."""
        if data.get("withheld"):
            raise ConfigurationError(
                "This Caller had a key, a webhook's URL or a function, which are never saved. "
                "Start the run again with a new Caller that has the same request_id."
            )
        own = data.get("guardrails")
        return cls(**{**data, "guardrails": None if own is None else Guardrails.from_dict(own)})


def name_of(value: object, setting: str) -> str | None:
    """An id as text."""
    if value is None:
        return None
    if not isinstance(value, str | int | UUID) or not str(value).strip():
        raise ConfigurationError(f"{setting} must be text, a number or a UUID, and not blank.")
    return str(value)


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
