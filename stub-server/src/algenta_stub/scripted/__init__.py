"""A script that stands in for a model, in no framework's terms.

A step is a call, a list of calls to make at once, or a function from the results so far to either.
`scripted(*steps)` turns the steps into a model. It is in `algenta_stub.scripted.haystack` and in
`algenta_stub.scripted.pydantic_ai`, and only those two modules import a framework.
"""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from .._errors import Json
from .._server import StubServer

KEY = "de_test_0123456789abcdef"
"""A made-up API key."""
HOOK = "https://hooks.example/orders"
"""A made-up webhook."""
SAFE = [{"name": "revenue", "low": 900, "high": 1500}, {"name": "cost", "low": 400, "high": 800}]
"""Variables that pass the default gates."""
RISKY = [{"name": "revenue", "low": 100, "high": 900}, {"name": "cost", "low": 400, "high": 800}]
"""Variables that end in a loss more often than not."""


@dataclass
class Call:
    """A tool call that the model makes."""

    tool: str
    arguments: Json


@dataclass
class Seen:
    """A tool's result as the model reads it."""

    tool: str
    text: str
    signal: Literal["ok", "denied", "error"]

    @property
    def json(self) -> Any:
        """The text, parsed."""
        return json.loads(self.text)


Step = Call | list[Call] | Callable[[list[Seen]], Call | list[Call]]


def calls_of(step: Step, results: Callable[[], list[Seen]]) -> list[Call]:
    """The calls that a step makes. The results so far are read only if it needs them."""
    calls = step(results()) if callable(step) else step
    return calls if isinstance(calls, list) else [calls]


def call(tool: str, /, **arguments: Any) -> Call:
    """Call any tool."""
    return Call(tool, arguments)


def latest(results: Sequence[Seen], tool: str, name: str) -> Any:
    """A field of a tool's last successful result. The tool may have a prefix."""
    for result in reversed(results):
        if result.tool.endswith(tool) and result.signal == "ok":
            return result.json[name]
    raise LookupError(f"The script needs a result of {tool}, but the model has seen only {results}.")


def simulate(variables: list[Json] = SAFE) -> Call:
    """Simulate, with few runs."""
    return call("simulate", variables=variables, n_simulations=200)


def log(confidence: float | None = 0.9, **more: Any) -> Call:
    """Log a decision to restock."""
    return call("log_decision", chosen_action="restock", confidence=confidence, **more)


def log_run(**more: Any) -> Step:
    """Log a decision on the latest simulation."""
    return lambda results: log(run_id=latest(results, "simulate", "run_id"), **more)


def execute(**more: Any) -> Step:
    """Execute the latest decision."""
    return lambda results: execute_id(latest(results, "log_decision", "decision_id"), **more)


def execute_id(decision_id: str, **more: Any) -> Call:
    """Execute a decision, and ask for `HOOK` as its webhook unless `webhook_url` is given."""
    return call("execute_decision", **{"decision_id": decision_id, "webhook_url": HOOK, **more})


def decide(variables: list[Json] = SAFE, **more: Any) -> tuple[Step, Step, Step]:
    """Simulate, log and execute, as a model does with default settings."""
    return simulate(variables), log_run(), execute(webhook_url=None, **more)


def logged(stub: StubServer, confidence: float | None = 0.9, **more: Any) -> str:
    """The id of a decision that is put straight into the engine."""
    request = {"chosen_action": "restock", "confidence": confidence, "risk_p5": 100, **more}
    return str(stub.engine.handle("log_decision", request, stub.engine.api_key)["id"])


def hide_records(stub: StubServer) -> None:
    """Keep a lost write unknown, by refusing every lookup."""
    for tool in ("get_decision", "list_decisions"):
        stub.faults.answer(tool, status=403, times=math.inf)


def text_result(payload: Any, is_error: bool = False) -> Json:
    """An MCP result with one block of text, for `Faults.answer_result`."""
    text = payload if isinstance(payload, str) else json.dumps(payload, indent=2)
    return {"content": [{"type": "text", "text": text}], "isError": is_error}
