"""What the outer toolset asks of the inner one, as plain data that a durable engine can store.

A unit rides in the tool's metadata, because a tool call is all that such an engine passes between the two.
"""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from algenta_contract.adapter import Answer, Outcome, Request

UNIT_KEY = "algenta"


@dataclass(frozen=True)
class MakeCall:
    """Make a call. If this process has not got the `mark`, an earlier attempt has taken it."""

    request: Request
    mark: str | None = None
    kind: Literal["call"] = "call"


@dataclass(frozen=True)
class LeaveMark:
    """Leave a mark in this process, and give it. Prefect reuses results, so the run's id keeps two apart."""

    run_id: str
    kind: Literal["mark"] = "mark"


@dataclass(frozen=True)
class RecordAnswer:
    """Record what a person said of a call."""

    request: Request
    answer: Answer
    kind: Literal["answer"] = "answer"


Unit = MakeCall | LeaveMark | RecordAnswer


@cache
def units() -> TypeAdapter[Unit]:
    """Turns a unit into plain data and back."""
    return TypeAdapter(Annotated[Unit, Field(discriminator="kind")])


@cache
def results() -> TypeAdapter[Any]:
    """The same for what a unit gives: an outcome, a mark or nothing."""
    return TypeAdapter(Annotated[Outcome, Field(discriminator="status")] | str | None)
