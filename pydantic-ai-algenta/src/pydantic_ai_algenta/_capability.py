"""The toolset as a capability, which an agent spec can name."""

from dataclasses import dataclass
from typing import Any, Self

from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.tools import AgentDepsT

from algenta_contract import Guardrails
from algenta_contract.adapter import Settings

from ._toolset import OPTIONS, AlgentaToolset, Options


@dataclass(kw_only=True)
class Algenta(AbstractCapability[AgentDepsT], Options[AgentDepsT]):
    """Gives an agent an `AlgentaToolset`, built from the same arguments."""

    def __post_init__(self) -> None:
        options = {name: getattr(self, name) for name in OPTIONS}
        self._toolset = AlgentaToolset[AgentDepsT](**options, id=self.id or AlgentaToolset.id)

    def get_toolset(self) -> AlgentaToolset[AgentDepsT]:
        """The toolset."""
        return self._toolset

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
        guardrails: dict[str, Any] | None = None,
        id: str | None = None,
        description: str | None = None,
        defer_loading: bool = False,
    ) -> Self:
        """Build it from an agent spec. The key and the ledger's URL come from the environment."""
        settings = {name: value for name, value in locals().items() if name != "cls"}
        if not isinstance(settings["guardrails"], Guardrails | None):
            settings["guardrails"] = Guardrails.from_dict(settings["guardrails"])
        return cls(**settings)
