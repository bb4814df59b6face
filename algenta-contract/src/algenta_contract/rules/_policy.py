"""A profile and its guardrails as a list of rules, applied to the engine's tools and to each call."""

import difflib
import threading
from collections.abc import Collection, Mapping, Sequence

import cachetools
from mcp.types import Tool

from ..config._guardrails import Guardrails
from ..tools import Dataset, define, read_arguments
from ..types._calls import Request
from ..types._errors import ConfigurationError
from ..types._profiles import GATE_BYPASS_TOOLS, PROFILE_TOOLS, ToolProfile
from ._approval import Approval
from ._datasets import Datasets
from ._evidence import Evidence
from ._flags import NoFlags, flag_named
from ._ids import with_safe_ids
from ._limit import MaxExecutions
from ._payload import CallersMetadata, Payload
from ._profile import EVERY_TOOL, NoBypass, Profile
from ._rule import Facts, Rule, Verdict, reshaped
from ._unknown import StopAfterUnknown
from ._urls import NoUrls
from ._webhook import Webhook


class Policy:
    """Decides what is offered, and what is sent.

    Args:
        profile: The profile.
        guardrails: Its limits.
        webhooks: Each destination's URL.
        only: Narrows the profile to these tools.
        for_model: A model writes the calls. Otherwise the application does, and may give URLs and numbers.
    """

    def __init__(
        self,
        profile: ToolProfile,
        guardrails: Guardrails,
        webhooks: Mapping[str, str],
        only: Collection[str] | None = None,
        *,
        for_model: bool = True,
    ) -> None:
        self.profile, self.guardrails, self._only = profile, guardrails, only
        self.webhooks, self.for_model = webhooks, for_model
        if guardrails.require_approval and not for_model:
            raise ConfigurationError(
                "require_approval is for a model's calls. A component cannot wait for it."
            )
        hosts, datasets, most = guardrails.allowed_hosts, guardrails.datasets, guardrails.max_executions
        self._profile = Profile(profile, guardrails, only)
        self.approval = Approval(guardrails.require_approval, show_url=not self.webhooks)
        rules = [
            self._profile,
            NoFlags(),
            for_model and NoBypass(guardrails),
            for_model and NoUrls(hosts),
            datasets is not None and Datasets(datasets, guardrails.include_tools),
            Webhook(self.webhooks, hosts if for_model else None),
            for_model and Payload(guardrails.metadata_schema),
            CallersMetadata(),
            StopAfterUnknown(),
            for_model and guardrails.require_evidence and Evidence(),
            most is not None and MaxExecutions(most),
            self.approval,
        ]
        self._rules = [rule for rule in rules if isinstance(rule, Rule)]
        self._hidden: dict[str, set[str]] = {}
        for tool, names in (item for rule in self._rules for item in rule.hidden.items()):
            self._hidden.setdefault(tool, set()).update(names)
        self.needs_decision = any(rule.needs_decision for rule in self._rules)
        self._offers: cachetools.LRUCache[object, tuple[object, dict[str, Tool]]] = cachetools.LRUCache(64)
        self._lock = threading.Lock()

    def allows(self, name: str) -> bool:
        """Whether one of the seven profile tools is offered, should the engine have it."""
        return self._profile.allows(name)

    def offer(self, listed: Sequence[Tool], datasets: tuple[Dataset, ...] = ()) -> Mapping[str, Tool]:
        """The tools that may be called, by name. The same list gives the same object again."""
        key = id(listed), datasets
        with self._lock:
            if key not in self._offers:
                self._offers[key] = listed, self._offer(listed, datasets)  # Holding the list keeps its id.
            return self._offers[key][1]

    def visible(self, datasets: tuple[Dataset, ...]) -> tuple[Dataset, ...]:
        """Those of the engine's data sets that the model may be told of."""
        if (ids := self.guardrails.datasets) is None:
            return datasets
        known = {dataset.id: dataset for dataset in datasets}
        return tuple(known.get(name) or Dataset(name) for name in ids)

    def strip(self, request: Request) -> Request:
        """The request without the override flags and the hidden arguments, and with a list of those."""
        hidden = self._hidden.get(request.tool, ())
        unwanted = [name for name in request.arguments if name in hidden or flag_named(name)]
        if not unwanted:
            return request
        given = {flag_named(name) or name for name in unwanted if request.arguments[name] is not None}
        return request.sending(**dict.fromkeys(unwanted)).changed(dropped=tuple(sorted(given)))

    def read(self, tool: Tool, request: Request) -> Request:
        """The request with its arguments in the engine's form. Raises `CallRefused`."""
        return request.changed(arguments=with_safe_ids(tool, read_arguments(tool, request.arguments)))

    def check(self, request: Request, facts: Facts, *, ask: bool = True) -> Verdict:
        """The first rule's objection, or the request as it is to be sent. `ask=False` leaves out approval."""
        for rule in (rule for rule in self._rules if ask or rule is not self.approval):
            if not isinstance(verdict := rule.check(request, facts), Request):
                return verdict
            request = verdict
        return request

    def _offer(self, listed: Sequence[Tool], datasets: tuple[Dataset, ...]) -> dict[str, Tool]:
        self._check_names({tool.name for tool in listed})
        offered = {}
        for defined in define([tool for tool in listed if self.allows(tool.name)], datasets):
            hidden = self._hidden.get(defined.name)
            tool: Tool | None = reshaped(defined, without=hidden) if hidden else defined
            for rule in self._rules:
                tool = tool and rule.offer(tool)
            if tool:
                offered[tool.name] = tool
        if withheld := sorted(set(self._only or ()) - offered.keys() - set(self.guardrails.exclude_tools)):
            raise ConfigurationError(
                f"tool_names has {withheld[0]!r}, which the {self.profile!r} profile does not offer. "
                "A tool that `full` withholds needs Guardrails(include_tools=[...])."
            )
        if not offered:
            raise ConfigurationError(
                f"The {self.profile!r} profile has no tools: none of the {len(listed)} that the server lists "
                "is in the profile and outside exclude_tools. Check that the address is an Algenta engine's, "
                "and that no X-Algenta-Product header narrows its list."
            )
        return offered

    def _check_names(self, listed: set[str]) -> None:
        known = listed | PROFILE_TOOLS | GATE_BYPASS_TOOLS
        settings = {
            "exclude_tools": set(self.guardrails.exclude_tools),
            "include_tools": set(self.guardrails.include_tools) - {EVERY_TOOL},
            "tool_names": set(self._only or ()),
        }
        for setting, names in settings.items():
            for name in sorted(names - known):
                hint = "".join(f" Did you mean {m!r}?" for m in difflib.get_close_matches(name, known, n=1))
                raise ConfigurationError(f"{setting} names {name!r}, which the engine lacks.{hint}")
