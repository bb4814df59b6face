"""The tools that a model is offered: the engine's, as the rules leave them, and the declared actions."""

import threading
from collections.abc import Mapping, Sequence

import cachetools
from mcp.types import Tool

from ..engine._client import EngineClient
from ..engine._senders import Sender
from ..rules._policy import Policy
from ..tools._actions import Action
from ..tools._dataset_hints import Dataset
from ..tools._definitions import define
from ..types._profiles import QUERY_DATA
from ._dataset_cache import cached_datasets, load_datasets


class Offers:
    """Builds each offer once. The same list and data sets give the same object, so adapters can cache."""

    def __init__(self, policy: Policy, actions: Mapping[str, Action]) -> None:
        self.policy, self.actions = policy, actions
        self._hinted = policy.for_model and policy.allows(QUERY_DATA)
        self._built: cachetools.LRUCache[object, tuple[object, dict[str, Tool]]] = cachetools.LRUCache(64)
        self._lock = threading.Lock()

    def build(self, listed: Sequence[Tool], datasets: tuple[Dataset, ...] = ()) -> Mapping[str, Tool]:
        """The tools that may be called, by name. Raises `ConfigurationError`."""
        key = id(listed), datasets
        with self._lock:
            if key not in self._built:
                candidates = [*listed, *(action.tool for action in self.actions.values())]
                defined = define([tool for tool in candidates if self.policy.allows(tool.name)], datasets)
                # Holding the list keeps its id.
                self._built[key] = listed, self.policy.offer(defined, {tool.name for tool in listed})
            return self._built[key][1]

    def cached(self, sender: Sender, *, hints: bool) -> Mapping[str, Tool] | None:
        """The offer, if it needs no request. Safe from any thread."""
        listed, allowed = sender.cached_tools(), self.policy.guardrails.datasets
        datasets = cached_datasets(sender.login_digest, allowed) if hints and self._hinted else ()
        if listed is None or datasets is None:
            return None
        return self.build(listed, self._with_unlisted(datasets) if hints else ())

    async def load(self, client: EngineClient, *, hints: bool, refresh: bool) -> Mapping[str, Tool]:
        """The offer. With `hints`, `query_data` says which data sets exist."""
        listed = await client.list_tools(refresh=refresh)
        return self.build(listed, await self.load_datasets(client) if hints else ())

    async def load_datasets(self, client: EngineClient) -> tuple[Dataset, ...]:
        """The data sets that the model may be told of."""
        allowed = self.policy.guardrails.datasets
        known = await load_datasets(client.sender.login_digest, allowed, client.read) if self._hinted else ()
        return self._with_unlisted(known)

    def _with_unlisted(self, datasets: tuple[Dataset, ...]) -> tuple[Dataset, ...]:
        """An allowed data set is named even if the engine has not described it."""
        return datasets or tuple(map(Dataset, self.policy.guardrails.datasets or ()))
