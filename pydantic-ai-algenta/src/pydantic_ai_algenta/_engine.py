"""The inner toolset, which talks to the engine.

Under durable execution this half runs in the activity or step, and `AlgentaToolset` in the workflow. So
the key, the webhook's URL and the audit record stay here, and only plain data passes between the two.
"""

import copy
import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import httpx2
from mcp import types
from pydantic_ai import RunContext, ToolsetTool, UserError
from pydantic_ai.mcp import MCPError, MCPToolset

from algenta_contract import AlgentaError, Guardrails, ToolProfile
from algenta_contract.adapter import Fault, Gateway, Policy, Result, resolve_endpoint

from ._durable import INTERRUPTED, NOTE

KeyFunction = Callable[[RunContext[Any]], str | Awaitable[str | None] | None]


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
    api_key: str | KeyFunction | None = field(repr=False)
    auth: httpx2.Auth | None = field(repr=False)
    headers: Mapping[str, str] | None = field(repr=False)

    def gateway(self, policy: Policy, api_key: str | None) -> Gateway:
        """A gateway for one key."""
        endpoint = resolve_endpoint(
            base_url=self.base_url,
            api_key=api_key,
            headers=self.headers,
            auth=self.auth,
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
        key = settings.api_key
        self._gateway = settings.gateway(self.policy, "" if callable(key) else key)
        self._key_function = key if callable(key) else None
        self._one_run = False
        super().__init__(self._gateway.endpoint.address, id=settings.id)

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        """A run with a key of its own gets a copy, which asks for the key when it is first needed."""
        if self._key_function is None:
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
        if (ask := self._key_function) is None:
            return self
        key = ask(ctx)
        if inspect.isawaitable(key):
            key = await key
        keyed = self if self._one_run else copy.copy(self)
        # No key means none: falling back on ALGENTA_API_KEY would lend a user the service's own.
        keyed._gateway, keyed._key_function = self.settings.gateway(self.policy, key or ""), None
        return keyed


def _plain(result: Result) -> dict[str, Any]:
    return {
        "status": result.status,
        "payload": result.payload,
        "message": result.message,
        "mender": result.mender,
    }
