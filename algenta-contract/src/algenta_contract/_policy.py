"""A profile and its guardrails, applied to the engine's tools and to the model's arguments."""

import difflib
import re
from collections.abc import Mapping, Sequence
from typing import Any

import httpx2
from mcp.types import Tool

from ._arguments import as_sent
from ._errors import CallRefused, ConfigurationError
from ._evidence import NUMBER_SOURCES, Evidence
from ._guardrails import Guardrails, check_guardrails
from ._profiles import (
    EXECUTE_DECISION,
    GATE_BYPASS_TOOLS,
    LOG_DECISION,
    PROFILE_TOOLS,
    SIMULATE,
    ToolProfile,
    tools_of,
)
from ._schemas import as_offered

_TOKEN = re.compile(r"(?=.*[\dA-Z]).{12,}")  # Long, and not a plain word that the user's data could hold.


class Policy:
    """Decides what the model is offered, and what is sent for it."""

    def __init__(self, profile: ToolProfile, guardrails: Guardrails | None = None) -> None:
        check_guardrails(guardrails)
        self.profile, self.guardrails = profile, guardrails
        guardrails = guardrails or Guardrails()
        self.webhook_url = guardrails.resolve_webhook_url()
        self.secrets = _parts_of(self.webhook_url) if self.webhook_url else ()
        self._names = tools_of(profile)
        self._excluded = frozenset(guardrails.exclude_tools)
        self._require_evidence = guardrails.require_evidence
        self._last_offer: tuple[Sequence[Tool], dict[str, Tool]] | None = None
        if self.needs_evidence(LOG_DECISION) and not self.allows(SIMULATE):
            raise ConfigurationError("require_evidence needs simulate, which exclude_tools takes away.")

    def allows(self, tool: str) -> bool:
        """Whether the model may call a tool, should the engine have it."""
        return (self._names is None or tool in self._names) and tool not in self._excluded

    def needs_evidence(self, tool: str) -> bool:
        """Whether a call to this tool must come with `find_evidence`'s answer."""
        return self._require_evidence and tool == LOG_DECISION and self.allows(tool)

    def offer(self, listed: Sequence[Tool]) -> Mapping[str, Tool]:
        """The model's tools, by name. The same list gives the same object again."""
        if (last := self._last_offer) and last[0] is listed:
            return last[1]
        known = {tool.name for tool in listed} | PROFILE_TOOLS | GATE_BYPASS_TOOLS
        if misspelt := sorted(self._excluded - known):
            hint = "".join(
                f" Did you mean {m!r}?" for m in difflib.get_close_matches(misspelt[0], known, n=1)
            )
            raise ConfigurationError(f"exclude_tools names {misspelt[0]!r}, which the engine lacks.{hint}")
        fixed = self.webhook_url is not None
        offered = {
            tool.name: as_offered(tool, fixed_webhook=fixed, require_evidence=self._require_evidence)
            for tool in listed
            if self.allows(tool.name)
        }
        if not offered:
            raise ConfigurationError(
                f"The {self.profile!r} profile has no tools: none of the {len(listed)} that the server lists "
                "is in the profile and outside exclude_tools. Check that the address is an Algenta engine's, "
                "and that no X-Algenta-Product header narrows its list."
            )
        self._last_offer = listed, offered
        return offered

    def admit(self, tool: Tool, arguments: Mapping[str, Any], evidence: Evidence | None) -> dict[str, Any]:
        """The arguments to send for a call to an offered tool."""
        if self.needs_evidence(tool.name):
            if evidence is None or "numbers" not in evidence:
                problem = (evidence or {}).get("problem", "There is no conversation to take evidence from.")
                raise CallRefused(
                    f"{problem} Call simulate for this action, then pass the run_id it returns."
                )
            words = {name: value for name, value in arguments.items() if name not in NUMBER_SOURCES}
            arguments = {**words, **evidence["numbers"]}
        elif self.webhook_url is not None and tool.name == EXECUTE_DECISION:
            arguments = {**arguments, "webhook_url": self.webhook_url}
        return as_sent(arguments, tool.input_schema)


def _parts_of(webhook_url: str) -> tuple[str, ...]:
    """The URL as given and as an engine may normalize it, and the parts where a secret would be."""
    url = httpx2.URL(webhook_url)
    tokens = [part for part in (*url.path.split("/"), *url.params.values()) if _TOKEN.fullmatch(part)]
    target = url.raw_path.decode() if len(url.raw_path) >= 20 else ""
    return webhook_url, str(url), target, url.query.decode(), url.password, *tokens
