"""What a rule is, and what it may know."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
from mcp.types import Tool

from ..types._calls import Pending, Refused, Request
from ..types._entry import LedgerEntry
from ..types._profiles import EXECUTE_DECISION

Verdict = Request | Refused | Pending


class Facts(msgspec.Struct, frozen=True):
    """What the ledger and the engine know that bears on one write. A read has none.

    Attributes:
        scope: Stands for the engine and the key.
        entries: Those of the same simulation, decision, run or request, oldest first.
        basis: For `log_decision`, its simulation. For `execute_decision`, the logging of its decision.
        problem: Why the engine's record could not be read, if it was needed as the basis.
        agent_run: The run that the call counts against. An approved call counts against the one that asked.
    """

    scope: str = ""
    entries: Sequence[LedgerEntry] = ()
    basis: LedgerEntry | None = None
    problem: str = ""
    agent_run: str = ""

    @property
    def executions(self) -> list[LedgerEntry]:
        """The entries of executions that reached a webhook, or may have."""
        ends = ("delivered", "failed", "unknown")
        return [entry for entry in self.entries if entry.tool == EXECUTE_DECISION and entry.outcome in ends]

    def unread(self, request: Request) -> Refused:
        """The refusal of an execution that has no basis."""
        return Refused.of(request, f"The decision could not be read. {self.problem}", None)


class Rule:
    """One limit on what a model is offered and what is sent for it. A rule does no I/O.

    Attributes:
        hidden: For each tool, the arguments that the model is not shown, and that are dropped from its calls.
        needs_decision: `check` reads `facts.basis` for an execution, so it is worth asking the engine for.
    """

    hidden: Mapping[str, Iterable[str]] = {}
    needs_decision = False

    def offer(self, tool: Tool) -> Tool | None:
        """The tool as the model may have it, or `None` to withhold it."""
        return tool

    def check(self, request: Request, facts: Facts) -> Verdict:
        """The request as it may be sent, or why it may not."""
        return request


def reshaped(tool: Tool, *, without: Iterable[str] = (), required: Iterable[str] = (), **added: Any) -> Tool:
    """A copy of a tool with arguments removed, made required or added."""
    gone, schema = set(without), tool.input_schema
    properties = {name: rule for name, rule in schema.get("properties", {}).items() if name not in gone}
    needed = [name for name in dict.fromkeys([*schema.get("required", ()), *required]) if name not in gone]
    rest = {key: value for key, value in schema.items() if key != "required"}
    schema = {**rest, "properties": {**properties, **added}, **({"required": needed} if needed else {})}
    return tool.model_copy(update={"input_schema": schema})
