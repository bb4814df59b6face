"""One engine tool as a Haystack `Tool`."""

import inspect
import uuid
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from haystack.components.agents import State
from haystack.tools.errors import ToolInvocationError
from haystack.tools.tool import Tool
from haystack_integrations.tools.mcp import MCPInvocationError
from mcp import types
from pydantic_core import to_json

from algenta_contract.adapter import (
    EXECUTE_DECISION,
    Answer,
    Data,
    Gateway,
    Outcome,
    Pending,
    Request,
    is_read,
)

from ._results import checked, envelope_of, value_of
from ._runs import CALLERS_IN_STATE, caller_in, run_of
from ._settings import Connection

# Haystack lets a model's argument outrank one from the State, so the model must not know this name.
_RUN = f"algenta_{uuid.uuid4().hex}"


def _signature(annotation: object) -> inspect.Signature:
    run = inspect.Parameter(_RUN, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
    return inspect.Signature([run])


# A write gets the live State, which makes a step's calls run one at a time. A read gets only the callers.
_SIGNATURES = {True: _signature(dict), False: _signature(State)}


class AlgentaTool(Tool):
    """Differs from `Tool` in how it fails.

    The error does not echo the model's arguments, and a refused key is no `ToolInvocationError`,
    so an Agent hands it to the developer and not to the model.
    """

    offered_by: Any = None
    """On a run's own copy, that run's copy of the toolset."""

    def invoke(self, /, **kwargs: Any) -> Any:
        """Call the tool, and return the serialized MCP envelope."""
        assert self.function is not None
        with self._failing_as_a_tool():
            return self.function(**kwargs)

    async def invoke_async(self, /, **kwargs: Any) -> Any:
        """`invoke`, for async callers."""
        assert self.async_function is not None
        with self._failing_as_a_tool():
            return await self.async_function(**kwargs)

    @contextmanager
    def _failing_as_a_tool(self) -> Iterator[None]:
        try:
            yield
        except MCPInvocationError as error:
            raise ToolInvocationError(str(error), tool_name=self.name) from error


def build_tool(
    spec: types.Tool,
    connection: Connection,
    prefix: str | None,
    inputs_from_state: dict[str, str] | None,
    outputs_to_state: dict[str, dict[str, Any]] | None,
    outputs_to_string: dict[str, Any] | None,
) -> AlgentaTool:
    """A tool that asks for the gateway on each call, and so outlives `close()`."""
    name, reads = spec.name, is_read(spec)
    full_name = f"{prefix}_{name}" if prefix else name
    places_order = name == EXECUTE_DECISION or name in connection.action_names
    parsed = bool(outputs_to_state) or _names_a_source(outputs_to_string)

    def begin(arguments: dict[str, Any]) -> tuple[Coroutine[Any, Any, Outcome], Request, Any]:
        """The work, its request, and what an Agent has passed: its State, its callers or nothing."""
        given = arguments.pop(_RUN, None)
        if not isinstance(given, State):
            gateway, request = connection.gateway(caller_in(given, prefix)), Request(name, arguments)
            return gateway.call_async(request), request, given
        run = run_of(given)
        gateway = connection.gateway(caller_in(given.data.get("hook_context"), prefix))
        request = run.request(name, arguments, places_order=places_order)
        return _call(gateway, request, run.confirmed.get((request.step, full_name))), request, given

    def finish(outcome: Outcome, request: Request, given: Any) -> Any:
        if isinstance(given, State):
            run_of(given).record(outcome)
        outcome = checked(name, outcome)
        if parsed:
            return value_of(outcome)
        if given is None or outputs_to_string:
            return envelope_of(request, outcome)
        # An Agent is calling, and would only take the envelope apart again.
        return connection.render(name, outcome.text) if isinstance(outcome, Data) else outcome.text

    def call(**arguments: Any) -> Any:
        work, request, given = begin(arguments)
        return finish(Gateway.wait(work), request, given)

    async def call_async(**arguments: Any) -> Any:
        work, request, given = begin(arguments)
        return finish(await work, request, given)

    def text_for_model(result: Any) -> str:
        text = result if isinstance(result, str) else to_json(result).decode()
        return text if places_order else connection.render(name, text)

    vars(call)["__signature__"] = vars(call_async)["__signature__"] = _SIGNATURES[reads]
    callers = {CALLERS_IN_STATE: _RUN, "hook_context": _RUN} if reads else {}
    tool = AlgentaTool(
        name=full_name,
        description=spec.description or "",
        # Haystack checks a schema against the meta-schema, which takes milliseconds for each tool.
        parameters=spec.input_schema if inputs_from_state else {},
        function=call,
        async_function=call_async,
        inputs_from_state={**callers, **(inputs_from_state or {})} or None,
        outputs_to_state=outputs_to_state,
        outputs_to_string=outputs_to_string or ({"handler": text_for_model} if parsed else None),
    )
    tool.parameters = spec.input_schema
    return tool


async def _call(
    gateway: Gateway, request: Request, confirmed: list[tuple[Any, Outcome | None]] | None
) -> Outcome:
    """Make a call, or act on what a person at a `ConfirmationHook` has said of it."""
    for arguments, shown in confirmed or ():
        if arguments == request.arguments:
            if isinstance(shown, Pending) and shown.execution:
                return await gateway.answer(shown.execution.id, Answer("approve"))
            return shown or await gateway.call_async(request)
    # A person who was shown other arguments, as before the State filled one in, has not confirmed these.
    return await gateway.call_async(replace(request, needs_approval=True) if confirmed else request)


def _names_a_source(rules: object) -> bool:
    return isinstance(rules, dict) and ("source" in rules or any(map(_names_a_source, rules.values())))
