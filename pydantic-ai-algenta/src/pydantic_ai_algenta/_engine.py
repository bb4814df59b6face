"""The inner toolset, which talks to the engine.

Under durable execution this half runs in the activity or step, and `AlgentaToolset` in the workflow. So
the key, the webhook's URL and the audit record stay here, and only plain data passes between the two.
"""

import copy
import inspect
from typing import Any, Self

from mcp import types
from pydantic_ai import RunContext, ToolsetTool, UserError
from pydantic_ai.mcp import MCPError, MCPToolset

from algenta_contract import AlgentaError, ConfigurationError
from algenta_contract.adapter import Fault, Policy, Result

from ._durable import INTERRUPTED, NOTE
from ._settings import Settings


class EngineToolset(MCPToolset[Any]):
    """An `MCPToolset` whose requests go through the contract, which needs no open session."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.policy = Policy(settings.profile, settings.guardrails)
        self._to_ask = settings.functions()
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
        note = (tool.tool_def.metadata or {}).get(NOTE, {})
        if note.get("recovering"):
            with self._gateway.begin(name, tool_args) as call:
                call.abandon(INTERRUPTED)
            return _plain(call.result)
        try:
            gateway = (await self._keyed(ctx))._gateway
        except Exception as error:  # Out of an activity, it would read as a write that was lost.
            cause = error if isinstance(error, ConfigurationError) else f"It raised {type(error).__name__}."
            with self._gateway.begin(name, tool_args) as call:
                raise ConfigurationError(
                    f"Nothing was sent: a function for the credentials failed. {cause}"
                ) from None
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
