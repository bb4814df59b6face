"""One engine tool as a Haystack `Tool`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from haystack.components.agents import State
from haystack.tools.errors import ToolInvocationError
from haystack.tools.tool import Tool
from haystack_integrations.tools.mcp import MCPInvocationError
from mcp import types

from algenta_contract import ConfigurationError
from algenta_contract.adapter import PROFILE_WRITES, Gateway, Result

from ._evidence import LogAttempt
from ._results import checked, envelope_of, state_value_of, text_for_model


class AlgentaTool(Tool):
    """Differs from `Tool` in how it fails.

    The error does not echo the model's arguments, and a refused key is no `ToolInvocationError`,
    so an Agent hands it to the developer and not to the model.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if (original := getattr(self.function, "__name__", None)) in PROFILE_WRITES - {self.name}:
            raise ConfigurationError(
                f"{original} cannot be renamed: the hook and the guardrails find it by name."
            )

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
    gateway: Callable[[], Gateway],
    inputs_from_state: dict[str, str] | None,
    outputs_to_state: dict[str, dict[str, Any]] | None,
    outputs_to_string: dict[str, Any] | None,
) -> AlgentaTool:
    """A tool that asks for the gateway on each call, and so outlives `close()`."""
    name, parsed = spec.name, bool(outputs_to_state) or _names_a_source(outputs_to_string)

    def finish(result: Result) -> Any:
        checked(name, result)
        return state_value_of(result) if parsed else envelope_of(name, result)

    def call(**arguments: Any) -> Any:
        return finish(gateway().call(name, arguments, need_payload=parsed))

    async def call_async(**arguments: Any) -> Any:
        return finish(await gateway().call_async(name, arguments, need_payload=parsed))

    # Haystack passes the live State to a parameter of that type.
    def call_with_state(algenta_state: State | None = None, **arguments: Any) -> Any:
        attempt = LogAttempt(arguments, algenta_state)
        return finish(attempt.ended(gateway().call(name, arguments, attempt.evidence)))

    async def call_with_state_async(algenta_state: State | None = None, **arguments: Any) -> Any:
        attempt = LogAttempt(arguments, algenta_state)
        return finish(attempt.ended(await gateway().call_async(name, arguments, attempt.evidence)))

    needs_state = gateway().policy.needs_evidence(name)
    function: Callable[..., Any] = call_with_state if needs_state else call
    function.__name__ = name
    tool = AlgentaTool(
        name=name,
        description=spec.description or "",
        # Haystack checks a schema against the meta-schema, which takes milliseconds for each tool.
        parameters=spec.input_schema if inputs_from_state else {},
        function=function,
        async_function=call_with_state_async if needs_state else call_async,
        inputs_from_state=inputs_from_state,
        outputs_to_state=outputs_to_state,
        outputs_to_string=outputs_to_string or (None if parsed else {"handler": text_for_model}),
    )
    tool.parameters = spec.input_schema
    return tool


def _names_a_source(rules: object) -> bool:
    return isinstance(rules, dict) and ("source" in rules or any(map(_names_a_source, rules.values())))
