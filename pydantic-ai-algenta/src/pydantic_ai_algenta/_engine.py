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
from typing import Any, NoReturn, Self

import httpx2
from fastmcp import Client
from fastmcp.client.transports import ClientTransport
from mcp import types
from pydantic_ai import AbstractToolset, ModelRetry, RunContext, ToolDefinition, ToolsetTool, UserError
from pydantic_ai.mcp import MCPError, MCPToolset

from algenta_contract import AlgentaError, Caller, ConfigurationError
from algenta_contract.adapter import (
    EXECUTE_DECISION,
    Data,
    Executed,
    Failed,
    Fault,
    Gateway,
    Outcome,
    Pending,
    Request,
    Run,
    Sender,
    Settings,
    Unknown,
    under_tool_span,
)

from . import _durable
from ._runs import Identity, OpenRun, RunState, find_enclosing
from ._signals import signal
from ._units import UNIT_KEY, LeaveMark, MakeCall, RecordAnswer, Unit, results, units
from ._wrapped import Memo, WrappedSender, identity_of

_CREDENTIALS = ("api_key", "auth", "headers")
_IGNORED = ("process_tool_call", "tool_error_behavior", "cache_tools", "include_instructions")


class _NoSession(ClientTransport):
    """Whatever else `MCPToolset` can do would open a session, which could bypass the rules."""

    def connect_session(self, **options: Any) -> NoReturn:
        raise UserError("Algenta's toolset serves only tools, by list_tools() and direct_call_tool().")


class EngineToolset(MCPToolset[Any]):
    """An `MCPToolset` whose every request goes through the rules.

    It is one because durable engines wrap only the kinds of toolset that they know. It opens no session.

    Args:
        options: `AlgentaToolset`'s settings, of which the credentials and the caller may be functions.
        user_toolset: The user's toolset, to send through.

    Attributes:
        gateway: The gateway with no caller.
        engine: The engine's address, in one spelling.
        functions: The settings that each agent run is asked for.
        has_identity: It says itself who is calling, by such a function or a fixed caller.
    """

    def __init__(self, options: dict[str, Any], user_toolset: AbstractToolset[Any] | None) -> None:
        self.options, self.user_toolset = options, user_toolset
        self.functions: dict[str, Callable[[RunContext[Any]], Any]] = {
            name: value
            for name in (*_CREDENTIALS, "caller")
            if callable(value := options[name]) and not isinstance(value, httpx2.Auth)
        }
        fixed = {name: v for name, v in options.items() if name not in ("id", "caller", *self.functions)}
        if user_toolset and any(options[name] for name in ("base_url", *_CREDENTIALS)):
            raise ConfigurationError("With wrapped=, set the address, key and headers on that toolset.")
        if asked := [name for name in _CREDENTIALS if name in self.functions]:
            if options["api_key"] is None and os.environ.get("ALGENTA_API_KEY", "").strip():
                raise ConfigurationError(
                    f"{asked[0]}= is a function, so a run for which it gives no key would borrow "
                    'ALGENTA_API_KEY. Pass that as api_key= if all runs share it, or else api_key="".'
                )
            fixed["api_key"] = fixed.get("api_key") or ""
        sender = Sender(identity_of(user_toolset), options["read_timeout"]) if user_toolset else None
        self.gateway = Gateway(Settings(**fixed), sender)
        self.engine = self.gateway.sender.address.replace("//localhost", "//127.0.0.1").rstrip("/")
        self._caller = None if "caller" in self.functions else options["caller"]
        self.has_identity = bool(self._caller or self.functions)
        self._own_gateway = self.gateway.acting_for(self._caller)
        self._identity: Identity | None = None
        self._run_gateway: Gateway | None = None
        self._definitions, self._wrapped_tools = Memo(), Memo()
        # Given `tools`, the base class connects only when a method needs the server.
        super().__init__(Client(_NoSession()), id=options["id"], tools=[])
        self._in_a_run = False

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _IGNORED and "_in_a_run" in vars(self):
            raise AttributeError(
                f"{name} would have no effect. Set it on an MCPToolset that you pass as wrapped=."
            )
        super().__setattr__(name, value)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return type(self), (self.options, self.user_toolset)

    def __copy__(self) -> Self:
        """A shallow copy. By default `copy` would build the toolset anew, as `pickle` does."""
        clone = object.__new__(type(self))
        vars(clone).update(vars(self))
        return clone

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        """A copy, which asks for the run's credentials and caller when it first needs them."""
        clone = copy.copy(self)
        clone._in_a_run, clone._identity, clone._run_gateway = True, None, None
        clone.user_toolset = self.user_toolset and await self.user_toolset.for_run(ctx)
        return clone

    async def for_run_step(self, ctx: RunContext[Any]) -> Self:
        """Follow a wrapped toolset that changes from step to step."""
        changed = self.user_toolset and await self.user_toolset.for_run_step(ctx)
        if changed is self.user_toolset:
            return self
        clone = copy.copy(self)
        clone.user_toolset = changed
        return clone

    async def __aenter__(self) -> Self:
        if self.user_toolset:
            await self.user_toolset.__aenter__()
        return self

    async def __aexit__(self, *args: Any) -> bool | None:
        if self.user_toolset:
            # A session that a dropped connection has ended raises that again. Its call has reported it.
            with suppress(httpx2.TransportError):
                return await self.user_toolset.__aexit__(*args)
        return None

    async def get_instructions(self, ctx: RunContext[Any]) -> Any:
        """The wrapped toolset's instructions."""
        return self.user_toolset and await self.user_toolset.get_instructions(ctx)

    async def list_tools(self) -> list[types.Tool]:
        """The profile's tools, for the application's own use."""
        gateway, _ = await self._for_direct_use()
        return list((await gateway.tools_async()).values())

    async def direct_call_tool(
        self,
        name: str,
        args: dict[str, Any],
        *,
        metadata: dict[str, Any] | None = None,
        use_task: bool = False,
    ) -> Any:
        """Call a tool under the rules. Whatever is not a result or a receipt raises `ModelRetry`."""
        gateway, run = await self._for_direct_use()
        outcome = await gateway.call_async(Request(name, args, run=run, meta=metadata or {}))
        run.record(outcome)
        if isinstance(outcome, Data | Executed):
            return outcome.value
        raise ModelRetry(outcome.text)

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        """The profile's tools."""
        try:
            gateway = await self._gateway_for(ctx)
            offered = await gateway.tools_async()
        except AlgentaError as error:
            if isinstance(error, Fault):
                raise MCPError(str(error), types.CONNECTION_CLOSED) from None
            raise UserError(str(error)) from None
        definitions = await self._define(offered, ctx)
        tools = {definition.name: self.tool_for_tool_def(definition, ctx=ctx) for definition in definitions}
        if isinstance(sender := gateway.sender, WrappedSender):
            for name in offered.keys() & sender.tools.keys():
                tools[name] = self._offer_wrapped(sender.tools[name], offered[name], ctx)
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        """Run the outer toolset's unit, and give its result as plain data. Used alone, make the call."""
        if (plain := (tool.tool_def.metadata or {}).get(UNIT_KEY)) is not None:
            result = await self.run_unit(units().validate_python(plain), ctx)
            return results().dump_python(result, mode="json")
        enclosing = find_enclosing(self, ctx.run_id)
        state = enclosing.state if enclosing else RunState.of(ctx)
        state.run.record(outcome := await self._call(state.request(name, tool_args, ctx), ctx))
        return signal(outcome)

    async def run_unit(self, unit: Unit, ctx: RunContext[Any]) -> Outcome | str | None:
        """Do what the outer toolset asks."""
        match unit:
            case LeaveMark():
                return _durable.leave_mark()
            case RecordAnswer(request, answer):
                return await (await self._gateway_for(ctx)).answer_call(request, answer)
            case MakeCall(request, mark) if request.resumed or (mark and not _durable.take_mark(mark)):
                outcome = await self._call(replace(request, resumed=True), ctx)
                if outcome.entry or not isinstance(outcome, Failed):
                    return outcome
                # Whatever stops a second attempt says nothing of what became of the first.
                tool = EXECUTE_DECISION if request.tool in self.gateway.actions else request.tool
                cause = "Its sender stopped before an answer came, and it could not be looked up."
                return Unknown.of(tool, request.arguments.get("decision_id"), cause)
        return await self._call(unit.request, ctx)

    async def identify(self, ctx: RunContext[Any], enclosing: OpenRun | None) -> Identity:
        """A run's caller and credentials. What this toolset does not set comes from the enclosing run."""
        if self._identity is not None:
            return self._identity
        inherited = await enclosing.identify() if enclosing else {}
        identity = inherited | ({"caller": self._caller} if self._caller else {})
        for name, ask in self.functions.items():
            answer = ask(ctx)
            identity[name] = await answer if inspect.isawaitable(answer) else answer
        if "api_key" in identity:  # No key means none, and never the service's own.
            identity["api_key"] = identity["api_key"] or ""
        if "caller" in identity and identity["caller"] is None:  # As when a sub-agent was given no deps.
            if "caller" not in inherited:
                raise ConfigurationError("caller= gave None. For the toolset's own settings, give Caller().")
            identity["caller"] = inherited["caller"]
        self._identity = identity if self._in_a_run else None
        return identity

    def gateway_for(self, caller: Caller | None) -> Gateway:
        """The gateway for the application's own use."""
        return self.gateway.acting_for(caller) if caller else self._own_gateway

    def outside_a_run(self, caller: Caller | None = None) -> Gateway:
        """The gateway for a use that needs the engine, and has no run context to ask."""
        if self.user_toolset:
            raise ConfigurationError("With wrapped=, only the model's calls in a run can reach the engine.")
        if self.functions and caller is None:
            raise ConfigurationError(
                "With a function for the credentials or the caller, this works only in a run."
            )
        return self.gateway_for(caller)

    async def _call(self, request: Request, ctx: RunContext[Any]) -> Outcome:
        """How a call ends, with a result as the model is to read it."""
        try:
            gateway = await self._gateway_for(ctx)
        except Exception as error:  # Out of an activity, it would read as a write that was lost.
            cause = error if isinstance(error, ConfigurationError) else f"It raised {type(error).__name__}."
            reason = f"a function for the credentials or the caller failed. {cause}"
            return await self._own_gateway.refuse(request, reason)
        with under_tool_span(ctx.tracer):
            outcome = await gateway.call_async(request)
        if isinstance(outcome, Pending) and (deferral := getattr(gateway.sender, "deferral", None)):
            raise deferral
        if isinstance(outcome, Data):
            return Data(gateway.render(request.tool, outcome.text), entry=outcome.entry)
        return outcome

    async def _gateway_for(self, ctx: RunContext[Any]) -> Gateway:
        """The gateway that acts for a run. A run's own copy of this toolset makes it once."""
        if (gateway := self._run_gateway) is None:
            enclosing = find_enclosing(self, ctx.run_id)
            gateway = self._acting_as(await self.identify(ctx, enclosing))
            self._run_gateway = gateway if self._in_a_run else None
        if self.user_toolset is None:
            return gateway
        return gateway.through(WrappedSender(self.user_toolset, ctx, gateway.sender, self._wrapped_tools))

    async def _for_direct_use(self) -> tuple[Gateway, Run]:
        """For `MCPToolset`'s own methods. Called from a tool, they keep that tool's caller and limits."""
        if (enclosing := find_enclosing(self, None)) and not self.user_toolset:
            return self._acting_as(await enclosing.identify()), enclosing.state.run
        return self.outside_a_run(), Run()

    def _acting_as(self, identity: Identity) -> Gateway:
        credentials = dict(identity)
        caller = credentials.pop("caller", None)
        is_own = caller is self._caller and not credentials
        return self._own_gateway if is_own else self.gateway.acting_for(caller, **credentials)

    async def _define(self, offered: Mapping[str, types.Tool], ctx: RunContext[Any]) -> list[ToolDefinition]:
        """The framework's own reading of MCP tools. It is done again only when the offer has changed."""
        source, definitions = self._definitions.entry
        if source != offered:  # Each tenant's run has its own offer, and most are equal.
            tools = list(offered.values())
            stock = MCPToolset[Any](
                self.client, tools=tools, include_return_schema=self.include_return_schema
            )
            definitions = [tool.tool_def for tool in (await stock.get_tools(ctx)).values()]
            self._definitions.entry = offered, definitions
        return list(definitions)

    def _offer_wrapped(
        self, tool: ToolsetTool[Any], spec: types.Tool, ctx: RunContext[Any]
    ) -> ToolsetTool[Any]:
        """A wrapped tool as it is offered. Its own validator runs later, on the engine's form of the call."""
        definition = replace(
            tool.tool_def, description=spec.description, parameters_json_schema=spec.input_schema
        )
        ours = self.tool_for_tool_def(definition, ctx=ctx)
        return replace(ours, max_retries=tool.max_retries, args_validator_func=tool.args_validator_func)
