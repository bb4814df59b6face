"""Whether a toolset's settings work. This writes nothing, and never calls or shows a webhook."""

from collections.abc import Callable, Sequence
from typing import Literal

from mcp.types import Tool
from pydantic import BaseModel, ConfigDict, computed_field

from .._gateway import Gateway
from ..config._guardrails import DEFAULT_DESTINATION
from ..engine._client import EngineClient
from ..ledger._queries import list_pauses
from ..pipeline._offers import Offers
from ..rules._webhook import NO_WEBHOOK
from ..types._calls import Data
from ..types._errors import AlgentaError, ConfigurationError, KeyRefused
from ..types._profiles import EXECUTE_DECISION, PROFILE_TOOLS
from ._text import describe_pauses, wrap

Status = Literal["ok", "failed", "skipped"]
_Verdict = tuple[Status, str]

# Listing the tools needs no key. Each of these goes on to the engine, which does.
_KEYED_READS = ("list_decisions", "list_data")
_SWITCHES = {"require_calibration": "Calibration is required.", "allow_reexecution": "Repeats are allowed."}
_NO_LIST: _Verdict = ("skipped", "This needs the engine's list of tools.")


class Finding(BaseModel):
    """What was found of one setting."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    name: str
    """`address`, `key`, `policy`, `profile`, `webhook` or `ledger`; or `settings`, if unreadable."""
    status: Status
    """`ok`, `failed`, or `skipped` if it could not be checked or is not needed."""
    message: str
    """What was found, and what to do about a failure."""

    def __str__(self) -> str:
        return wrap(f"{self.name:<10}{self.status:<9}{self.message}", 19)


class CheckReport(BaseModel):
    """What `check()` found. It holds no secret, and `str()` gives each finding in 80 columns.

    ```python
    if not report.ok:
        sys.exit(str(report))
    ```
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    findings: tuple[Finding, ...]
    """One for each thing that was checked."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        """Whether nothing failed."""
        return all(finding.status != "failed" for finding in self.findings)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))


def _build_report(**verdicts: _Verdict) -> CheckReport:
    """A report with these findings, in order."""
    findings = (Finding(name=name, status=status, message=text) for name, (status, text) in verdicts.items())
    return CheckReport(findings=tuple(findings))


async def check(build: Callable[[], Gateway]) -> CheckReport:
    """Whether the gateway that `build` gives works. A setting that it refuses is a finding too."""
    try:
        gateway = build()
    except ConfigurationError as error:
        return _build_report(settings=("failed", str(error)))
    return await gateway.perform(_check_each(gateway))


async def _check_each(gateway: Gateway) -> CheckReport:
    """Check each setting, also after another has failed."""
    client = gateway.client
    address: _Verdict
    key = policy = profile = _NO_LIST
    try:
        listed = await client.sender.list_tools(refresh=True)
    except KeyRefused as error:
        address, key = ("ok", f"{gateway.sender.address} answers."), ("failed", str(error))
    except AlgentaError as error:
        address = "failed", str(error)
    else:
        address = "ok", f"{gateway.sender.address} lists {len(listed)} tools."
        key, profile = await _key(client, listed), _profile(gateway.offers, listed)
        policy = await _policy(client) if key[0] != "failed" else ("skipped", "This needs a key that works.")
    local = {"webhook": _webhook(gateway.offers), "ledger": await _ledger(gateway)}
    return _build_report(address=address, key=key, policy=policy, profile=profile, **local)


async def _key(client: EngineClient, listed: Sequence[Tool]) -> _Verdict:
    names = {tool.name for tool in listed}
    if not (tool := next((name for name in _KEYED_READS if name in names), None)):
        return "skipped", f"The server lists neither {' nor '.join(_KEYED_READS)}, with which it is checked."
    outcome = await client.read(tool, {"limit": 1})
    return ("ok", "The engine allowed a read.") if isinstance(outcome, Data) else ("failed", outcome.text)


async def _policy(client: EngineClient) -> _Verdict:
    """The gates' thresholds. A key can place orders although it may not read them."""
    match outcome := await client.read("get_execution_policy", {}):
        case Data(value={"min_confidence": int() | float() as confidence} as policy):
            text = f"Confidence must be at least {confidence:g}."
            if isinstance(floor := policy.get("risk_floor"), int | float):
                text += f" The worst 5% may lose {floor:,.15g}."
            else:
                text += " No risk floor."
            return "ok", " ".join([text, *(words for name, words in _SWITCHES.items() if policy.get(name))])
    return "skipped", f"The gates' thresholds could not be read. {outcome.text[:300]}"


def _profile(offers: Offers, listed: Sequence[Tool]) -> _Verdict:
    policy = offers.policy
    try:
        offered = offers.build(listed)
    except AlgentaError as error:
        return "failed", str(error)
    if missing := sorted(filter(policy.allows, PROFILE_TOOLS - {tool.name for tool in listed})):
        return "failed", (
            f"The server does not list {', '.join(missing)}, of the {policy.profile!r} profile. Check that "
            "no X-Algenta-Product header narrows its list, or name them in exclude_tools."
        )
    is_short = offered.keys() <= PROFILE_TOOLS.union(offers.actions)
    tools = ", ".join(offered) if is_short else f"{len(offered)} tools"
    return "ok", f"{policy.profile!r} offers {tools}."


def _webhook(offers: Offers) -> _Verdict:
    policy = offers.policy
    if policy.webhooks:
        names = "" if [*policy.webhooks] == [DEFAULT_DESTINATION] else f" for {', '.join(policy.webhooks)}"
        return "ok", f"A valid URL is set{names}. It was not called."
    if not any(map(policy.allows, (EXECUTE_DECISION, *offers.actions))):
        return "skipped", f"None is set, and none is needed without {EXECUTE_DECISION}."
    if hosts := policy.guardrails.allowed_hosts:
        return "ok", f"The model may write a URL on {', '.join(hosts)}."
    return "failed", NO_WEBHOOK


async def _ledger(gateway: Gateway) -> _Verdict:
    if not gateway.store.database.path:
        return "ok", "It is in memory, and ends with the process."
    store, timeout = gateway.store, gateway.timeout
    try:
        if not await store.probe(timeout):
            return "ok", "It has no tables yet. The first write makes them."
        # Reading an older ledger would migrate it, under the workers of the release before.
        paused = await store.read(list_pauses, timeout) if store.is_ready else None
    except AlgentaError as error:
        return "failed", str(error)
    return "ok", f"Its database can be written. {describe_pauses(paused or ())}"
