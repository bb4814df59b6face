"""The toolset."""

import copy
import inspect
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ParamSpec, Self

from haystack.core.serialization import generate_qualified_class_name
from haystack.tools.tool import Tool
from haystack.tools.toolset import Toolset
from haystack.utils import deserialize_callable, serialize_callable
from haystack_integrations.tools.mcp import MCPToolset, StreamableHttpServerInfo
from mcp import types

from algenta_contract import Caller, CheckReport, ConfigurationError, LedgerEntry, ToolProfile
from algenta_contract.adapter import DECLARATION, EXECUTE_DECISION, ActionFunction, Gateway, Settings, check

from ._approval import Approvals
from ._results import connecting
from ._runs import pick_caller
from ._settings import load_settings
from ._tools import AlgentaTool, build_tool

P = ParamSpec("P")
_MOST_OFFERS = 256
_OWN_SETTINGS = ("profile", "actions", "max_result_chars", "tool_names")
_MAPPINGS = ("inputs_from_state", "outputs_to_state", "outputs_to_string")


@dataclass(kw_only=True, eq=False, repr=False)
class AlgentaToolset(Approvals, MCPToolset):
    """Gives an Agent Algenta's tools, and your actions. It connects on `warm_up()`, which an Agent calls.

    ```python
    toolset = AlgentaToolset(profile="execute", actions=[restock])
    agent = Agent(chat_generator=OpenAIChatGenerator(), tools=toolset, hooks=build_algenta_governance_hooks())
    ```

    Attributes:
        profile: `observe`, `govern`, `execute` or `full`.
        actions: Functions that are decorated with `@action`. They need the profile `execute` or `full`.
        max_result_chars: The model reads no more than this of one result.
        tool_names: Narrows the profile to these tools.
        prefix: Names the tools `PREFIX_simulate` and so on, so that two engines can serve one Agent.
            The other arguments take names without it.
        inputs_from_state: For each tool's name, the State keys that fill its parameters.
        outputs_to_state: For each tool's name, what it writes to the State. Such a tool's
            `invoke()` returns the parsed payload, as `MCPToolset`'s does.
        outputs_to_string: For each tool's name, how its result becomes the model's text. With a `source`,
            that tool's `invoke()` returns the parsed payload too.
    """

    profile: ToolProfile = Settings.profile
    actions: Sequence[ActionFunction] = ()
    max_result_chars: int = Settings.max_result_chars
    tool_names: Collection[str] | None = None  # type: ignore[assignment]
    prefix: str | None = None
    inputs_from_state: dict[str, dict[str, str]] | None = None  # type: ignore[assignment]
    outputs_to_state: dict[str, dict[str, dict[str, Any]]] | None = None  # type: ignore[assignment]
    outputs_to_string: dict[str, dict[str, Any]] | None = None  # type: ignore[assignment]
    tools: list[Tool] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        if "server_info" in vars(self):  # `MCPToolset`'s constructor has led back here.
            return
        MCPToolset.__init__(
            self,
            StreamableHttpServerInfo(url="http://localhost"),  # warm_up() puts the real address in.
            tool_names=self.tool_names,  # type: ignore[arg-type]
            connection_timeout=self.connection_timeout,
            invocation_timeout=self.invocation_timeout,
            **{name: getattr(self, name) for name in _MAPPINGS},
        )
        self._configure(**{name: getattr(self, name) for name in _OWN_SETTINGS})
        vars(self).update({name: getattr(self._settings, name) for name in _OWN_SETTINGS})  # As checked.
        if self.prefix is not None and not re.fullmatch(r"[a-zA-Z][a-zA-Z0-9_-]*", self.prefix):
            raise ConfigurationError("prefix must be a short name of ASCII letters and digits, such as 'eu'.")
        self._order_tools = {EXECUTE_DECISION, *(getattr(one, DECLARATION)[0] for one in self.actions)}
        _check_rewritable(self.outputs_to_string or {}, self._order_tools)
        self._offer: Mapping[str, types.Tool] | None = None  # What `tools` was built from, once warm.
        self._added: list[Tool] = []
        self._built: dict[int, tuple[object, list[Tool]]] = {}

    def settle(self, caller: Caller | None = None) -> list[LedgerEntry]:
        """Ask the engine about each unknown write of this key, or of the caller's, and give their entries."""
        return Gateway.wait(self._gateway(caller).settle())

    def check(self, caller: Caller | None = None) -> CheckReport:
        """Whether the address, key, profile, webhook and ledger work, or a caller's. It writes nothing."""
        return Gateway.wait(check(lambda: self._gateway(caller)))

    def warm_up(self) -> None:
        """Connect and build the tools. Once warm, it asks the engine only when the list has expired.

        These tools name no data set, because it is not known yet for which `Caller` they will be used.
        """
        with connecting():
            self._adopt(self._gateway().tools(refresh=self._offer is None, hints=False))

    async def warm_up_async(self) -> None:
        """`warm_up`, for async callers."""
        with connecting():
            self._adopt(await self._gateway().tools_async(refresh=self._offer is None, hints=False))

    def add(self, tool: Tool) -> None:
        """Add a tool of your own. It stays through each warm-up, and is saved. No rule applies to it."""
        super().add(tool)
        self._added.append(tool)

    def spawn(self, selected_tool_names: set[str] | None = None) -> Toolset:
        """The tools for one run of an Agent."""
        return RunTools(self, selected_tool_names)

    def close(self) -> None:
        """Close idle sockets. The next `warm_up()` reads the environment and the tool list again."""
        self._offer = self._opened = None
        Gateway.close()

    def __enter__(self) -> Self:
        self.warm_up()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        """Close nothing: idle sockets close themselves, and a copy may still be in use."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """The toolset itself, because no setting can change."""
        return self

    def __copy__(self) -> Self:
        """A copy that is as warm as this one. `__getstate__` would give a cold one."""
        own = object.__new__(type(self))
        vars(own).update(vars(self), tools=list(self.tools), _added=list(self._added))
        return own

    def __getstate__(self) -> dict[str, Any]:
        return {
            **super().__getstate__(),
            "tools": list(self._added),
            "_offer": None,
            "_built": {},
        }

    def __repr__(self) -> str:
        return f"AlgentaToolset(profile={self.profile!r}, base_url={self.base_url!r})"

    def to_dict(self) -> dict[str, Any]:
        """The settings, without any secret."""
        data = self._save_settings()
        data["tool_names"] = self.tool_names and list(self.tool_names)
        if actions := data.pop("actions"):
            data["actions"] = [serialize_callable(action) for action in actions]
        data |= {name: _map_handlers(getattr(self, name) or None, serialize_callable) for name in _MAPPINGS}
        if self._added:
            data["added"] = Toolset(self._added).to_dict()
        return {"type": generate_qualified_class_name(type(self)), "data": data}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Load a saved toolset. This does not connect."""
        settings = load_settings(cls, data, "data", "added")
        added = Toolset.from_dict(settings.pop("added")) if "added" in settings else ()
        for name in ("outputs_to_state", "outputs_to_string"):
            settings[name] = _map_handlers(settings.get(name), deserialize_callable)
        settings["actions"] = [deserialize_callable(path) for path in settings.get("actions", ())]
        toolset = cls(**settings)
        for tool in added:
            toolset.add(tool)
        return toolset

    def _full_name(self, tool: str) -> str:
        """A tool's name as the model knows it."""
        return f"{self.prefix}_{tool}" if self.prefix else tool

    def _gateway_among(self, callers: Mapping[str, Any]) -> Gateway:
        """The gateway for whichever of an agent run's callers is this toolset's."""
        return self._gateway(pick_caller(callers, self.prefix))

    def _adopt(self, offered: Mapping[str, types.Tool]) -> None:
        """Make an offer the toolset's own tools."""
        if offered is self._offer:
            return
        mapped = {name for mapping in _MAPPINGS for name in getattr(self, mapping)}
        if stray := min(mapped - offered.keys(), default=None):
            raise ConfigurationError(f"An input or output mapping names {stray!r}, which this toolset lacks.")
        self.server_info = StreamableHttpServerInfo(url=self._gateway().sender.address)
        self.tools, self._offer = self._get_tools(offered), offered

    def _get_tools(self, offered: Mapping[str, types.Tool]) -> list[Tool]:
        """The tools of an offer. They are built once, because the hooks ask for them in every agent run."""
        if (built := self._built.get(id(offered))) is None:
            ours: list[Tool] = [build_tool(spec, self) for spec in offered.values()]
            if len(self._built) >= _MOST_OFFERS:
                self._built.clear()
            built = self._built[id(offered)] = offered, ours  # Holding the offer keeps its id.
        return [*built[1], *self._added]


class RunTools(Toolset):
    """One run's view of a toolset. Haystack traces this in place of the toolset and its settings."""

    def __init__(self, source: AlgentaToolset, names: set[str] | None) -> None:
        self.source, self._names = source, names
        self._show(source.tools)

    def offer(self, offered: Mapping[str, types.Tool]) -> None:
        """Show what a caller's key and guardrails allow, with the names of their data sets."""
        self._show(self.source._get_tools(offered))

    def to_dict(self) -> dict[str, Any]:
        """What a trace shows."""
        data = {"profile": self.source.profile, "tools": [tool.name for tool in self.tools]}
        return {"type": generate_qualified_class_name(type(self.source)), "data": data}

    def _show(self, tools: list[Tool]) -> None:
        self.tools = [tool for tool in tools if self._names is None or tool.name in self._names]
        if self.tools and isinstance(self.tools[0], AlgentaTool):
            self.tools[0] = first = copy.copy(self.tools[0])
            first.offered_by = self


def _wrap_with_warm_up(build: Callable[P, AlgentaToolset]) -> Callable[P, AlgentaToolset]:
    """A function with the toolset's own signature, so that its settings are listed once."""

    def create_algenta_tools(*args: P.args, **kwargs: P.kwargs) -> AlgentaToolset:
        """Build an `AlgentaToolset` from the same arguments, and connect it.

        Raises:
            MCPConnectionError: The engine could not be reached.
            ConfigurationError: A setting is wrong.
        """
        toolset = build(*args, **kwargs)
        toolset.warm_up()
        return toolset

    create_algenta_tools.__qualname__ = create_algenta_tools.__name__
    vars(create_algenta_tools)["__signature__"] = inspect.signature(build)
    return create_algenta_tools


create_algenta_tools = _wrap_with_warm_up(AlgentaToolset)
"""Build an `AlgentaToolset` from the same arguments, and connect it."""


def _check_rewritable(outputs_to_string: Mapping[str, object], order_tools: set[str]) -> None:
    for name, rules in outputs_to_string.items():
        if not isinstance(rules, dict):
            example = '{"handler": function}'
            raise ConfigurationError(f"outputs_to_string needs a dict for {name}, such as {example}.")
        if name in order_tools:
            raise ConfigurationError(
                f"outputs_to_string cannot rewrite {name}. The model must read its denials and receipts."
            )


def _map_handlers(config: Any, convert: Callable[[Any], Any], key: str = "") -> Any:
    """A State mapping with each `handler` in it converted, at any depth."""
    if isinstance(config, dict):
        return {name: _map_handlers(value, convert, name) for name, value in config.items()}
    return convert(config) if key == "handler" and config else config
