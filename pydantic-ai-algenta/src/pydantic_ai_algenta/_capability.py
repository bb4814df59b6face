"""The toolset as a capability, which an agent spec can name."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability, CombinedCapability
from pydantic_ai.tools import AgentDepsT

from algenta_contract import ConfigurationError, Guardrails
from algenta_contract.adapter import Settings

from ._runs import join_run
from ._toolset import OPTIONS, AlgentaToolset, Options

_NO_GUARDRAILS: dict[str, Any] = {}


@dataclass(kw_only=True)
class Algenta(AbstractCapability[AgentDepsT], Options[AgentDepsT]):
    """Gives an agent an `AlgentaToolset`, built from the same arguments. An agent spec can name it.

    ```python
    Agent("openai:gpt-6.1-sol", capabilities=[Algenta(profile="execute", actions=[restock])])
    ```
    """

    def __post_init__(self) -> None:
        options = {name: getattr(self, name) for name in OPTIONS}
        self._toolset = AlgentaToolset[AgentDepsT](**options, id=self.id or AlgentaToolset.id)

    def get_toolset(self) -> AlgentaToolset[AgentDepsT]:
        """The toolset."""
        return self._toolset

    async def for_run(self, ctx: RunContext[AgentDepsT]) -> AbstractCapability[AgentDepsT]:
        """Keep a deferred capability's caller in force, whether or not the model loads it."""
        return CombinedCapability([self, _KeepCaller(self._toolset)]) if self.defer_loading else self

    @classmethod
    def from_spec(
        cls,
        profile: str = Settings.profile,
        *,
        base_url: str | None = None,
        headers: dict[str, str] | None = None,
        connect_timeout: float = Settings.connect_timeout,
        read_timeout: float = Settings.read_timeout,
        max_reply_bytes: int = Settings.max_reply_bytes,
        max_result_chars: int = Settings.max_result_chars,
        max_connections: int = Settings.max_connections,
        guardrails: dict[str, Any] = _NO_GUARDRAILS,
        actions: Sequence[str] = (),
        id: str | None = None,
        description: str | None = None,
        defer_loading: bool = False,
    ) -> Self:
        """Build it from an agent spec. The key and the ledger's URL come from the environment."""
        settings = {name: value for name, value in locals().items() if name != "cls"}
        if not isinstance(guardrails, Guardrails):
            # YAML reads `guardrails:` as null if the lines below it are not indented.
            settings["guardrails"] = Guardrails.from_dict(guardrails)
        if re.search(r"\bguardrails:\s*[\n{]", str(description)):
            raise ConfigurationError("guardrails stands inside description. Check its indentation.")
        paths = [actions] if isinstance(actions, str) else actions
        settings["actions"] = [_find_code(path) for path in paths]
        return cls(**settings)


@dataclass
class _KeepCaller(AbstractCapability[Any]):
    """Lets sub-agents find a toolset that is not loaded. A deferred capability's own hooks do not run."""

    toolset: AlgentaToolset[Any]

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Any) -> Any:
        with join_run(self.toolset._engine, ctx, is_loaded=False):
            return await handler()


def _find_code(path: str) -> Any:
    """The function at an import path. Pydantic AI lets no spec import code, so neither does this."""
    module, _, name = str(path).replace(":", ".").rpartition(".")
    if (found := vars(sys.modules[module]).get(name) if module in sys.modules else None) is None:
        raise ConfigurationError(
            f"The spec's actions name {path}, which is not loaded. Write it as module.name, and import that "
            "module before you load the spec."
        )
    return found
