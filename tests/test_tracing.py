"""Each call is a span, and its trace reaches the engine, the audit log and the ledger."""

import json

import pytest
from opentelemetry import baggage, context, trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from algenta_contract import Caller
from support.script import HOOK, KEY, RISKY, decide, execute_id, text_result


@pytest.fixture
def spans(monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)  # The real one can be set only once.
    return lambda: [
        s for s in exporter.get_finished_spans() if s.instrumentation_scope.name == "algenta_contract"
    ]


def test_a_call_is_a_client_span_of_the_users_trace(guarded, stub, spans, caplog):
    caplog.set_level("INFO", "algenta.audit")
    driver = guarded()
    with trace.get_tracer("app").start_as_current_span("request") as root:
        driver.run(*decide(RISKY), caller=Caller(user="ada lovelace", request_id="r-1"))

    trace_id, span = trace.format_trace_id(root.context.trace_id), spans()[-1]
    assert [s.name for s in spans()] == [
        f"tools/call {t}" for t in ("simulate", "log_decision", "execute_decision")
    ]
    assert (span.kind, span.context.trace_id) == (trace.SpanKind.CLIENT, root.context.trace_id)
    assert (
        span.attributes.items()
        >= {
            "mcp.method.name": "tools/call",
            "gen_ai.tool.name": "execute_decision",
            "server.port": stub.port,
            "algenta.outcome": "blocked",
            "algenta.gate": "confidence",
            "algenta.decision_id": "dec_0001",
        }.items()
    )
    assert {entry.trace_id for entry in driver.toolset.ledger.find()} == {trace_id}
    records = [record for record in caplog.records if record.name == "algenta.audit"]
    assert {(r.trace_id, r.user, r.request_id, r.run_id) for r in records} == {
        (trace_id, "ada\\x20lovelace", "r-1", "run_0001")
    }


def test_the_engine_gets_the_traceparent_and_no_baggage(guarded, stub, spans):
    token = context.attach(baggage.set_baggage("session", "private"))
    guarded().run(*decide())
    context.detach(token)

    meta, span = stub.requests[-1].meta, spans()[-1].context
    assert meta["traceparent"].startswith(f"00-{span.trace_id:032x}-{span.span_id:016x}")
    assert "private" not in json.dumps(meta)


def test_no_span_holds_a_key_or_a_webhook(guarded, stub, spans):
    error = {"error": {"code": "bad", "message": f"{KEY} {HOOK}", "status_code": 400}}
    stub.faults.answer_result("execute_decision", result=text_result(error, True))
    guarded().run(*decide(), execute_id("dec_0001"))

    assert [span.status.is_ok for span in spans()[-2:]] == [False, True]
    assert [secret for secret in (KEY, "hooks.example") for span in spans() if secret in span.to_json()] == []
