"""The toolset that users give to an Agent."""

import asyncio
import copy
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, Generic, Self, TypeAlias, TypeVar, cast

import httpx2
from pydantic_ai import AbstractToolset, RunContext, ToolsetTool, WrapperToolset
from pydantic_ai.tools import AgentDepsT

from algenta_contract import (
    Caller,
    CheckReport,
    ConfigurationError,
    ExecutionReceipt,
    Guardrails,
    Ledger,
    LedgerEntry,
    PendingExecution,
    ToolProfile,
)
from algenta_contract.adapter import Data, Gateway, Request, Run, Settings, is_read

from . import _durable
from ._engine import NOTE, EngineToolset
from ._history import EXECUTE, answers_in
from ._signals import PENDING_KEY, signal
from ._wrapped import as_mcp

T = TypeVar("T")
PerRun: TypeAlias = T | Callable[[RunContext[AgentDepsT]], T | Awaitable[T | None] | None] | None
"""A value, or a function of the run context that gives it."""

# The runs that are under way, by toolset id. An agent that one of them delegates to is part of that run.
_enclosing: ContextVar[dict[str, Run]] = ContextVar("algenta_runs")


@dataclass(kw_only=True)
class Options(Generic[AgentDepsT]):
    """The arguments that `AlgentaToolset` and the `Algenta` capability share."""

    base_url: str | None = field(default=None, repr=False)
    profile: ToolProfile = Settings.profile
    api_key: PerRun[str, AgentDepsT] = field(default=None, repr=False)
    auth: PerRun[httpx2.Auth, AgentDepsT] = field(default=None, repr=False)
    headers: PerRun[Mapping[str, str], AgentDepsT] = field(default=None, repr=False)
    caller: PerRun[Caller, AgentDepsT] = field(default=None, repr=False)
    guardrails: Guardrails | None = None
    ledger_url: str | None = field(default=None, repr=False)
    connect_timeout: float = Settings.connect_timeout
    read_timeout: float = Settings.read_timeout
    max_reply_bytes: int = Settings.max_reply_bytes
    max_result_chars: int = Settings.max_result_chars
    max_connections: int = Settings.max_connections
    receipt_model: type[ExecutionReceipt] = ExecutionReceipt


OPTIONS = tuple(option.name for option in fields(Options))


@dataclass(kw_only=True)
class AlgentaToolset(WrapperToolset[AgentDepsT], Options[AgentDepsT]):
    """A profile's Algenta tools.

    `execute_decision` gives an `ExecutionReceipt`, or `ToolDenied` with the gate's name. Arguments that
    the model can fix raise `ModelRetry`, a refused key `UserError`, and other failures `ToolFailed`.

    Attributes:
        base_url: The engine's address. By default `ALGENTA_BASE_URL`, then `http://localhost:8000/mcp`.
        profile: `observe`, `govern`, `execute` or `full`.
        api_key: The engine's key, or a function of the run context that gives it. By default
            `ALGENTA_API_KEY`, if that is set and neither `auth` nor `headers` is a function.
        auth: Authentication for a gateway in front of the engine, or such a function.
        headers: More HTTP headers, sent beside the key, or such a function.
        caller: A `Caller`, or a function of the run context that gives one.
        guardrails: Limits on what the model may do within the profile.
        ledger_url: The ledger's database. By default `ALGENTA_LEDGER_URL`, or else this process's memory.
        connect_timeout: Seconds to connect and list the tools.
        read_timeout: Seconds for one call, retries and the lookup of a lost answer included.
        max_reply_bytes: A larger reply is refused.
        max_result_chars: The model reads no more than this of one result.
        max_connections: Calls beyond this many at once wait in a queue.
        receipt_model: A subclass of `ExecutionReceipt` to read receipts with.
        id: The toolset's name under durable execution. Each toolset of an agent needs its own.
        wrapped: A toolset of your own to send through, in place of the built-in connection.
    """

    id: str = "algenta"
    wrapped: AbstractToolset[AgentDepsT] = field(default=cast(Any, None), repr=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.receipt_model, type) and issubclass(self.receipt_model, ExecutionReceipt)):
            raise ConfigurationError("receipt_model must be a subclass of ExecutionReceipt.")
        options = {name: getattr(self, name) for name in ("id", *OPTIONS) if name != "receipt_model"}
        # `dataclasses.replace` brings the old inner toolset along, perhaps inside a durable engine's wrapper.
        if (inner := _inner(self.wrapped)) is None or inner.options != options:
            self.wrapped = EngineToolset(options, inner.own if inner else self.wrapped)
            vars(self.wrapped).update(inner.inherited if inner else {})
        self._run: Run | None = None
        self._shared: dict[str, Run] = {}
        self._answered: object = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("id", *OPTIONS) and "_run" in vars(self):
            raise AttributeError(f"{name} cannot change. Use dataclasses.replace(toolset, {name}=...).")
        super().__setattr__(name, value)

    @property
    def ledger(self) -> Ledger:
        """The record of every write."""
        return self._engine.gateway.ledger

    async def settle(self, caller: Caller | None = None) -> list[LedgerEntry]:
        """Ask the engine about each unknown write of this key, or of the caller's, and give their entries."""
        return await self._engine.outside_a_run(caller).settle()

    async def check(self, caller: Caller | None = None) -> CheckReport:
        """Whether the address, key, profile, webhook and ledger work, or a caller's. It writes nothing."""
        return await Gateway.check(lambda: self._engine.outside_a_run(caller))

    async def for_run(self, ctx: RunContext[AgentDepsT]) -> Self:
        """A copy that remembers what this run has written, whatever becomes of its messages."""
        own = self._around(await self.wrapped.for_run(ctx))
        own._run = _enclosing.get({}).get(self.id) or _run_of(ctx)
        return own

    async def __aenter__(self) -> Self:
        await super().__aenter__()
        if self._run and self.id not in (runs := _enclosing.get({})):
            self._shared = {**runs, self.id: self._run}
            _enclosing.set(self._shared)
        return self

    async def __aexit__(self, *args: Any) -> bool | None:
        self._shared.clear()
        return await super().__aexit__(*args)

    async def for_run_step(self, ctx: RunContext[AgentDepsT]) -> Self:
        """The same run's toolset for one step."""
        wrapped = await self.wrapped.for_run_step(ctx)
        return self if wrapped is self.wrapped else self._around(wrapped)

    def visit_and_replace(
        self, visitor: Callable[[AbstractToolset[AgentDepsT]], AbstractToolset[AgentDepsT]]
    ) -> Self:
        """A copy around what the visitor makes of the inner toolset."""
        return self._around(self.wrapped.visit_and_replace(visitor))

    async def get_tools(self, ctx: RunContext[AgentDepsT]) -> dict[str, ToolsetTool[AgentDepsT]]:
        """The profile's tools."""
        tools = await self.wrapped.get_tools(ctx)
        if EXECUTE in tools:
            await self._record_answers(ctx, tools[EXECUTE])
        if _durable.is_durable(ctx):
            # Each write must see the run's earlier ones, and DBOS numbers steps in the order they start.
            writes = {name: tool for name, tool in tools.items() if not is_read(as_mcp(tool))}
            return tools | {name: _redefined(tool, sequential=True) for name, tool in writes.items()}
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[AgentDepsT], tool: ToolsetTool[AgentDepsT]
    ) -> Any:
        """Call a tool, and signal how it ended."""
        call = partial(self._call, ctx, tool)
        if process := self._engine.process_tool_call:
            return await process(ctx, call, name, tool_args)
        return await call(name, tool_args)

    async def _call(
        self,
        ctx: RunContext[Any],
        tool: ToolsetTool[Any],
        name: str,
        args: dict[str, Any],
        *,
        metadata: Any = None,
    ) -> Any:
        run = self._run or _run_of(ctx)
        given = ctx.tool_call_metadata if isinstance(ctx.tool_call_metadata, Mapping) else {}
        shown, by = given.get(PENDING_KEY), given.get("approved_by")
        request = Request(
            name,
            args,
            ctx.tool_call_id,
            run=run,
            step=f"{ctx.run_id}:{ctx.run_step}",
            approved=ctx.tool_call_approved,
            approved_by=by and str(by),
            approval=PendingExecution.model_validate(shown) if shown and name == EXECUTE else None,
            meta=metadata or {},
        )
        try:
            if isinstance(self.wrapped, EngineToolset):
                outcome = await self.wrapped.outcome(request, ctx)
            else:
                outcome = Data.from_plain(await self._through_wrapper(request, ctx, tool))
        except asyncio.CancelledError:  # A tool's timeout cancels it, and the run goes on.
            run.unanswered |= name == EXECUTE
            raise
        run.saw(outcome)
        return signal(outcome, self.receipt_model)

    async def _through_wrapper(self, request: Request, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> Any:
        unit = partial(self._unit, request, ctx, tool)
        writes = request.tool != tool.tool_def.name or not is_read(as_mcp(tool))
        if not writes:
            request = request.changed(run=Run(request.run.id, request.run.user, request.run.conversation_id))
        if not _durable.is_durable(ctx):
            return await unit(request=request.to_plain())
        temporal = (tool.tool_def.metadata or {}).get("temporal") or {}
        return await _durable.run_once(
            unit, request, temporal, self.connect_timeout + self.read_timeout, writes=writes
        )

    async def _unit(self, call: Request, ctx: RunContext[Any], tool: ToolsetTool[Any], /, **note: Any) -> Any:
        config = {"temporal": note.pop("temporal")} if "temporal" in note else {}
        noted = _redefined(tool, metadata={**(tool.tool_def.metadata or {}), **config, NOTE: note})
        return await self.wrapped.call_tool(call.tool, call.arguments, ctx, noted)

    async def _record_answers(self, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> None:
        """The framework tells a toolset of no rejection and no approver, but in the step's results."""
        last = ctx.messages[-1] if ctx.messages else None
        if last is None or last is self._answered or last.run_id != ctx.run_id:
            return
        self._answered = last
        for request, reason in answers_in(ctx.messages, _run_of(ctx)):
            await self._unit(request, ctx, tool, request=request.to_plain(), reason=reason)

    @property
    def _engine(self) -> EngineToolset:
        return cast(EngineToolset, _inner(self.wrapped))

    def _around(self, wrapped: AbstractToolset[AgentDepsT]) -> Self:
        own = copy.copy(self)
        own.wrapped = wrapped
        return own


def _inner(toolset: AbstractToolset[Any] | None) -> EngineToolset | None:
    while isinstance(toolset, WrapperToolset):
        if isinstance(toolset, AlgentaToolset):
            raise ConfigurationError("An AlgentaToolset cannot wrap another. Narrow it with .filtered().")
        toolset = toolset.wrapped
    return toolset if isinstance(toolset, EngineToolset) else None


def _run_of(ctx: RunContext[Any]) -> Run:
    ids = {"id": ctx.run_id} if ctx.run_id else {}
    return Run(**ids, user=ctx.user_id and str(ctx.user_id), conversation_id=ctx.conversation_id)  # type: ignore[arg-type]


def _redefined(tool: ToolsetTool[Any], **changes: Any) -> ToolsetTool[Any]:
    return replace(tool, tool_def=replace(tool.tool_def, **changes))
