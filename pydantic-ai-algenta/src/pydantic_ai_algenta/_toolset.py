"""The toolset that users give to an Agent."""

import asyncio
import copy
from collections.abc import Awaitable, Callable, Mapping, Sequence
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
    Orders,
    ToolProfile,
)
from algenta_contract.adapter import (
    EXECUTE_DECISION,
    ActionFunction,
    Failed,
    Outcome,
    Request,
    Settings,
    check,
)

from . import _durable
from ._engine import EngineToolset
from ._history import find_answers
from ._runs import OpenRun, RunState, join_run
from ._signals import correct_rejection, signal
from ._units import UNIT_KEY, MakeCall, RecordAnswer, Unit, results, units
from ._wrapped import is_write

_CALLS_OF_AN_ACTION = 3

T = TypeVar("T")
PerRun: TypeAlias = T | Callable[[RunContext[AgentDepsT]], T | Awaitable[T | None] | None] | None
"""A value, or a function of the run context that gives it."""


@dataclass(kw_only=True)
class Options(Generic[AgentDepsT]):
    """The arguments that `AlgentaToolset` and the `Algenta` capability share."""

    base_url: str | None = field(default=None, repr=False)
    profile: ToolProfile = Settings.profile
    actions: Sequence[ActionFunction] = ()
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
    """Gives an agent Algenta's tools, and your actions.

    ```python
    agent = Agent("openai:gpt-6.1-sol", toolsets=[AlgentaToolset(profile="execute", actions=[restock])])
    ```

    An order gives an `ExecutionReceipt`, or `ToolDenied` with the gate's name. Arguments that the model can
    fix raise `ModelRetry`, a refused key `UserError`, and other failures `ToolFailed`.

    Attributes:
        base_url: The engine's address. By default `ALGENTA_BASE_URL`, then `http://localhost:8000/mcp`.
        profile: `observe`, `govern`, `execute` or `full`.
        actions: Functions that are decorated with `@action`. They need the profile `execute` or `full`.
        api_key: The engine's key, or a function of the run context that gives it. By default
            `ALGENTA_API_KEY`, if that is set and neither `auth` nor `headers` is a function.
        auth: Authentication for a gateway in front of the engine, or such a function.
        headers: More HTTP headers, sent beside the key, or such a function.
        caller: A `Caller`, or a function of the run context that gives one.
        guardrails: Limits on what the model may do within the profile.
        ledger_url: The ledger's database. By default `ALGENTA_LEDGER_URL`, or else a SQLite file in the
            user's state folder.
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
        if (inner := _find_inner(self.wrapped)) is None or inner.options != options:
            self.wrapped = EngineToolset(options, inner.user_toolset if inner else self.wrapped)
        self._run: OpenRun | None = None
        self._last_read: object = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("id", *OPTIONS) and "_run" in vars(self):
            raise AttributeError(f"{name} cannot change. Use dataclasses.replace(toolset, {name}=...).")
        super().__setattr__(name, value)

    @property
    def orders(self) -> Orders:
        """Finds, places and answers orders, with no conversation."""
        return Orders(self._engine.gateway_for, needs_caller=bool(self._engine.functions))

    @property
    def ledger(self) -> Ledger:
        """The list of every call that wrote to the engine."""
        return Ledger(self._engine.gateway)

    async def settle(self, caller: Caller | None = None) -> list[LedgerEntry]:
        """Ask the engine about each unknown write of this key, or of the caller's, and give their entries."""
        return await self._engine.outside_a_run(caller).settle()

    async def check(self, caller: Caller | None = None) -> CheckReport:
        """Whether the address, key, profile, webhook and ledger work, or a caller's. It writes nothing."""
        return await check(lambda: self._engine.outside_a_run(caller))

    async def for_run(self, ctx: RunContext[AgentDepsT]) -> Self:
        """A copy for one agent run. If a tool of another run has started it, it is part of that one."""
        clone = self._around(await self.wrapped.for_run(ctx))
        clone._run = join_run(clone._engine, ctx)
        return clone

    async def __aenter__(self) -> Self:
        await super().__aenter__()
        if self._run:
            self._run.__enter__()
        return self

    async def __aexit__(self, *args: Any) -> bool | None:
        if self._run:
            self._run.__exit__()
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
        await self._record_answers(ctx, tools)
        if _durable.is_durable(ctx):
            # Each write must see the run's earlier ones, and DBOS numbers steps in the order they start.
            writes = {name: tool for name, tool in tools.items() if is_write(tool)}
            return tools | {name: _redefine(tool, sequential=True) for name, tool in writes.items()}
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[AgentDepsT], tool: ToolsetTool[AgentDepsT]
    ) -> Any:
        """Call a tool, and signal how it ended."""
        state = self._state(ctx)
        request = state.request(name, tool_args, ctx)
        run_unit = partial(self._run_unit, name, tool_args, ctx, tool)
        try:
            if isinstance(self.wrapped, EngineToolset) or not _durable.is_durable(ctx):
                outcome: Outcome = await run_unit(MakeCall(request))
            else:
                calls = _CALLS_OF_AN_ACTION if name in self._engine.gateway.actions else 1
                seconds = self.connect_timeout + self.read_timeout * calls
                outcome = await _durable.run_once(run_unit, state.for_another_worker(request), tool, seconds)
        except asyncio.CancelledError:  # A tool's timeout cancels it, and the run goes on.
            state.run.unanswered |= self._places_order(name)
            raise
        state.record(outcome, answered=request.approved)
        return signal(outcome, self.receipt_model)

    async def _run_unit(
        self,
        name: str,
        args: dict[str, Any],
        ctx: RunContext[Any],
        tool: ToolsetTool[Any],
        unit: Unit,
        temporal: dict[str, Any] | None = None,
    ) -> Any:
        """Have the inner toolset run a unit. If a durable engine wraps it, that takes a tool call."""
        if isinstance(self.wrapped, EngineToolset):
            return await self.wrapped.run_unit(unit, ctx)
        metadata = {**(tool.tool_def.metadata or {}), UNIT_KEY: units().dump_python(unit, mode="json")}
        if temporal:
            metadata["temporal"] = temporal
        tool = _redefine(tool, metadata=metadata)
        return results().validate_python(await self.wrapped.call_tool(name, args, ctx, tool))

    async def _record_answers(self, ctx: RunContext[Any], tools: dict[str, ToolsetTool[Any]]) -> None:
        """Record rejections and approvers. The framework tells of them only in the last step's results."""
        last = ctx.messages[-1] if ctx.messages else None
        if last is None or last is self._last_read or last.run_id != ctx.run_id:
            return
        answers = list(find_answers(ctx.messages))
        # A durable engine passes only calls of listed tools, so the unit rides on one that places orders.
        if not answers or not (carrier := next(filter(self._places_order, tools), None)):
            return
        self._last_read, state = last, self._state(ctx)
        for call, part, answer in answers:
            request = Request(call.tool_name, call.args_as_dict(), call.tool_call_id, state.run)
            outcome = await self._run_unit(carrier, {}, ctx, tools[carrier], RecordAnswer(request, answer))
            if isinstance(outcome, Failed):
                signal(outcome)  # It raises.
            if outcome and answer.verb == "reject":
                state.record(outcome, answered=True)
                if outcome.status != "rejected":
                    correct_rejection(part, outcome, self.receipt_model)

    def _places_order(self, name: str) -> bool:
        return name == EXECUTE_DECISION or name in self._engine.gateway.actions

    def _state(self, ctx: RunContext[Any]) -> RunState:
        return self._run.state if self._run else RunState.of(ctx)

    @property
    def _engine(self) -> EngineToolset:
        return cast(EngineToolset, _find_inner(self.wrapped))

    def _around(self, wrapped: AbstractToolset[AgentDepsT]) -> Self:
        """A copy around another inner toolset. The base class's `replace` would forget the run."""
        clone = copy.copy(self)
        clone.wrapped = wrapped
        return clone


def _find_inner(toolset: AbstractToolset[Any] | None) -> EngineToolset | None:
    """The inner toolset, under whatever a durable engine has put around it."""
    while isinstance(toolset, WrapperToolset):
        if isinstance(toolset, AlgentaToolset):
            raise ConfigurationError("An AlgentaToolset cannot wrap another. Narrow it with .filtered().")
        toolset = toolset.wrapped
    return toolset if isinstance(toolset, EngineToolset) else None


def _redefine(tool: ToolsetTool[Any], **changes: Any) -> ToolsetTool[Any]:
    return replace(tool, tool_def=replace(tool.tool_def, **changes))
