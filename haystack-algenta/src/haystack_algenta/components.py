"""Pipeline components. They are the application's own code, so they take its URL, numbers and metadata."""

from collections.abc import Mapping
from typing import Any, Self

from haystack import component, default_to_dict
from haystack.utils import Secret

from algenta_contract import (
    TOOL_PROFILES,
    Caller,
    ConfigurationError,
    ExecutionBlocked,
    ExecutionReceipt,
    ExecutionUnknown,
    Guardrails,
    Ledger,
    ToolProfile,
)
from algenta_contract.adapter import Blocked, Executed, Outcome, Request, Settings

from ._results import checked, value_of
from ._settings import KEY_FROM_ENVIRONMENT, Connection, loaded
from .hooks import AlgentaToolDenied

_EXECUTE = "execute_decision"


class _Connected:
    _connection: Connection

    @property
    def ledger(self) -> Ledger:
        """The record of every write."""
        return self._connection.gateway().ledger

    def to_dict(self) -> dict[str, Any]:
        """The settings, without any secret."""
        return default_to_dict(self, **self._connection.to_dict())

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
        guardrails: Guardrails | None = None,
        ledger_url: str | Secret | None = None,
        connection_timeout: float = Settings.connect_timeout,
        invocation_timeout: float = Settings.read_timeout,
        max_reply_bytes: int = Settings.max_reply_bytes,
        max_connections: int = Settings.max_connections,
    ) -> None:
        given = {name: value for name, value in locals().items() if name != "self"}
        self._connection = Connection(given, profile="execute", for_model=False)

    @component.output_types(receipt=ExecutionReceipt, blocked=ExecutionBlocked, unknown=ExecutionUnknown)
    def run(
        self,
        decision_id: str,
        webhook_url: str | None = None,
        metadata: dict[str, Any] | None = None,
        destination: str | None = None,
        caller: Caller | None = None,
    ) -> dict[str, Any]:
        """Execute a decision. `webhook_url` is required, unless the guardrails or the environment set it."""
        return _by_socket(self._connection.gateway(caller).call(_execution(locals())))

    @component.output_types(receipt=ExecutionReceipt, blocked=ExecutionBlocked, unknown=ExecutionUnknown)
    async def run_async(
        self,
        decision_id: str,
        webhook_url: str | None = None,
        metadata: dict[str, Any] | None = None,
        destination: str | None = None,
        caller: Caller | None = None,
    ) -> dict[str, Any]:
        """`run`, for async pipelines."""
        return _by_socket(await self._connection.gateway(caller).call_async(_execution(locals())))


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
        profile: ToolProfile = Settings.profile,
        api_key: str | Secret | None = KEY_FROM_ENVIRONMENT,
        headers: Mapping[str, str | Secret] | None = None,
        guardrails: Guardrails | None = None,
        ledger_url: str | Secret | None = None,
        connection_timeout: float = Settings.connect_timeout,
        invocation_timeout: float = Settings.read_timeout,
        max_reply_bytes: int = Settings.max_reply_bytes,
        max_connections: int = Settings.max_connections,
    ) -> None:
        given = {name: value for name, value in locals().items() if name not in ("self", "tool_name")}
        self._connection = Connection(given, for_model=False)
        self.tool_name, self.profile = tool_name, self._connection.settings.profile
        if (names := TOOL_PROFILES[self.profile]) and tool_name not in names:
            raise ConfigurationError(
                f"The {self.profile!r} profile has {', '.join(sorted(names))}, not {tool_name!r}."
            )

    @component.output_types(result=dict[str, Any])
    def run(self, arguments: dict[str, Any] | None = None, caller: Caller | None = None) -> dict[str, Any]:
        """Call the tool with these arguments."""
        return self._payload(self._connection.gateway(caller).call(Request(self.tool_name, arguments or {})))

    @component.output_types(result=dict[str, Any])
    async def run_async(
        self, arguments: dict[str, Any] | None = None, caller: Caller | None = None
    ) -> dict[str, Any]:
        """`run`, for async pipelines."""
        request = Request(self.tool_name, arguments or {})
        return self._payload(await self._connection.gateway(caller).call_async(request))

    def to_dict(self) -> dict[str, Any]:
        """The settings, without any secret."""
        return default_to_dict(self, tool_name=self.tool_name, **self._connection.to_dict())

    def _payload(self, outcome: Outcome) -> dict[str, Any]:
        if isinstance(outcome, Blocked):
            raise AlgentaToolDenied(outcome.execution)
        return {"result": value_of(checked(self.tool_name, outcome))}


def _execution(inputs: dict[str, Any]) -> Request:
    return Request(
        _EXECUTE, {name: inputs[name] for name in ("decision_id", "webhook_url", "metadata", "destination")}
    )


def _by_socket(outcome: Outcome) -> dict[str, Any]:
    if (execution := getattr(outcome, "execution", None)) is None:
        checked(_EXECUTE, outcome)
    return {"receipt" if isinstance(outcome, Executed) else outcome.word: execution}
