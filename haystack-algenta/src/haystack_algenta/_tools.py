"""One engine tool or declared action as a Haystack `Tool`, and the way of its calls to the gateway."""

import inspect
import uuid
from collections.abc import Coroutine
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from haystack.components.agents import State
from haystack.tools.errors import ToolInvocationError
from haystack.tools.tool import Tool
from haystack_integrations.tools.mcp import MCPInvocationError
from mcp import types
from pydantic_core import to_json

from algenta_contract.adapter import Answer, Data, Gateway, Outcome, Pending, Request, is_read

from ._results import build_envelope, parse_payload, raise_for_developer, require_result
from ._runs import calling, find_callers, get_run

if TYPE_CHECKING:
    from .toolset import AlgentaToolset

GIVEN = f"algenta_{uuid.uuid4().hex}"
"""The argument in which an Agent gives our tools its State or `hook_context`.

Haystack lets a model's argument outrank one from the State, so the model must not know this name.
"""

Given = State | dict[str, Any] | None


class AlgentaTool(Tool):
    """A `Tool` that lets its function's errors through.

    So an error does not echo the model's arguments, and a refused key is no `ToolInvocationError`, which an
    Agent would hand to the model and not to the developer.
    """

    offered_by: Any = None
    """A hook sees a run's tools but not its `RunTools`, so the first of those tools names it here."""

    def invoke(self, /, **kwargs: Any) -> Any:
        """Call the tool, and return the serialized MCP envelope."""
        assert self.function is not None
        return self.function(**kwargs)

    async def invoke_async(self, /, **kwargs: Any) -> Any:
        """`invoke`, for async callers."""
        assert self.async_function is not None
        return await self.async_function(**kwargs)


class _OrderPayload(dict[str, Any]):
    """A receipt or a denial for `outputs_to_state` to pick from, with what the model is to read of it."""

    text: str


def build_tool(spec: types.Tool, toolset: "AlgentaToolset") -> AlgentaTool:
    """A tool that asks for the gateway on each call, and so outlives `close()`.

    An Agent gives a write its State, which makes a step's calls run one at a time. So that reads can overlap,
    it gives those only the `hook_context`. A direct call is given nothing.
    """
    name, full_name = spec.name, toolset._full_name(spec.name)
    places_order = name in toolset._order_tools
    inputs_from_state = (toolset.inputs_from_state or {}).get(name)
    outputs_to_state = (toolset.outputs_to_state or {}).get(name)
    outputs_to_string = (toolset.outputs_to_string or {}).get(name)
    returns_payload = bool(outputs_to_state) or _names_a_source(outputs_to_string)

    def find_gateway(given: Given) -> Gateway:
        callers = get_run(given).callers if isinstance(given, State) else find_callers(given)
        return toolset._gateway_among(callers)

    def send(gateway: Gateway, given: Given, arguments: dict[str, Any]) -> Coroutine[Any, Any, Outcome]:
        if not isinstance(given, State):
            return gateway.call_async(Request(name, arguments))
        request = get_run(given).build_request(name, arguments, places_order=places_order)
        return _write(gateway, request, given, full_name)

    def present(gateway: Gateway, given: Given, outcome: Outcome) -> Any:
        """What the call returns: the parsed payload, the MCP envelope or the model's text."""
        if isinstance(given, State):
            get_run(given).record(outcome)
        try:
            outcome = require_result(name, outcome)
        except MCPInvocationError as error:
            raise ToolInvocationError(str(error), tool_name=full_name) from error
        if returns_payload:
            value = parse_payload(outcome)
            if places_order and isinstance(value, dict):
                value = _OrderPayload(value)
                value.text = outcome.text
            return value
        if given is None or outputs_to_string:
            return build_envelope(name, outcome)
        # An Agent is calling, and would only take the envelope apart again.
        return gateway.render(name, outcome.text) if isinstance(outcome, Data) else outcome.text

    def call(**arguments: Any) -> Any:
        given = arguments.pop(GIVEN, None)
        gateway = find_gateway(given)
        return present(gateway, given, Gateway.wait(send(gateway, given, arguments)))

    async def call_async(**arguments: Any) -> Any:
        given = arguments.pop(GIVEN, None)
        gateway = find_gateway(given)
        return present(gateway, given, await send(gateway, given, arguments))

    def text_for_model(result: Any) -> str:
        if isinstance(result, _OrderPayload):
            return result.text
        text = result if isinstance(result, str) else to_json(result).decode()
        return toolset._gateway().render(name, text)

    # Haystack gives the State to a parameter of that type, and reads the type from the signature.
    wanted, ours = (dict, {"hook_context": GIVEN}) if is_read(spec) else (State, {})
    parameter = inspect.Parameter(GIVEN, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=wanted)
    vars(call)["__signature__"] = vars(call_async)["__signature__"] = inspect.Signature([parameter])
    tool = AlgentaTool(
        name=full_name,
        description=spec.description or "",
        # Haystack checks a schema against the meta-schema, which takes milliseconds for each tool.
        parameters=spec.input_schema if inputs_from_state else {},
        function=call,
        async_function=call_async,
        inputs_from_state=ours | (inputs_from_state or {}) or None,
        outputs_to_state=outputs_to_state,
        outputs_to_string=outputs_to_string or ({"handler": text_for_model} if returns_payload else None),
    )
    tool.parameters = spec.input_schema
    return tool


async def _write(gateway: Gateway, request: Request, state: State, full_name: str) -> Outcome:
    """Make a write, or act on what a person at a `ConfirmationHook` has said of it."""
    confirmed = get_run(state).confirmed.get((request.step, full_name), [])
    with calling(state):  # An action's function acts for this run, with or without our hooks.
        for arguments, shown in confirmed:
            if arguments == request.arguments:
                if isinstance(shown, Pending):
                    return await _approve(gateway, shown)
                return shown or await gateway.call_async(request)
        # A person who saw other arguments, as before a later hook changed them, has not confirmed these.
        return await gateway.call_async(replace(request, needs_approval=bool(confirmed)))


async def _approve(gateway: Gateway, pending: Pending) -> Outcome:
    """Approve a confirmed order. If a rule refuses that, as for want of a name, it goes on waiting."""
    assert pending.execution
    outcome = await gateway.answer(pending.execution.id, Answer("approve"))
    raise_for_developer(outcome)
    return pending if outcome.status == "refused" else outcome


def _names_a_source(rules: object) -> bool:
    """Whether `outputs_to_string` picks a field, and so needs the parsed payload."""
    return isinstance(rules, dict) and ("source" in rules or any(map(_names_a_source, rules.values())))
