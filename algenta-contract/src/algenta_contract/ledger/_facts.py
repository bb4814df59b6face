"""Gathering what the rules need to know about a write."""

from collections.abc import Sequence

from ..engine._lookup import Read
from ..rules import Facts, has_gated_numbers
from ..types._calls import Data, Failed, Request
from ..types._entry import LedgerEntry
from ..types._errors import ConfigurationError
from ..types._profiles import EXECUTE_DECISION, LOG_DECISION, SIMULATE
from ._entries import entry_of_record
from ._ledger import Ledger
from ._store import Where


async def gather(ledger: Ledger, scope: str, request: Request, read: Read | None) -> Facts:
    """The facts in the ledger and the run. With `read`, a decision that they lack comes from the engine."""
    tool, run = request.tool, request.run
    subject = {LOG_DECISION: "run_id", EXECUTE_DECISION: "decision_id"}.get(tool, "")
    name = request.arguments.get(subject)
    wheres: list[Where] = [{"claim": claim} for claim in request.claims]
    wheres += [{"scope": scope, subject: name}] if name else []
    agent_run = run.id
    if request.approval:
        asked = await ledger.read({"id": request.approval.id})
        agent_run = next((entry.agent_run for entry in asked if entry.agent_run), agent_run)
    if tool == EXECUTE_DECISION:
        counted = [{"agent_run": one} for one in {run.id, agent_run}]
        counted += [{"request_id": request.caller.request_id}] if request.caller.request_id else []
        wheres += [{**where, "scope": scope, "tool": tool} for where in counted]
        wheres += [{"agent_run": run.id, "scope": scope, "tool": SIMULATE}] if read else []

    # Another worker may have written the run's own entries, to a ledger that this one cannot see.
    own = {entry.id: entry for entry in run.entries if entry.scope == scope}
    stored = {entry.id: entry for entry in await ledger.read(*wheres)}
    unfinished = [key for key, entry in stored.items() if entry.deadline and key in own]
    entries = sorted(
        ({**own, **stored} | {key: own[key] for key in unfinished}).values(), key=lambda e: e.sent_at
    )

    basis = _latest(entries, SIMULATE if tool == LOG_DECISION else LOG_DECISION, subject, name)
    problem = ""
    if tool == EXECUTE_DECISION and read and not (basis and has_gated_numbers(basis)):
        match await read("get_decision", {"decision_id": name}):
            case Data(value=dict(record)):
                basis = entry_of_record(record)
            case Failed(fixer="developer", text=text):
                raise ConfigurationError(text)
            case other:
                basis, problem = None, other.text[:500]
    return Facts(scope, entries, basis, problem, agent_run)


def _latest(entries: Sequence[LedgerEntry], tool: str, subject: str, name: str | None) -> LedgerEntry | None:
    """An engine that was reset can give an id again."""
    named = (entry for entry in reversed(entries) if name and getattr(entry, subject) == name)
    return next((entry for entry in named if entry.tool == tool and entry.outcome == "ok"), None)
