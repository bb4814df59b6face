"""The toolset."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from haystack.core.serialization import generate_qualified_class_name
from haystack.utils import Secret, deserialize_callable, serialize_callable
from haystack_integrations.tools.mcp import MCPConnectionError, MCPToolset, StreamableHttpServerInfo
from mcp import types

from algenta_contract import DEFAULT_PROFILE, AlgentaError, ConfigurationError, Guardrails, ToolProfile
from algenta_contract.adapter import (
    DEFAULT_CONNECT_TIMEOUT,
    DEFAULT_MAX_REPLY_BYTES,
    DEFAULT_READ_TIMEOUT,
    EXECUTE_DECISION,
    SIMULATE,
    Gateway,
    close_idle_connections,
    interrupt_with_this_thread,
    tools_of,
)

from ._settings import KEY_FROM_ENVIRONMENT, Settings, loaded
from ._tool import build_tool

OutputsToState = dict[str, dict[str, dict[str, Any]]]


class AlgentaToolset(MCPToolset):
    """A profile's Algenta tools. It connects on `warm_up()`, which an Agent calls.

    Args:
        base_url: The engine's address. By default `ALGENTA_BASE_URL`, then `http://localhost:8000/mcp`.
        profile: `observe`, `govern`, `execute` or `full`.
        api_key: The engine's key. By default `ALGENTA_API_KEY`, if that is set.
        headers: More HTTP headers, sent beside the key.
        connection_timeout: Seconds to connect and list the tools.
        invocation_timeout: Seconds for one call, resends included.
        guardrails: Limits on what the model may do within the profile.
        max_reply_bytes: A larger reply is refused.
        inputs_from_state: For each tool's name, the State keys that fill its parameters.
        outputs_to_state: For each tool's name, what it writes to the State. Such a tool's
            `invoke()` returns the parsed payload, as `MCPToolset`'s does.
        outputs_to_string: For each tool's name, how its result becomes the model's text. With a `source`,
            that tool's `invoke()` returns the parsed payload too.
    """

    def __init__(
        self,
        *,
        base_url: str | Secret | None = None,
        profile: ToolProfile = DEFAULT_PROFILE,
        api_key: str | Secret | None = KEY_FROM_ENVIRONMENT,
        headers: Mapping[str, str | Secret] | None = None,
        connection_timeout: float = DEFAULT_CONNECT_TIMEOUT,
        invocation_timeout: float = DEFAULT_READ_TIMEOUT,
        guardrails: Guardrails | None = None,
        max_reply_bytes: int = DEFAULT_MAX_REPLY_BYTES,
        inputs_from_state: dict[str, dict[str, str]] | None = None,
        outputs_to_state: OutputsToState | None = None,
        outputs_to_string: dict[str, dict[str, Any]] | None = None,
    ) -> None:
        tools_of(profile)
        self._profile = profile
        self._settings = Settings(
            base_url, api_key, headers, connection_timeout, invocation_timeout, max_reply_bytes, guardrails
        )
        _check_rewritable(outputs_to_string or {}, guardrails)
        self._gateway: Gateway | None = None
        self._built_from: Mapping[str, types.Tool] | None = None
        self._lock = threading.RLock()
        super().__init__(
            StreamableHttpServerInfo(url="http://localhost"),  # warm_up() puts the real address in.
            connection_timeout=connection_timeout,
            invocation_timeout=invocation_timeout,
            inputs_from_state=inputs_from_state,
            outputs_to_state=outputs_to_state,
            outputs_to_string=outputs_to_string,
        )

    @property
    def profile(self) -> ToolProfile:
        """The profile. It cannot change."""
        return self._profile

    def warm_up(self) -> None:
        """Connect and build the tools. Once warm, it asks the engine only when the list has expired."""
        interrupt_with_this_thread()
        with _connecting():
            self._build(self._open_gateway().tools(refresh=self._built_from is None))

    async def warm_up_async(self) -> None:
        """`warm_up`, for async callers."""
        with _connecting():
            self._build(await self._open_gateway().tools_async(refresh=self._built_from is None))

    def close(self) -> None:
        """Close idle sockets. The next `warm_up()` reads the environment and the tool list again."""
        with self._lock:
            self._gateway = self._built_from = None
        close_idle_connections()

    def __enter__(self) -> Self:
        self.warm_up()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        """Close nothing: idle sockets close themselves, and a copy may still be in use."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __repr__(self) -> str:
        return f"AlgentaToolset(profile={self.profile!r}, base_url={self._settings.base_url!r})"

    def to_dict(self) -> dict[str, Any]:
        """The settings, without any secret."""
        data = {
            **self._settings.to_dict(),
            "profile": self.profile,
            "inputs_from_state": self.inputs_from_state or None,
            "outputs_to_state": _with_handlers(self.outputs_to_state or None, serialize_callable),
            "outputs_to_string": _with_handlers(self.outputs_to_string or None, serialize_callable),
        }
        return {"type": generate_qualified_class_name(type(self)), "data": data}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Load a saved toolset. This does not connect."""
        settings = loaded(data["data"])
        for name in ("outputs_to_state", "outputs_to_string"):
            settings[name] = _with_handlers(settings.get(name), deserialize_callable)
        return cls(**settings)

    def _open_gateway(self) -> Gateway:
        with self._lock:
            if self._gateway is None:
                self._gateway = self._settings.gateway(self.profile)
                self.server_info = StreamableHttpServerInfo(url=self._gateway.endpoint.address)
            return self._gateway

    def _build(self, offered: Mapping[str, types.Tool]) -> None:
        with self._lock:
            if offered is self._built_from:
                return
            mappings: list[dict[str, Any]] = [
                self.inputs_from_state,
                self.outputs_to_state,
                self.outputs_to_string,
            ]
            if strays := sorted(set().union(*mappings) - offered.keys()):
                raise ConfigurationError(
                    f"An input or output mapping names {strays[0]!r}, which this toolset lacks."
                )
            self.tools = [
                build_tool(spec, self._open_gateway, *(mapping.get(name) for mapping in mappings))
                for name, spec in offered.items()
            ]
            self._built_from = offered


def create_algenta_tools(
    *,
    base_url: str | Secret | None = None,
    profile: ToolProfile = DEFAULT_PROFILE,
    api_key: str | Secret | None = KEY_FROM_ENVIRONMENT,
    headers: Mapping[str, str | Secret] | None = None,
    connection_timeout: float = DEFAULT_CONNECT_TIMEOUT,
    invocation_timeout: float = DEFAULT_READ_TIMEOUT,
    guardrails: Guardrails | None = None,
    max_reply_bytes: int = DEFAULT_MAX_REPLY_BYTES,
    inputs_from_state: dict[str, dict[str, str]] | None = None,
    outputs_to_state: OutputsToState | None = None,
    outputs_to_string: dict[str, dict[str, Any]] | None = None,
) -> AlgentaToolset:
    """Build an `AlgentaToolset` from the same arguments, and connect it.

    Raises:
        MCPConnectionError: The engine could not be reached.
        ConfigurationError: A setting is wrong.
    """
    toolset = AlgentaToolset(**locals())
    toolset.warm_up()
    return toolset


@contextmanager
def _connecting() -> Iterator[None]:
    try:
        yield
    except ConfigurationError:
        raise
    except AlgentaError as error:
        raise MCPConnectionError(str(error), operation="connect") from None


def _check_rewritable(tools: Mapping[str, object], guardrails: Guardrails | None) -> None:
    if odd := [name for name, rules in tools.items() if not isinstance(rules, dict)]:
        raise ConfigurationError(
            f'outputs_to_string needs a dict for {odd[0]}, such as {{"handler": function}}.'
        )
    readers = {EXECUTE_DECISION: "Denials and receipts are"}
    if guardrails and guardrails.require_evidence:
        readers[SIMULATE] = "The evidence for require_evidence is"
    for name, what in readers.items():
        if name in tools:
            raise ConfigurationError(f"outputs_to_string cannot rewrite {name}. {what} read from its text.")


def _with_handlers(config: Any, convert: Callable[[Any], Any], key: str = "") -> Any:
    if isinstance(config, dict):
        return {name: _with_handlers(value, convert, name) for name, value in config.items()}
    return convert(config) if key == "handler" and config else config
