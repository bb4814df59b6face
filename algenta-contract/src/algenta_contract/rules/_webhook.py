"""The application decides where an execution goes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import httpx2
from mcp.types import Tool

from ..config._guardrails import DEFAULT_DESTINATION, WEBHOOK_VARIABLE
from ..types._calls import Refused, Request
from ..types._profiles import EXECUTE_DECISION
from ._rule import Rule, Verdict, reshape
from ._urls import allowed_host, url_advice

NO_WEBHOOK = (
    f"No webhook is set. Set {WEBHOOK_VARIABLE}, or pass Guardrails(webhook_url=...) or "
    "Guardrails(webhook_url_env=...). To let the model write the URL, pass Guardrails(allowed_hosts=[...])."
)


class Webhook(Rule):
    """Fills in the webhook, and refuses a call that names another.

    Args:
        urls: The application's webhooks, by name.
        hosts: With no such webhook, the hosts on which the call may name one. `None` is any.
    """

    def __init__(self, urls: Mapping[str, str], hosts: Iterable[str] | None) -> None:
        self._urls, self._hosts = urls, None if hosts is None else tuple(hosts)

    def offer(self, tool: Tool) -> Tool:
        if tool.name != EXECUTE_DECISION:
            return tool
        if not self._urls and self._hosts:
            url = {"type": "string", "description": f"A URL on one of: {', '.join(self._hosts)}."}
            return reshape(tool, required=["webhook_url"], webhook_url=url)
        if self._urls.keys() <= {DEFAULT_DESTINATION}:
            return reshape(tool, without=["webhook_url"])
        choice = {"type": "string", "enum": list(self._urls)}
        return reshape(tool, without=["webhook_url"], required=["destination"], destination=choice)

    def check(self, request: Request) -> Verdict:
        if request.tool != EXECUTE_DECISION:
            return request
        url = str(request.arguments.get("webhook_url") or "").strip()
        name = str(request.arguments.get("destination") or "").strip()
        if not self._urls:
            return self._with_own_url(request, url)
        if not name and len(self._urls) == 1:
            [name] = self._urls
        if name not in self._urls:
            return Refused.of(request.tool, f"destination must be one of: {', '.join(self._urls)}.")
        if url and url != self._urls[name]:
            return Refused.of(request.tool, "The application sets the webhook. Leave webhook_url out.")
        return replace(
            request.with_arguments(webhook_url=self._urls[name], destination=None), destination=name
        )

    def route(self, request: Request, destination: str | None) -> Verdict:
        """A declared action's call, with its webhook as its only argument. No model chooses that."""
        name = destination or (next(iter(self._urls)) if len(self._urls) == 1 else DEFAULT_DESTINATION)
        if name in self._urls:
            return replace(request, arguments={"webhook_url": self._urls[name]}, destination=name)
        advice = f"Give @action(destination=...) one of the names in webhooks: {', '.join(self._urls)}."
        return Refused.of(request.tool, advice if self._urls else NO_WEBHOOK, "developer")

    def _with_own_url(self, request: Request, url: str) -> Verdict:
        if self._hosts is None:
            if not (host := _host_of(url)):
                return Refused.of(
                    request.tool, f"Give an http(s) URL as webhook_url, or set {WEBHOOK_VARIABLE}."
                )
        elif not self._hosts:
            return Refused.of(request.tool, NO_WEBHOOK, "developer")
        elif not (host := allowed_host(url, self._hosts)):
            return Refused.of(request.tool, url_advice("webhook_url", self._hosts))
        return replace(request.with_arguments(webhook_url=url, destination=None), destination=host)


def _host_of(url: str) -> str | None:
    try:
        return httpx2.URL(url).host
    except (httpx2.InvalidURL, UnicodeError):
        return None
