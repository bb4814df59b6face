"""The stub's scripts, and what the scenarios for both adapters add to them."""

from dataclasses import dataclass, field

from algenta_contract import Guardrails
from algenta_stub.scripted import (
    HOOK,
    KEY,
    RISKY,
    SAFE,
    Call,
    Seen,
    call,
    decide,
    execute,
    execute_id,
    hide_records,
    latest,
    log,
    log_run,
    logged,
    simulate,
    text_result,
)

__all__ = [
    "HOOK",
    "KEY",
    "LOOSE",
    "RISKY",
    "SAFE",
    "Call",
    "Run",
    "Seen",
    "call",
    "decide",
    "execute",
    "execute_id",
    "hide_records",
    "latest",
    "log",
    "log_run",
    "logged",
    "simulate",
    "text_result",
]

LOOSE = Guardrails(require_evidence=False, allowed_hosts=["hooks.example"])
"""Lets a script write the numbers and the URL, for tests of something other than the guardrails."""


@dataclass
class Run:
    results: list = field(default_factory=list)
    outcomes: list = field(default_factory=list)
    offered: dict = field(default_factory=dict)
    messages: list = field(default_factory=list)
    pending: list = field(default_factory=list)
    asked: object = None

    @property
    def signals(self):
        return [result.signal for result in self.results]

    @property
    def last(self):
        return self.results[-1]
