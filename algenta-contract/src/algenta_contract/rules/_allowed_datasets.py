"""A model queries only the data sets that the application lists."""

from collections.abc import Iterable
from typing import Any

from mcp.types import Tool

from ..types._calls import Refused, Request
from ..types._profiles import PROFILE_TOOLS, QUERY_DATA
from ._rule import Rule, Verdict

_QUERY_BATCH = "query_batch"
_BY_DATASET_ID = frozenset({"get_data_schema", "get_data_summary", "get_dataset_status"})
_WITHOUT_DATA = """
    batch compare score product_decision product_forecast product_optimize list_distributions list_templates
    get_decision list_decisions get_run list_runs get_execution_policy list_execution_policy_snapshots
    get_limits get_usage list_models tokenize count_tokens embeddings embedding_similarity rerank
"""
_FOLLOWED = PROFILE_TOOLS | _BY_DATASET_ID | {_QUERY_BATCH, *_WITHOUT_DATA.split()}
_NAMES = ("dataset_id", "source_id", "table")
_INLINE = ("records", "csv", "json_str")
_QUERY = {"dataset_id", "sources", "metric", "aggregation", "group_by", "filter", "limit", "order"}


class Datasets(Rule):
    """Fences every way of naming data, and withholds each tool that it cannot follow."""

    def __init__(self, ids: Iterable[str], included: Iterable[str]) -> None:
        self._ids, self._offered = tuple(ids), _FOLLOWED.union(included)

    def offer(self, tool: Tool) -> Tool | None:
        return tool if tool.name in self._offered else None

    def check(self, request: Request) -> Verdict:
        arguments = request.arguments
        if request.tool == QUERY_DATA:
            if len(self._ids) == 1 and not (arguments.get("dataset_id") or arguments.get("sources")):
                request = request.with_arguments(dataset_id=self._ids[0])
            inside = self._holds(request.arguments)
        elif request.tool == _QUERY_BATCH:
            inside = self._holds_batch(arguments.get("defaults") or {}, arguments.get("queries"))
        else:
            inside = "dataset_id" not in arguments or arguments["dataset_id"] in self._ids
        if inside:
            return request
        if not self._ids:
            return Refused.of(
                request.tool,
                "You may query no data set. The application lists none in Guardrails(datasets=...).",
                None,
            )
        return Refused.of(request.tool, f"Give dataset_id, and only one of: {', '.join(self._ids)}.")

    def _holds_batch(self, defaults: Any, queries: Any) -> bool:
        if not (isinstance(defaults, dict) and isinstance(queries, list)):
            return False
        own = [query.get("request") if isinstance(query, dict) else None for query in queries]
        # Which side wins the merge is the engine's choice, so both must hold.
        return all(
            isinstance(query, dict) and self._holds(defaults | query) and self._holds(query | defaults)
            for query in own
        )

    def _holds(self, query: dict[str, Any]) -> bool:
        named, sources = query.get("dataset_id"), query.get("sources") or []
        if not (query.keys() <= _QUERY and isinstance(sources, list) and (named or sources)):
            return False
        return (not named or named in self._ids) and all(map(self._holds_source, sources))

    def _holds_source(self, source: Any) -> bool:
        if not isinstance(source, dict) or not source.keys() <= {"name", *_NAMES, *_INLINE}:
            return False
        names = [source[key] for key in _NAMES if source.get(key)]
        if not names and not any(map(source.get, _INLINE)):
            names = [source.get("name")]
        return all(name in self._ids for name in names)
