"""A model names no URL, except on the hosts that the application allows."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from mcp.types import Tool

from ..config._checks import HOST
from ..types._calls import Refused, Request
from ..types._profiles import EXECUTE_DECISION
from ._rule import Rule, Verdict

# Only the form that all parsers agree on: ASCII, with no login, backslash, space or fragment.
_PLAIN_URL = re.compile(
    rf"https?://(?P<host>{HOST})(?P<port>:\d{{1,5}})?(?:[/?][\w.~!$&'()*+,;=:%/?-]*)?", re.ASCII | re.I
)
_NAMES_A_URL = re.compile(r"(.*_)?url", re.IGNORECASE)
# These hold the user's own rows, where a column may be called url. The engine fetches none of them.
_USER_DATA = frozenset({"records", "metadata", "customer_metadata", "documents", "variables"})


def allowed_host(url: object, hosts: Iterable[str]) -> str | None:
    """A URL's host, if the URL is plain and the host is one of these."""
    if not (match := _PLAIN_URL.fullmatch(url) if isinstance(url, str) else None):
        return None
    host = match["host"].lower()
    port = match["port"] or (":443" if match[0].lower().startswith("https") else ":80")
    return host if {host, host + port}.intersection(hosts) else None


def url_advice(name: str, hosts: Iterable[str]) -> str:
    """What to tell a model whose URL was refused."""
    if listed := ", ".join(hosts):
        return f"{name} must be a plain http(s) URL, with no login or fragment, on one of: {listed}."
    return f"This application lets you name no URL. Leave {name} out."


class NoUrls(Rule):
    """Hides and refuses URL arguments at any depth. The webhook's is `Webhook`'s concern."""

    def __init__(self, hosts: Iterable[str]) -> None:
        self._hosts = tuple(hosts)

    def offer(self, tool: Tool) -> Tool:
        if self._hosts or tool.name == EXECUTE_DECISION:
            return tool
        return tool.model_copy(update={"input_schema": _without_urls(tool.input_schema)})

    def check(self, request: Request) -> Verdict:
        if request.tool != EXECUTE_DECISION:
            for name, url in _urls_in(request.arguments):
                if not allowed_host(url, self._hosts):
                    return Refused.of(request.tool, url_advice(name, self._hosts))
        return request


def _urls_in(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list):
        for item in value:
            yield from _urls_in(item)
    elif isinstance(value, dict):
        for name, item in value.items():
            if item and _NAMES_A_URL.fullmatch(name):
                yield name, item
            elif name not in _USER_DATA:
                yield from _urls_in(item)


def _without_urls(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    if "items" in schema:
        return {**schema, "items": _without_urls(schema["items"])}
    if "properties" not in schema:
        return schema
    kept = {
        name: rule if name in _USER_DATA else _without_urls(rule)
        for name, rule in schema["properties"].items()
        if name in schema.get("required", ()) or not _NAMES_A_URL.fullmatch(name)
    }
    return {**schema, "properties": kept}
