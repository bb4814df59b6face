"""The toolset as a capability, which an agent spec can name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import httpx2
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.tools import AgentDepsT

from algenta_contract import DEFAULT_PROFILE, ExecutionReceipt, Guardrails, ToolProfile
from algenta_contract.adapter import DEFAULT_CONNECT_TIMEOUT, DEFAULT_MAX_REPLY_BYTES, DEFAULT_READ_TIMEOUT

from ._settings import PerRun, Settings
from ._toolset import AlgentaToolset


@dataclass(kw_only=True)
class Algenta(AbstractCapability[AgentDepsT]):
    """Gives an agent an `AlgentaToolset`, built from the same arguments."""

    base_url: str | None = field(default=None, repr=False)
    profile: ToolProfile = DEFAULT_PROFILE
    api_key: PerRun[str] = field(default=None, repr=False)
    auth: PerRun[httpx2.Auth] = field(default=None, repr=False)
    headers: PerRun[Mapping[str, str]] = field(default=None, repr=False)
    connect_timeout: float = DEFAULT_CONNECT_TIMEOUT
    read_timeout: float = DEFAULT_READ_TIMEOUT
    max_reply_bytes: int = DEFAULT_MAX_REPLY_BYTES
    guardrails: Guardrails | None = None
    receipt_model: type[ExecutionReceipt] = ExecutionReceipt

    def __post_init__(self) -> None:
        settings = {name: getattr(self, name) for name in Settings.__dataclass_fields__}
        settings["id"] = self.id or AlgentaToolset.id
        self._toolset = AlgentaToolset[AgentDepsT](**settings, receipt_model=self.receipt_model)

    def get_toolset(self) -> AlgentaToolset[AgentDepsT]:
        """The toolset."""
        return self._toolset

    @classmethod
    def from_spec(
        cls,
        profile: ToolProfile = DEFAULT_PROFILE,
        *,
        base_url: str | None = None,
        headers: dict[str, str] | None = None,
        connect_timeout: float = DEFAULT_CONNECT_TIMEOUT,
        read_timeout: float = DEFAULT_READ_TIMEOUT,
        max_reply_bytes: int = DEFAULT_MAX_REPLY_BYTES,
        guardrails: Guardrails | None = None,
        id: str | None = None,
        description: str | None = None,
        defer_loading: bool = False,
    ) -> Self:
        """Build it from an agent spec. A spec holds no key: that comes from `ALGENTA_API_KEY`."""
        settings = {name: value for name, value in locals().items() if name != "cls"}
        if isinstance(settings["guardrails"], Mapping):
            settings["guardrails"] = Guardrails.from_dict(settings["guardrails"])
        return cls(**settings)
