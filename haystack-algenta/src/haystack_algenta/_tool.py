"""One engine tool as a Haystack `Tool`."""

import inspect
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from haystack.components.agents import State
from haystack.tools.errors import ToolInvocationError
from haystack.tools.tool import Tool
from haystack_integrations.tools.mcp import MCPInvocationError
from mcp import types
from pydantic_core import to_json

from algenta_contract.adapter import Data, Gateway, Outcome, Request, is_read

from ._results import checked, envelope_of, value_of
from ._runs import CALLERS_IN_STATE, caller_in, forget_last_run, run_of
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
    parsed = bool(outputs_to_state) or _names_a_source(outputs_to_string)

    def begin(arguments: dict[str, Any]) -> tuple[Gateway, Request, Any]:
        given = arguments.pop(_RUN, None)
        if not isinstance(given, State):
            if given is None:  # The application itself is calling, perhaps after a run.
                forget_last_run()
            return connection.gateway(caller_in(given, prefix)), Request(name, arguments), given
        own = run_of(given)
        request = Request(name, arguments, run=own.run, step=f"{own.id}:{given.data.get('step_count')}")
        return connection.gateway(caller_in(given.data.get("hook_context"), prefix)), request, given

    def finish(gateway: Gateway, request: Request, given: Any, outcome: Outcome) -> Any:
        if isinstance(given, State):
            run_of(given).saw(outcome)
        outcome = checked(name, outcome)
        if parsed:
            return value_of(outcome)
        if given is None or outputs_to_string:
            return envelope_of(request, outcome)
        # An Agent is calling, and would only take the envelope apart again.
        return gateway.render(name, outcome.text) if isinstance(outcome, Data) else outcome.text

    def call(**arguments: Any) -> Any:
        gateway, request, given = begin(arguments)
        return finish(gateway, request, given, gateway.call(request))

    async def call_async(**arguments: Any) -> Any:
        gateway, request, given = begin(arguments)
        return finish(gateway, request, given, await gateway.call_async(request))

    def text_for_model(result: Any) -> str:
        text = result if isinstance(result, str) else to_json(result).decode()
        return text if name == "execute_decision" else connection.gateway().render(name, text)

    vars(call)["__signature__"] = vars(call_async)["__signature__"] = _SIGNATURES[reads]
    callers = {CALLERS_IN_STATE: _RUN, "hook_context": _RUN} if reads else {}
    tool = AlgentaTool(
        name=f"{prefix}_{name}" if prefix else name,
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


def _names_a_source(rules: object) -> bool:
    return isinstance(rules, dict) and ("source" in rules or any(map(_names_a_source, rules.values())))
