"""The toolset that users give to an Agent."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx2
from pydantic_ai import (
    AbstractToolset,
    ModelRetry,
    RenamedToolset,
    RunContext,
    ToolDenied,
    ToolFailed,
    ToolsetTool,
    UserError,
    WrapperToolset,
)
from pydantic_ai.tools import AgentDepsT

from algenta_contract import DEFAULT_PROFILE, ConfigurationError, ExecutionReceipt, Guardrails, ToolProfile
from algenta_contract.adapter import (
    DEFAULT_CONNECT_TIMEOUT,
    DEFAULT_MAX_REPLY_BYTES,
    DEFAULT_READ_TIMEOUT,
    Policy,
    Result,
    is_read,
)

from . import _durable, _foreign
from ._definitions import as_mcp, redefined
from ._engine import EngineToolset
from ._history import evidence_for
from ._settings import PerRun, Settings


@dataclass(kw_only=True)
class AlgentaToolset(WrapperToolset[AgentDepsT]):
    """A profile's Algenta tools.

    `execute_decision` gives an `ExecutionReceipt`, or `ToolDenied` with the gate's name. Arguments that
    the model can mend raise `ModelRetry`, a refused key `UserError`, and other failures `ToolFailed`.

    Attributes:
        base_url: The engine's address. By default `ALGENTA_BASE_URL`, then `http://localhost:8000/mcp`.
        profile: `observe`, `govern`, `execute` or `full`.
        api_key: The engine's key, or a function of the run context that gives it. By default
            `ALGENTA_API_KEY`, if that is set and neither `auth` nor `headers` is a function.
        auth: Authentication for a gateway in front of the engine, or such a function.
        headers: More HTTP headers, sent beside the key, or such a function.
        id: The toolset's name under durable execution. Each toolset of an agent needs its own.
        connect_timeout: Seconds to connect and list the tools.
        read_timeout: Seconds for one call, resends included.
        max_reply_bytes: A larger reply is refused.
        guardrails: Limits on what the model may do within the profile.
        receipt_model: A subclass of `ExecutionReceipt` to read receipts with.
        wrapped: A toolset of your own to govern, in place of the built-in connection.
    """

    base_url: str | None = field(default=None, repr=False)
    profile: ToolProfile = DEFAULT_PROFILE
    api_key: PerRun[str] = field(default=None, repr=False)
    auth: PerRun[httpx2.Auth] = field(default=None, repr=False)
    headers: PerRun[Mapping[str, str]] = field(default=None, repr=False)
    id: str = "algenta"
    connect_timeout: float = DEFAULT_CONNECT_TIMEOUT
    read_timeout: float = DEFAULT_READ_TIMEOUT
    max_reply_bytes: int = DEFAULT_MAX_REPLY_BYTES
    guardrails: Guardrails | None = None
    receipt_model: type[ExecutionReceipt] = ExecutionReceipt
    wrapped: AbstractToolset[AgentDepsT] = field(default=None, repr=False)  # type: ignore[arg-type]
    # A field, so that the copy made for each run does not read the environment again.
    _policy: Policy = field(default=None, repr=False, compare=False)  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if not (isinstance(self.receipt_model, type) and issubclass(self.receipt_model, ExecutionReceipt)):
            raise ConfigurationError("receipt_model must be a subclass of ExecutionReceipt.")
        settings = Settings(**{name: getattr(self, name) for name in Settings.__dataclass_fields__})
        # `dataclasses.replace` brings the old inner toolset along, perhaps inside a durable engine's wrapper.
        inner: AbstractToolset[Any] | None = self.wrapped
        while isinstance(inner, WrapperToolset):
            if isinstance(inner, AlgentaToolset):
                raise ConfigurationError("An AlgentaToolset cannot wrap another. Narrow it with .filtered().")
            if isinstance(inner, RenamedToolset):
                raise ConfigurationError(
                    "The rules find tools by name, so wrapped= cannot be a renamed toolset."
                )
            inner = inner.wrapped
        if inner is None or (isinstance(inner, EngineToolset) and inner.settings != settings):
            inner = self.wrapped = EngineToolset(settings)
        self._own = isinstance(inner, EngineToolset)
        if not self._own and any((self.base_url, self.api_key, self.auth, self.headers)):
            raise ConfigurationError("With wrapped=, set the address, key and headers on that toolset.")
        rules = self.profile, self.guardrails
        if isinstance(inner, EngineToolset):
            self._policy = inner.policy
        elif self._policy is None or (self._policy.profile, self._policy.guardrails) != rules:
            self._policy = Policy(*rules)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in Settings.__dataclass_fields__ and "_policy" in vars(self):
            raise AttributeError(f"{name} cannot change. Use dataclasses.replace(toolset, {name}=...).")
        super().__setattr__(name, value)

    async def get_tools(self, ctx: RunContext[AgentDepsT]) -> dict[str, ToolsetTool[AgentDepsT]]:
        """The profile's tools."""
        tools = await self.wrapped.get_tools(ctx)
        if not self._own:
            tools = _foreign.offer(self._policy, tools)
        if _durable.dbos_workflow():
            # A write takes two steps, and DBOS numbers steps in the order in which they start.
            for name, tool in tools.items():
                if not is_read(as_mcp(tool)):
                    tools[name] = redefined(tool, sequential=True)
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[AgentDepsT], tool: ToolsetTool[AgentDepsT]
    ) -> Any:
        """Call a tool, and signal how it ended."""
        result = await self._result(name, tool_args, ctx, tool)
        if result.status == "ok":
            return result.payload
        if result.status in ("delivered", "failed"):
            return self.receipt_model.from_payload(result.payload)
        if result.status == "blocked":
            return ToolDenied(result.message)
        raise {"model": ModelRetry, "developer": UserError, None: ToolFailed}[result.mender](result.message)

    async def _result(
        self, name: str, arguments: dict[str, Any], ctx: RunContext[AgentDepsT], tool: ToolsetTool[AgentDepsT]
    ) -> Result:
        reads = is_read(as_mcp(tool))
        evidence = evidence_for(arguments, ctx) if self._policy.needs_evidence(name) else None
        metadata = dict(tool.tool_def.metadata or {})
        if isinstance(own := metadata.get("temporal", {}), dict):
            seconds = self.connect_timeout + self.read_timeout
            metadata["temporal"] = _durable.activity_config(own, is_read=reads, seconds=seconds)
        if self._own:
            metadata[_durable.NOTE] = {
                "evidence": evidence,
                "recovering": not reads and await _durable.is_recovering(),
            }
        tool = redefined(tool, metadata=metadata)
        if not self._own:
            return await _foreign.call(self._policy, self.wrapped, name, arguments, ctx, tool, evidence)
        can_be_lost = not reads and _durable.temporal_workflow()
        if_lost = _durable.OuterCall(self._policy, name, arguments) if can_be_lost else None
        try:
            return Result(**await self.wrapped.call_tool(name, arguments, ctx, tool))
        except Exception as error:
            if if_lost is None or not _durable.is_lost_activity(error):
                raise
        with if_lost:
            if_lost.abandon(_durable.INTERRUPTED)
        return if_lost.result
