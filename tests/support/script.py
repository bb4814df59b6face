"""A model's script, in no framework's terms.

A step is a call, a list of calls to make at once, or a function from the results so far to either.
"""

import json
import math
from dataclasses import dataclass, field

from algenta_contract import Guardrails

KEY = "de_test_0123456789abcdef"
HOOK = "https://hooks.example/orders"
LOOSE = Guardrails(require_evidence=False, allowed_hosts=["hooks.example"])
"""Lets a script write the numbers and the URL, for tests of something other than the guardrails."""
SAFE = [{"name": "revenue", "low": 900, "high": 1500}, {"name": "cost", "low": 400, "high": 800}]
RISKY = [{"name": "revenue", "low": 100, "high": 900}, {"name": "cost", "low": 400, "high": 800}]


@dataclass
class Call:
    tool: str
    arguments: dict


@dataclass
class Seen:
    """A tool's result as the model reads it. `signal` is ok, denied or error."""

    tool: str
    text: str
    signal: str

    @property
    def json(self):
        return json.loads(self.text)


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


def calls_of(step, results):
    step = step(results()) if callable(step) else step
    return step if isinstance(step, list) else [step]


def call(tool, /, **arguments):
    return Call(tool, arguments)


def simulate(variables=SAFE):
    return call("simulate", variables=variables, n_simulations=200)


def log(confidence=0.9, **more):
    return call("log_decision", chosen_action="restock", confidence=confidence, **more)


def latest(results, tool, name):
    return next(r.json[name] for r in reversed(results) if r.tool.endswith(tool) and r.signal == "ok")


def log_run(**more):
    """Log a decision on the latest simulation."""
    return lambda results: log(run_id=latest(results, "simulate", "run_id"), **more)


def execute(**more):
    """Execute the latest decision."""
    return lambda results: execute_id(latest(results, "log_decision", "decision_id"), **more)


def execute_id(decision_id, **more):
    return call("execute_decision", **{"decision_id": decision_id, "webhook_url": HOOK, **more})


def decide(variables=SAFE, **more):
    """Simulate, log and execute, as a model does with default settings."""
    return simulate(variables), log_run(), execute(webhook_url=None, **more)


def logged(stub, confidence=0.9, **more):
    """The id of a decision that is put straight into the engine."""
    request = {"chosen_action": "restock", "confidence": confidence, "risk_p5": 100, **more}
    return stub.engine.handle("log_decision", request, stub.engine.api_key)["id"]


def hide_records(stub):
    """Keep a lost write unknown, by refusing every lookup."""
    for tool in ("get_decision", "list_decisions"):
        stub.faults.answer(tool, status=403, times=math.inf)


def text_result(payload, is_error=False):
    text = payload if isinstance(payload, str) else json.dumps(payload, indent=2)
    return {"content": [{"type": "text", "text": text}], "isError": is_error}
