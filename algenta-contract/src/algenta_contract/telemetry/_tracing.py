"""One OpenTelemetry span for each tool call, by the conventions for MCP clients."""

import re
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from ..types._calls import Blocked, Failed, Outcome, Refused, Request, Unknown
from ..types._spans import wire_attributes

_RPC_CODE = re.compile(r"-\d+")
_propagator = TraceContextTextMapPropagator()  # Not the global one, which would send the baggage too.
_framework_tracer: ContextVar[trace.Tracer | None] = ContextVar("algenta_framework_tracer", default=None)


@contextmanager
def under_tool_span(tracer: trace.Tracer) -> Iterator[None]:
    """Tell the calls in a block that a framework traces the tool's execution with this tracer.

    Their spans then use it too, since it may not be the global one. They leave `execute_tool` to the
    framework's span, or a backend would count each call twice. A no-op tracer changes nothing.
    """
    token = _framework_tracer.set(None if isinstance(tracer, trace.NoOpTracer) else tracer)
    try:
        yield
    finally:
        _framework_tracer.reset(token)


async def traced(request: Request, address: str, work: Awaitable[Outcome]) -> Outcome:
    """Await a call in its span. The span holds no argument, result or error text."""
    provider, framework_tracer = trace.get_tracer_provider(), _framework_tracer.get()
    if not framework_tracer and isinstance(provider, trace.ProxyTracerProvider):  # Nothing is set up.
        return await work
    url = urlsplit(address)
    attributes = {
        "mcp.method.name": "tools/call",
        "gen_ai.operation.name": None if framework_tracer else "execute_tool",
        "gen_ai.tool.name": request.tool,
        "gen_ai.tool.call.id": request.call_id,
        "network.transport": url.hostname and "tcp",
        "server.address": url.hostname,
        "server.port": url.port or {"http": 80, "https": 443}.get(url.scheme),
    }
    with (framework_tracer or _tracer(provider)).start_as_current_span(
        f"tools/call {request.tool}",
        kind=trace.SpanKind.CLIENT,
        attributes=_without_blanks(attributes),
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        wire: dict[str, str] = {}
        token = wire_attributes.set(wire)
        try:
            outcome = await work
        finally:
            wire_attributes.reset(token)
        error_type = _error_type(outcome, wire.get("error.type"))
        ending = {
            "algenta.outcome": outcome.status,
            "algenta.gate": outcome.execution.gate if isinstance(outcome, Blocked) else None,
            "algenta.order_id": outcome.order and outcome.order.id,
            "algenta.decision_id": outcome.entry and outcome.entry.decision_id,
            "algenta.run_id": outcome.entry and outcome.entry.run_id,
            "error.type": error_type,
            "rpc.response.status_code": error_type if _RPC_CODE.fullmatch(error_type or "") else None,
        }
        span.set_attributes(_without_blanks(wire | ending))
        if error_type:
            span.set_status(trace.StatusCode.ERROR)
        return outcome


def _error_type(outcome: Outcome, wire_error: str | None) -> str | None:
    """Why a call failed. `None` if it did not, even if a request on its way did."""
    if not isinstance(outcome, Failed | Unknown | Refused):
        return None
    if wire_error or isinstance(outcome, Refused):
        return wire_error or "refused"
    return "configuration_error" if outcome.recoverable_by == "developer" else "tool_error"


def trace_meta() -> dict[str, str]:
    """The `_meta` entries that carry the present trace to the engine."""
    carrier: dict[str, str] = {}
    _propagator.inject(carrier)
    return carrier


def trace_id() -> str | None:
    """The present trace's id."""
    context = trace.get_current_span().get_span_context()
    return trace.format_trace_id(context.trace_id) if context.is_valid else None


@lru_cache(maxsize=1)
def _tracer(provider: trace.TracerProvider) -> trace.Tracer:
    return provider.get_tracer("algenta_contract")


def _without_blanks(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}
