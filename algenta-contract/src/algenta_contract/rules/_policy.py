"""A profile and its guardrails as a list of rules, applied to the engine's tools and to each call."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from mcp.types import Tool

from ..config._guardrails import Guardrails
from ..config._settings import Settings
from ..types._calls import Request
from ..types._errors import ConfigurationError
from ..types._profiles import GATE_BYPASS_TOOLS, PROFILE_TOOLS
from ._allowed_datasets import Datasets
from ._evidence import EvidenceOnly
from ._flags import NoFlags, flag_named
from ._payload import Payload
from ._profile import EVERY_TOOL, NoBypass, Profile
from ._rule import Verdict, reshape
from ._urls import NoUrls
from ._webhook import Webhook


class Policy:
    """Decides what is offered, and in what form a call may go on.

    Args:
        guardrails: Those in force, which a `Caller` may have changed from the settings' own.
        webhooks: Each destination's URL.
        actions: The names of the declared actions.
    """

    def __init__(
        self,
        settings: Settings,
        guardrails: Guardrails,
        webhooks: Mapping[str, str],
        actions: Collection[str],
    ) -> None:
        self.profile, self.for_model, self._only = settings.profile, settings.for_model, settings.tool_names
        self.guardrails, self.webhooks, self._actions = guardrails, webhooks, actions
        for_model = self.for_model
        if guardrails.require_approval and not for_model:
            raise ConfigurationError(
                "require_approval is for a model's calls. A component cannot wait for it."
            )
        hosts, datasets = guardrails.allowed_hosts, guardrails.datasets
        self.allows = Profile(settings, guardrails, actions).allows
        webhook = Webhook(self.webhooks, hosts if for_model else None)
        self.route = webhook.route
        rules = [
            NoFlags(),
            NoBypass(guardrails) if for_model else None,
            NoUrls(hosts) if for_model else None,
            None if datasets is None else Datasets(datasets, guardrails.include_tools),
            webhook,
            Payload(guardrails.metadata_schema) if for_model else None,
            EvidenceOnly() if for_model and guardrails.require_evidence else None,
        ]
        self._rules = [rule for rule in rules if rule]
        self._hidden: dict[str, set[str]] = {}
        for rule in self._rules:
            for tool, names in rule.hidden.items():
                self._hidden.setdefault(tool, set()).update(names)

    def strip(self, request: Request) -> Request:
        """The request without the override flags and the hidden arguments, and with a list of those."""
        hidden = self._hidden.get(request.tool, ())
        unwanted = [name for name in request.arguments if name in hidden or flag_named(name)]
        if not unwanted:
            return request
        given = {flag_named(name) or name for name in unwanted if request.arguments[name] is not None}
        kept = {name: value for name, value in request.arguments.items() if name not in unwanted}
        return replace(request, arguments=kept, dropped=tuple(sorted(given)))

    def check(self, request: Request) -> Verdict:
        """The first rule's objection, or the request as it may go on."""
        for rule in self._rules:
            if not isinstance(verdict := rule.check(request), Request):
                return verdict
            request = verdict
        return request

    def offer(self, allowed: Sequence[Tool], listed: set[str]) -> dict[str, Tool]:
        """The allowed tools as the rules leave them. An action is the application's own, and stays as it is.

        Args:
            listed: The names of all of the engine's tools.
        """
        self._check_names(listed)
        offered = {}
        for defined in allowed:
            hidden = self._hidden.get(defined.name)
            tool: Tool | None = reshape(defined, without=hidden) if hidden else defined
            if defined.name not in self._actions:
                for rule in self._rules:
                    tool = rule.offer(tool) if tool else None
            if tool:
                offered[tool.name] = tool
        if withheld := sorted(set(self._only or ()) - offered.keys() - set(self.guardrails.exclude_tools)):
            raise ConfigurationError(
                f"tool_names has {withheld[0]!r}, which the {self.profile!r} profile does not offer. "
                "A tool that is withheld needs Guardrails(include_tools=[...])."
            )
        if not offered:
            raise ConfigurationError(
                f"The {self.profile!r} profile has no tools: none of the {len(listed)} that the server lists "
                "is in the profile and outside exclude_tools. Check that the address is an Algenta engine's, "
                "and that no X-Algenta-Product header narrows its list."
            )
        return offered

    def _check_names(self, listed: set[str]) -> None:
        if taken := listed.intersection(self._actions):
            raise ConfigurationError(f"The engine has a tool named {min(taken)} too. Use @action(name=...).")
        known = listed.union(PROFILE_TOOLS, GATE_BYPASS_TOOLS, self._actions)
        settings = {
            "exclude_tools": set(self.guardrails.exclude_tools),
            "include_tools": set(self.guardrails.include_tools) - {EVERY_TOOL},
            "tool_names": set(self._only or ()),
        }
        for setting, names in settings.items():
            if name := min(names - known, default=None):
                hint = "".join(f" Did you mean {m!r}?" for m in difflib.get_close_matches(name, known, n=1))
                raise ConfigurationError(f"{setting} names {name!r}, which the engine lacks.{hint}")
