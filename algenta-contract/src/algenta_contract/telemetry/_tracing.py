"""One OpenTelemetry span for each tool call, by the conventions for MCP clients."""

from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from ..types._calls import Blocked, Failed, Outcome, Refused, Request, Send, Unknown

_propagator = TraceContextTextMapPropagator()  # Not the global one, which would send the baggage too.


def traced(send: Send, address: str) -> Send:
    """A layer that puts each call in a span. The span holds no argument, result or error text."""

    async def layer(request: Request) -> Outcome:
        provider = trace.get_tracer_provider()
        if isinstance(provider, trace.ProxyTracerProvider):  # Nothing is set up.
            return await send(request)
        url = urlsplit(address)
        with _tracer(provider).start_as_current_span(
            f"tools/call {request.tool}",
            kind=trace.SpanKind.CLIENT,
            attributes=_without_blanks(
                {
                    "mcp.method.name": "tools/call",
                    "gen_ai.operation.name": "execute_tool",
                    "gen_ai.tool.name": request.tool,
                    "gen_ai.tool.call.id": request.call_id,
                    "server.address": url.hostname,
                    "server.port": url.port or {"http": 80, "https": 443}.get(url.scheme),
                }
            ),
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            outcome = await send(request)
            failed = isinstance(outcome, Failed | Unknown | Refused)
            ending = {
                "algenta.outcome": outcome.word,
                "algenta.gate": outcome.execution.gate if isinstance(outcome, Blocked) else None,
                "algenta.decision_id": outcome.entry and outcome.entry.decision_id,
                "algenta.run_id": outcome.entry and outcome.entry.run_id,
                "error.type": "tool_error" if failed else None,
            }
            span.set_attributes(_without_blanks(ending))
            if failed:
                span.set_status(trace.StatusCode.ERROR)
            return outcome

    return layer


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
