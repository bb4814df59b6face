"""The inner toolset, which holds the whole path of a call.

Under durable execution this half runs in the activity, step or task, and `AlgentaToolset` in the workflow.
So the key, the webhook's URL, the ledger and the audit record stay here, and only plain data passes between.
"""

import copy
import inspect
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import httpx2
from fastmcp import Client
from mcp import types
from pydantic_ai import AbstractToolset, RunContext, ToolDefinition, ToolsetTool, UserError
from pydantic_ai.mcp import MCPError, MCPToolset

from algenta_contract import AlgentaError, Caller, ConfigurationError
from algenta_contract.adapter import (
    Data,
    Gateway,
    Outcome,
    Pending,
    Request,
    Sender,
    Settings,
    under_tool_span,
)

from . import _durable
from ._client import GovernedTransport
from ._signals import signal
from ._wrapped import WrappedSender, identity_of

NOTE = "algenta"
"""The key of the tool metadata in which the outer toolset tells this one about a call."""

_CREDENTIALS = ("api_key", "auth", "headers")


class EngineToolset(MCPToolset[Any]):
    """An `MCPToolset` whose every request goes through the contract. A run needs no open session.

    Args:
        options: `AlgentaToolset`'s settings, of which the credentials and the caller may be functions.
        own: The user's toolset, to send through.
    """

    def __init__(self, options: dict[str, Any], own: AbstractToolset[Any] | None) -> None:
        self.options, self.own = options, own
        self._to_ask: dict[str, Callable[[RunContext[Any]], Any]] = {
            name: value
            for name in (*_CREDENTIALS, "caller")
            if callable(value := options[name]) and not isinstance(value, httpx2.Auth)
        }
        fixed = {
            name: value for name, value in options.items() if name not in ("id", "caller", *self._to_ask)
        }
        if own and any(options[name] for name in ("base_url", *_CREDENTIALS)):
            raise ConfigurationError("With wrapped=, set the address, key and headers on that toolset.")
        if functions := [name for name in _CREDENTIALS if name in self._to_ask]:
            if options["api_key"] is None and os.environ.get("ALGENTA_API_KEY", "").strip():
                raise ConfigurationError(
                    f"{functions[0]}= is a function, so a run for which it gives no key would borrow "
                    'ALGENTA_API_KEY. Pass that as api_key= if all runs share it, or else api_key="".'
                )
            fixed["api_key"] = fixed.get("api_key") or ""
        self.gateway = Gateway(
            Settings(**fixed), Sender(identity_of(own), options["read_timeout"]) if own else None
        )
        if "caller" not in self._to_ask:
            self.gateway = self.gateway.acting_for(options["caller"])
        self._per_run, self._in_a_run = bool(self._to_ask), False
        self._built: list[Any] = []
        self._last_listed: list[Any] = []
        super().__init__(Client(GovernedTransport(self.outside_a_run)), id=options["id"])

    def __reduce_ex__(self, protocol: Any) -> Any:
        return type(self), (self.options, self.own), self.inherited

    @property
    def inherited(self) -> dict[str, Any]:
        """The attributes of `MCPToolset` that a user can set, and that a copy must keep."""
        names = (
            "process_tool_call",
            "max_retries",
            "cache_tools",
            "include_instructions",
            "include_return_schema",
        )
        return {name: getattr(self, name) for name in names}

    def __copy__(self) -> Self:
        own = object.__new__(type(self))
        vars(own).update(vars(self))
        return own

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        """A copy, which asks for the run's credentials and caller when it first needs them."""
        own = copy.copy(self)
        own._in_a_run, own.own = True, self.own and await self.own.for_run(ctx)
        return own

    async def for_run_step(self, ctx: RunContext[Any]) -> Self:
        """Follow a wrapped toolset that changes from step to step."""
        if self.own is None or (changed := await self.own.for_run_step(ctx)) is self.own:
            return self
        own = copy.copy(self)
        own.own = changed
        return own

    async def __aenter__(self) -> Self:
        if self.own:
            await self.own.__aenter__()
        elif self._needs_a_session():
            await super().__aenter__()
        return self

    async def __aexit__(self, *args: Any) -> bool | None:
        if self.own:
            # A session that a dropped connection has ended raises that again. Its call has reported it.
            with suppress(httpx2.TransportError):
                return await self.own.__aexit__(*args)
            return None
        return await super().__aexit__(*args) if self._needs_a_session() else None

    async def get_instructions(self, ctx: RunContext[Any]) -> Any:
        """The wrapped toolset's, or the server's if `include_instructions` is set."""
        return await (self.own.get_instructions(ctx) if self.own else super().get_instructions(ctx))

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        """The profile's tools."""
        if self.tool_error_behavior != "retry":
            raise UserError(
                "Algenta's tools choose the signal for each error, so tool_error_behavior cannot."
            )
        try:
            gateway = await self._gateway_for(ctx)
            offered = await gateway.tools_async(refresh=not self.cache_tools)
        except AlgentaError as error:
            if isinstance(error, Sender.Fault):
                raise MCPError(str(error), types.CONNECTION_CLOSED) from None
            raise UserError(str(error)) from None
        if isinstance(sender := gateway.path.sender, WrappedSender):
            return {name: self._like(sender.tools[name], spec, ctx) for name, spec in offered.items()}
        built = self._built[:]
        if not built or built[0] is not offered:
            self._built[:] = built = [offered, await self._definitions(offered, ctx)]
        return {name: self.tool_for_tool_def(definition, ctx=ctx) for name, definition in built[1].items()}

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        """Govern and send a call. For the outer toolset, the outcome comes back as plain data."""
        if (note := (tool.tool_def.metadata or {}).get(NOTE)) is None:
            return signal(await self.outcome(Request(name, tool_args, ctx.tool_call_id), ctx))
        if note.get("leave_mark"):
            return _durable.leave_mark()
        request = Request.from_plain(note["request"], tool_args)
        if "reason" in note:
            await (await self._gateway_for(ctx)).answer(request, note["reason"])
            return None
        if note.get("mark") and (since := _durable.first_tried(note["mark"])):
            resuming = self.gateway.path.writer.resume(request, since, lambda again: self.outcome(again, ctx))
            return (await resuming).to_plain()
        return (await self.outcome(request, ctx)).to_plain()

    async def outcome(self, request: Request, ctx: RunContext[Any]) -> Outcome:
        """How a call ends, with a result as the model is to read it."""
        try:
            gateway = await self._gateway_for(ctx)
        except Exception as error:  # Out of an activity, it would read as a write that was lost.
            cause = error if isinstance(error, ConfigurationError) else f"It raised {type(error).__name__}."
            return self.gateway.refuse(
                request, f"a function for the credentials or the caller failed. {cause}"
            )
        with under_tool_span(ctx.tracer):
            outcome = await gateway.call_async(request)
        if isinstance(outcome, Pending) and (deferral := getattr(gateway.path.sender, "deferral", None)):
            raise deferral
        if isinstance(outcome, Data):
            return Data(gateway.render(request.tool, outcome.text), entry=outcome.entry)
        return outcome

    async def _gateway_for(self, ctx: RunContext[Any]) -> Gateway:
        gateway = self.gateway
        if self._to_ask:
            answers = {}
            for name, ask in self._to_ask.items():
                answer = ask(ctx)
                answers[name] = await answer if inspect.isawaitable(answer) else answer
            if "api_key" in answers:  # No key means none, and never the service's own.
                answers["api_key"] = answers["api_key"] or ""
            if (caller := answers.pop("caller", gateway.caller)) is None:
                raise ConfigurationError("caller= gave None. For the toolset's own settings, give Caller().")
            gateway = gateway.acting_for(caller, **answers)
            if self._in_a_run:
                self.gateway, self._to_ask = gateway, {}
        if self.own is None:
            return gateway
        return gateway.through(WrappedSender(self.own, ctx, gateway.path.sender, self._last_listed))

    def outside_a_run(self, caller: Caller | None = None) -> Gateway:
        """The gateway for a use that has no run context."""
        if self.own or (self._to_ask and caller is None):
            raise ConfigurationError(
                "With wrapped=, or a function for the credentials or the caller, this works only in a run."
            )
        return self.gateway.acting_for(caller) if caller else self.gateway

    def _needs_a_session(self) -> bool:
        return not self._per_run and (self.include_instructions or not self._in_a_run)

    async def _definitions(
        self, offered: Mapping[str, types.Tool], ctx: RunContext[Any]
    ) -> dict[str, ToolDefinition]:
        """The framework's own reading of MCP tools."""
        stock = MCPToolset[Any](
            self.client, tools=list(offered.values()), include_return_schema=self.include_return_schema
        )
        return {name: tool.tool_def for name, tool in (await stock.get_tools(ctx)).items()}

    def _like(self, tool: ToolsetTool[Any], spec: types.Tool, ctx: RunContext[Any]) -> ToolsetTool[Any]:
        """A wrapped tool as it is offered. Its own validator runs later, on the engine's form of the call."""
        changes: dict[str, Any] = {
            "description": spec.description,
            "parameters_json_schema": spec.input_schema,
        }
        ours = self.tool_for_tool_def(replace(tool.tool_def, **changes), ctx=ctx)
        return replace(ours, max_retries=tool.max_retries, args_validator_func=tool.args_validator_func)
