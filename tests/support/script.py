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
    "order_of",
    "simulate",
    "text_result",
]

LOOSE = Guardrails(require_evidence=False, allowed_hosts=["hooks.example"])
"""Lets a script write the numbers and the URL, for tests of something other than the guardrails."""


def order_of(words, variables=SAFE, **more):
    """Like `decide`, with the model's own words for the action."""

    def log_in_words(results):
        return call("log_decision", chosen_action=words, run_id=latest(results, "simulate", "run_id"))

    return simulate(variables), log_in_words, execute(webhook_url=None, **more)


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
