"""The inner toolset, which talks to the engine.

Under durable execution this half runs in the activity or step, and `AlgentaToolset` in the workflow. So
the key, the webhook's URL and the audit record stay here, and only plain data passes between the two.
"""

import copy
import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias, TypeVar

import httpx2
from mcp import types
from pydantic_ai import RunContext, ToolsetTool, UserError
from pydantic_ai.mcp import MCPError, MCPToolset

from algenta_contract import AlgentaError, Guardrails, ToolProfile
from algenta_contract.adapter import Fault, Gateway, Policy, Result, resolve_endpoint

from ._durable import INTERRUPTED, NOTE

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

    @property
    def credentials(self) -> dict[str, Any]:
        """The settings that can differ from run to run."""
        return {"api_key": self.api_key, "auth": self.auth, "headers": self.headers}

    def gateway(self, policy: Policy, answers: Mapping[str, Any]) -> Gateway:
        """A gateway for one caller, given what the functions among the credentials answered."""
        credentials = {**self.credentials, **answers}
        if "api_key" in answers:
            # No key means none: falling back on ALGENTA_API_KEY would lend a user the service's own.
            credentials["api_key"] = answers["api_key"] or ""
        endpoint = resolve_endpoint(
            base_url=self.base_url,
            **credentials,
            connect_timeout=self.connect_timeout,
            read_timeout=self.read_timeout,
            max_reply_bytes=self.max_reply_bytes,
        )
        return Gateway(policy, endpoint)


class EngineToolset(MCPToolset[Any]):
    """An `MCPToolset` whose requests go through the contract, which needs no open session."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.policy = Policy(settings.profile, settings.guardrails)
        self._to_ask = {name: value for name, value in settings.credentials.items() if callable(value)}
        self._gateway = settings.gateway(self.policy, dict.fromkeys(self._to_ask))
        self._one_run = False
        super().__init__(self._gateway.endpoint.address, id=settings.id)

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        """A run with credentials of its own gets a copy, which asks for them when it first needs them."""
        if not self._to_ask:
            return self
        own = copy.copy(self)
        own._one_run = True
        return own

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *args: Any) -> None:
        return None

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        """The profile's tools."""
        return await MCPToolset.get_tools(await self._keyed(ctx), ctx)

    async def list_tools(self) -> list[types.Tool]:
        """The profile's tools, as MCP describes them."""
        try:
            return list((await self._gateway.tools_async()).values())
        except Fault as fault:
            raise MCPError(str(fault), types.CONNECTION_CLOSED) from None
        except AlgentaError as error:
            raise UserError(str(error)) from None

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> dict[str, Any]:
        """Govern and send a call. The `Result` comes back as plain data."""
        gateway = (await self._keyed(ctx))._gateway
        note = (tool.tool_def.metadata or {}).get(NOTE, {})
        if note.get("recovering"):
            with gateway.begin(name, tool_args) as call:
                call.abandon(INTERRUPTED)
            return _plain(call.result)
        return _plain(await gateway.call_async(name, tool_args, note.get("evidence")))

    async def direct_call_tool(self, name: str, args: dict[str, Any], **options: Any) -> dict[str, Any]:
        """The same outside a run, so that no call goes round the rules."""
        return _plain(await self._gateway.call_async(name, args))

    async def _keyed(self, ctx: RunContext[Any]) -> Self:
        if not self._to_ask:
            return self
        answers = {}
        for name, ask in self._to_ask.items():
            answer = ask(ctx)
            answers[name] = await answer if inspect.isawaitable(answer) else answer
        keyed = self if self._one_run else copy.copy(self)
        keyed._gateway, keyed._to_ask = self.settings.gateway(self.policy, answers), {}
        return keyed


def _plain(result: Result) -> dict[str, Any]:
    return {
        "status": result.status,
        "payload": result.payload,
        "message": result.message,
        "mender": result.mender,
    }
