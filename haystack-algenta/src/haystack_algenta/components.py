"""Pipeline components. A pipeline has no hooks, so outcomes leave by sockets of their own."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

from haystack import component, default_to_dict
from haystack.utils import Secret

from algenta_contract import (
    DEFAULT_PROFILE,
    ConfigurationError,
    ExecutionBlocked,
    ExecutionReceipt,
    ExecutionUnknown,
    Guardrails,
    ToolProfile,
)
from algenta_contract.adapter import (
    DEFAULT_CONNECT_TIMEOUT,
    DEFAULT_MAX_REPLY_BYTES,
    DEFAULT_READ_TIMEOUT,
    EXECUTE_DECISION,
    Gateway,
    Result,
    tools_of,
)

from ._results import checked
from ._settings import KEY_FROM_ENVIRONMENT, Settings, loaded
from .hooks import AlgentaToolDenied


class _Connected:
    profile: ToolProfile
    _settings: Settings

    @cached_property
    def _gateway(self) -> Gateway:
        return self._settings.gateway(self.profile)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Load a saved component. This does not connect."""
        return cls(**loaded(data["init_parameters"]))


@component
class AlgentaDecisionExecutor(_Connected):
    """Executes a logged decision, and emits exactly one of `receipt`, `blocked` and `unknown`.

    Any other failure raises. The arguments are `AlgentaToolset`'s.
    """

    def __init__(
        self,
        *,
        base_url: str | Secret | None = None,
        api_key: str | Secret | None = KEY_FROM_ENVIRONMENT,
        headers: Mapping[str, str | Secret] | None = None,
        connection_timeout: float = DEFAULT_CONNECT_TIMEOUT,
        invocation_timeout: float = DEFAULT_READ_TIMEOUT,
        guardrails: Guardrails | None = None,
        max_reply_bytes: int = DEFAULT_MAX_REPLY_BYTES,
    ) -> None:
        self.profile = "execute"
        self._settings = Settings(
            base_url, api_key, headers, connection_timeout, invocation_timeout, max_reply_bytes, guardrails
        )

    @component.output_types(receipt=ExecutionReceipt, blocked=ExecutionBlocked, unknown=ExecutionUnknown)
    def run(
        self, decision_id: str, webhook_url: str | None = None, metadata: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        """Execute a decision. `webhook_url` is required, unless a guardrail sets it."""
        arguments = {"decision_id": decision_id, "webhook_url": webhook_url, "metadata": metadata}
        return _by_socket(self._gateway.call(EXECUTE_DECISION, arguments))

    @component.output_types(receipt=ExecutionReceipt, blocked=ExecutionBlocked, unknown=ExecutionUnknown)
    async def run_async(
        self, decision_id: str, webhook_url: str | None = None, metadata: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        """`run`, for async pipelines."""
        arguments = {"decision_id": decision_id, "webhook_url": webhook_url, "metadata": metadata}
        return _by_socket(await self._gateway.call_async(EXECUTE_DECISION, arguments))

    def to_dict(self) -> dict[str, Any]:
        """The settings, without any secret."""
        return default_to_dict(self, **self._settings.to_dict())


@component
class AlgentaToolCaller(_Connected):
    """Calls one tool of a profile, and emits its parsed payload as `result`.

    Any failure raises, and a denial raises `AlgentaToolDenied`. The other arguments are `AlgentaToolset`'s.

    Args:
        tool_name: The tool to call.
    """

    def __init__(
        self,
        tool_name: str,
        *,
        base_url: str | Secret | None = None,
        profile: ToolProfile = DEFAULT_PROFILE,
        api_key: str | Secret | None = KEY_FROM_ENVIRONMENT,
        headers: Mapping[str, str | Secret] | None = None,
        connection_timeout: float = DEFAULT_CONNECT_TIMEOUT,
        invocation_timeout: float = DEFAULT_READ_TIMEOUT,
        guardrails: Guardrails | None = None,
        max_reply_bytes: int = DEFAULT_MAX_REPLY_BYTES,
    ) -> None:
        if (names := tools_of(profile)) and tool_name not in names:
            raise ConfigurationError(
                f"The {profile!r} profile has {', '.join(sorted(names))}, not {tool_name!r}."
            )
        self.tool_name, self.profile = tool_name, profile
        self._settings = Settings(
            base_url, api_key, headers, connection_timeout, invocation_timeout, max_reply_bytes, guardrails
        )

    @component.output_types(result=dict[str, Any])
    def run(self, arguments: dict[str, Any] | None = None) -> dict[str, Any]:
        """Call the tool with these arguments."""
        return self._payload(self._gateway.call(self.tool_name, arguments or {}))

    @component.output_types(result=dict[str, Any])
    async def run_async(self, arguments: dict[str, Any] | None = None) -> dict[str, Any]:
        """`run`, for async pipelines."""
        return self._payload(await self._gateway.call_async(self.tool_name, arguments or {}))

    def to_dict(self) -> dict[str, Any]:
        """The settings, without any secret."""
        return default_to_dict(
            self, tool_name=self.tool_name, profile=self.profile, **self._settings.to_dict()
        )

    def _payload(self, result: Result) -> dict[str, Any]:
        if isinstance(result.outcome, ExecutionBlocked):
            raise AlgentaToolDenied(result.outcome)
        return {"result": checked(self.tool_name, result).payload}


def _by_socket(result: Result) -> dict[str, Any]:
    if result.outcome is None:
        checked(EXECUTE_DECISION, result)
    return {"receipt" if isinstance(result.outcome, ExecutionReceipt) else result.status: result.outcome}
