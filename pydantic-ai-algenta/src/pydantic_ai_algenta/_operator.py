"""The way through a gate, for a person."""

from typing import TYPE_CHECKING

from algenta_contract import ConfigurationError
from algenta_contract.adapter import Settings

if TYPE_CHECKING:
    from decision_engine import AsyncAlgentaClient


def operator_client(
    *, base_url: str | None = None, api_key: str | None = None, timeout: float = Settings.read_timeout
) -> "AsyncAlgentaClient":
    """The async client of algenta-sdk, whose `execute_decision` can lift a gate. Never give it to a model.

    It finds the engine and the key as `AlgentaToolset` does, so never the vendor's cloud. Its retries are
    off, so that an execution is sent once.
    """
    from decision_engine import AsyncAlgentaClient  # noqa: PLC0415  Agents should not pay for this import.

    endpoint = Settings(base_url=base_url, api_key=api_key, read_timeout=timeout).endpoint()
    if endpoint.key is None:
        raise ConfigurationError("algenta-sdk needs a key. Set ALGENTA_API_KEY, or pass api_key=.")
    return AsyncAlgentaClient(
        api_key=endpoint.key, base_url=endpoint.rest_url, timeout=timeout, max_retries=0
    )
