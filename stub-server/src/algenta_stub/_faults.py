"""Faults that a test orders, to be played on the requests that come next."""

import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ._errors import Json


@dataclass(frozen=True)
class Request:
    """An HTTP request that the stub received, whether or not it then reached the engine.

    Attributes:
        method: The MCP method, such as `tools/call`, or the REST verb.
        tool: The tool that is called, or that the REST route serves.
        arguments: The tool's arguments, or the REST body.
        target: The path and the query.
        headers: With names in lower case.
        meta: A tool call's `_meta`, which carries the trace.
    """

    method: str
    tool: str | None
    arguments: Json
    target: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    rpc_id: Any = field(default=None, repr=False)
    meta: Json = field(default_factory=dict, repr=False)


DISCOVERY = ("get_me", "list_data", "get_data_schema")
"""An adapter calls these by itself, at times that no test chooses. So they count only when named."""

Match = str | Callable[[Request], bool] | None
"""A tool's name, an MCP method, or a test of the request. `None` is any tool call but `DISCOVERY`."""


@dataclass
class Fault:
    """An ordered fault.

    Attributes:
        reached: Set once a request has met the fault, and the engine has acted if it is to.
        release: Set it to end a delay early.
    """

    kind: Literal["lose", "cut", "delay", "answer"]
    on: Match
    times: float
    act: bool = True
    seconds: float = 0
    status: int = 200
    body: Callable[[Request], bytes] = lambda _: b""
    headers: Mapping[str, str] = field(default_factory=dict)
    reached: threading.Event = field(default_factory=threading.Event)
    release: threading.Event = field(default_factory=threading.Event)

    def matches(self, request: Request) -> bool:
        """Whether the fault is meant for this request."""
        if callable(self.on):
            return self.on(request)
        if self.on is None:
            return request.tool not in (None, *DISCOVERY)
        return self.on in (request.tool, request.method)


class Faults:
    """Each method orders a fault for the next `times` requests that match `on`. `math.inf` is all."""

    def __init__(self) -> None:
        self._ordered: list[Fault] = []

    def lose_reply(self, on: Match = None, *, times: float = 1) -> Fault:
        """Act, then close the connection without a word."""
        return self._order(Fault("lose", on, times))

    def cut_reply(self, on: Match = None, *, times: float = 1) -> Fault:
        """Act, then close the connection halfway through the reply."""
        return self._order(Fault("cut", on, times))

    def delay_reply(self, on: Match = None, *, seconds: float, times: float = 1) -> Fault:
        """Act, then hold the reply back."""
        return self._order(Fault("delay", on, times, seconds=seconds))

    def answer(
        self,
        on: Match = None,
        *,
        status: int,
        body: str | Callable[[Request], str] = "",
        headers: Mapping[str, str] | None = None,
        after_acting: bool = False,
        times: float = 1,
    ) -> Fault:
        """Answer with this status and body, as a gateway might, with or without the engine acting first."""

        def encoded(request: Request) -> bytes:
            return (body(request) if callable(body) else body).encode()

        fault = Fault("answer", on, times, after_acting, status=status, body=encoded, headers=headers or {})
        return self._order(fault)

    def answer_result(self, on: Match = None, *, result: Json, times: float = 1) -> Fault:
        """Answer an MCP request with this result, such as a form that another release sends."""
        return self.answer(
            on,
            status=200,
            body=lambda request: json.dumps({"jsonrpc": "2.0", "id": request.rpc_id, "result": result}),
            headers={"content-type": "application/json"},
            times=times,
        )

    def clear(self) -> None:
        """Cancel what is still ordered, and end the delays."""
        ordered, self._ordered = self._ordered, []
        for fault in ordered:
            fault.release.set()

    def take(self, request: Request) -> Fault | None:
        """The first fault that is due for a request."""
        for fault in self._ordered:
            if fault.times > 0 and fault.matches(request):
                fault.times -= 1
                return fault
        return None

    def _order(self, fault: Fault) -> Fault:
        self._ordered.append(fault)
        return fault
