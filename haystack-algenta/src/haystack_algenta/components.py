"""Pipeline components. They are the application's own code, so they take its URL, numbers and metadata."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from haystack import component, default_to_dict
from haystack_integrations.tools.mcp import MCPInvocationError

from algenta_contract import (
    TOOL_PROFILES,
    Caller,
    ConfigurationError,
    ExecutionBlocked,
    ExecutionReceipt,
    ExecutionUnknown,
    ToolProfile,
)
from algenta_contract.adapter import (
    EXECUTE_DECISION,
    Blocked,
    Executed,
    Outcome,
    Pending,
    Request,
    Settings,
    Unknown,
)

from ._results import parse_payload, raise_for_developer, require_result
from ._settings import Connected, load_settings
from .hooks import AlgentaToolDenied


class _Saved(Connected):
    """A component that saves its settings."""

    def to_dict(self) -> dict[str, Any]:
        """The settings, without any secret."""
        return default_to_dict(self, **self._save_settings())

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Load a saved component. This does not connect."""
        return cls(**load_settings(cls, data, "init_parameters"))


@component
@dataclass(eq=False, repr=False)
class AlgentaDecisionExecutor(_Saved):
    """Executes a logged decision in a Pipeline, and emits exactly one of `receipt`, `blocked` and `unknown`.

    Any other failure raises. The arguments are those that `AlgentaToolset` has for its connection.

    ```python
    AlgentaDecisionExecutor().run(decision_id="dec_0001")
    ```
    """

    def __post_init__(self) -> None:
        self._configure(profile="execute", for_model=False)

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
        return _route_to_socket(self._gateway(caller).call(_build_request(locals())))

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
        return _route_to_socket(await self._gateway(caller).call_async(_build_request(locals())))


@component
@dataclass(eq=False, repr=False)
class AlgentaToolCaller(_Saved):
    """Calls one tool of a profile in a Pipeline, and emits its parsed payload as `result`.

    Any failure raises, and a denial raises `AlgentaToolDenied`. The other arguments are `AlgentaToolset`'s.

    ```python
    AlgentaToolCaller("query_data").run({"dataset_id": "sales"})
    ```

    Attributes:
        tool_name: The tool to call.
    """

    tool_name: str
    _: KW_ONLY
    profile: ToolProfile = Settings.profile

    def __post_init__(self) -> None:
        self._configure(profile=self.profile, for_model=False)
        vars(self)["profile"] = self._settings.profile  # In its usual spelling.
        if (names := TOOL_PROFILES[self.profile]) and self.tool_name not in names:
            raise ConfigurationError(
                f"The {self.profile!r} profile has {', '.join(sorted(names))}, not {self.tool_name!r}."
            )

    @component.output_types(result=dict[str, Any])
    def run(self, arguments: dict[str, Any] | None = None, caller: Caller | None = None) -> dict[str, Any]:
        """Call the tool with these arguments."""
        return self._emit_result(self._gateway(caller).call(Request(self.tool_name, arguments or {})))

    @component.output_types(result=dict[str, Any])
    async def run_async(
        self, arguments: dict[str, Any] | None = None, caller: Caller | None = None
    ) -> dict[str, Any]:
        """`run`, for async pipelines."""
        request = Request(self.tool_name, arguments or {})
        return self._emit_result(await self._gateway(caller).call_async(request))

    def _emit_result(self, outcome: Outcome) -> dict[str, Any]:
        if isinstance(outcome, Blocked):
            raise AlgentaToolDenied(outcome.execution)
        if isinstance(outcome, Pending):  # A person has rejected an earlier order of the same request.
            raise MCPInvocationError(outcome.text, self.tool_name)
        return {"result": parse_payload(require_result(self.tool_name, outcome))}


def _build_request(inputs: dict[str, Any]) -> Request:
    """The call of `execute_decision` for the executor's inputs."""
    names = ("decision_id", "webhook_url", "metadata", "destination")
    return Request(EXECUTE_DECISION, {name: inputs[name] for name in names})


def _route_to_socket(outcome: Outcome) -> dict[str, Any]:
    if isinstance(outcome, Executed | Blocked | Unknown):
        return {"receipt" if isinstance(outcome, Executed) else outcome.status: outcome.execution}
    raise_for_developer(outcome)
    raise MCPInvocationError(outcome.text, EXECUTE_DECISION)
