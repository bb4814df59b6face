"""The toolset's settings, of which the credentials may differ from run to run."""

import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import httpx2
from pydantic_ai import RunContext

from algenta_contract import ConfigurationError, Guardrails, ToolProfile
from algenta_contract.adapter import API_KEY_VARIABLE, Gateway, Policy, resolve_endpoint

T = TypeVar("T")
PerRun: TypeAlias = T | Callable[[RunContext[Any]], T | Awaitable[T | None] | None] | None
"""A value, or a function of the run context that gives it."""


@dataclass(frozen=True)
class Settings:
    """What `AlgentaToolset` was given."""

    id: str
    profile: ToolProfile
    guardrails: Guardrails | None
    connect_timeout: float
    read_timeout: float
    max_reply_bytes: int
    base_url: str | None = field(repr=False)
    api_key: PerRun[str] = field(repr=False)
    auth: PerRun[httpx2.Auth] = field(repr=False)
    headers: PerRun[Mapping[str, str]] = field(repr=False)

    def functions(self) -> dict[str, Callable[[RunContext[Any]], Any]]:
        """The credentials that were given as functions of the run."""
        found = {
            name: value
            for name, value in self._credentials().items()
            if callable(value) and not isinstance(value, httpx2.Auth)
        }
        if found and self.api_key is None and os.environ.get(API_KEY_VARIABLE, "").strip():
            raise ConfigurationError(
                f"{next(iter(found))}= is a function, so a run for which it gives no key would borrow "
                f'{API_KEY_VARIABLE}. Pass that as api_key= if all runs share it, or else api_key="".'
            )
        return found

    def _credentials(self) -> dict[str, Any]:
        return {"api_key": self.api_key, "auth": self.auth, "headers": self.headers}

    def gateway(self, policy: Policy, answers: Mapping[str, Any]) -> Gateway:
        """A gateway for one caller, given what the functions among the credentials answered."""
        credentials = {**self._credentials(), **answers}
        if answers:
            # No key means none: falling back on ALGENTA_API_KEY would lend a user the service's own.
            credentials["api_key"] = credentials["api_key"] or ""
        endpoint = resolve_endpoint(
            base_url=self.base_url,
            **credentials,
            connect_timeout=self.connect_timeout,
            read_timeout=self.read_timeout,
            max_reply_bytes=self.max_reply_bytes,
        )
        return Gateway(policy, endpoint)
