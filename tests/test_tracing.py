"""Each call is a span, and its trace reaches the engine, the audit log and the ledger."""

import json
import math
import subprocess
import sys

import pytest
from opentelemetry import baggage, context, trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai import Agent
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.models.instrumented import InstrumentationSettings

from algenta_contract import Caller
from algenta_stub.scripted.pydantic_ai import scripted
from pydantic_ai_algenta import AlgentaToolset
from support.script import HOOK, KEY, RISKY, call, decide, execute_id, simulate, text_result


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
            "gen_ai.operation.name": "execute_tool",
            "mcp.protocol.version": "2026-07-28",
            "network.transport": "tcp",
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


INTERNAL = json.dumps({"jsonrpc": "2.0", "id": None, "error": {"code": -32603, "message": "Internal error"}})
CAUSES = {
    "ConnectionRefusedError": lambda stub: stub.stop(),
    "timeout": lambda stub: stub.faults.delay_reply(seconds=60),
    "403": lambda stub: stub.faults.answer(status=403),
    "502": lambda stub: stub.faults.answer(status=502),
    "-32603": lambda stub: stub.faults.answer(status=200, body=INTERNAL),
    "invalid_response": lambda stub: stub.faults.answer(status=200, body="{"),
    "response_too_large": lambda stub: stub.faults.answer(status=200, body=" " * 40_000),
    "tool_error": lambda stub: stub.faults.answer_result(result=text_result({"error": {"code": "x"}}, True)),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_a_failed_span_names_the_cause(guarded, stub, spans, cause):
    def after_the_fault(_):
        CAUSES[cause](stub)
        return simulate()

    guarded(timeout=1 if cause == "timeout" else 60, max_reply_bytes=30_000).run(after_the_fault)

    [span] = spans()
    assert (span.attributes["error.type"], span.status.is_ok) == (cause, False)
    assert span.attributes.get("rpc.response.status_code") == (cause if cause == "-32603" else None)


def test_a_refusal_is_no_tool_error_and_a_read_that_was_sent_again_is_no_error(guarded, stub, spans):
    stub.faults.lose_reply("get_contract")
    guarded().run(call("simulate", variables="none"), call("get_contract"))

    assert [span.attributes.get("error.type") for span in spans()] == ["refused", None]


def test_pydantic_ais_own_provider_gets_our_span_and_one_execute_tool_span(stub):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracing = Instrumentation(settings=InstrumentationSettings(tracer_provider=provider))
    toolset = AlgentaToolset(base_url=stub.url, api_key=KEY)
    Agent(scripted(simulate()), toolsets=[toolset], capabilities=[tracing]).run_sync("Go.")

    finished = exporter.get_finished_spans()
    [tool] = [span for span in finished if span.attributes.get("gen_ai.operation.name") == "execute_tool"]
    [ours] = [span for span in finished if span.name == "tools/call simulate"]
    assert (ours.parent.span_id, ours.attributes["algenta.outcome"]) == (tool.context.span_id, "ok")
    assert f"{ours.context.span_id:016x}" in stub.requests[-1].meta["traceparent"]


def test_the_sdks_span_is_a_child_of_ours_and_holds_no_secret(stub):
    """In a process of its own, because the SDK uses the global provider."""
    code = """
import sys
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from algenta_contract.adapter import Gateway, Request, Settings

trace.set_tracer_provider(provider := TracerProvider())
exporter = ConsoleSpanExporter(formatter=lambda span: span.to_json(None) + "\\n")
provider.add_span_processor(SimpleSpanProcessor(exporter))
Gateway(Settings(base_url=sys.argv[1], api_key=sys.argv[2])).call(Request("get_contract", {}))
"""
    stub.faults.answer(status=200, body=INTERNAL.replace("Internal error", f"{KEY} {HOOK}"), times=math.inf)
    printed = subprocess.check_output([sys.executable, "-c", code, stub.url, KEY], text=True, timeout=60)

    *_, sdks, ours = map(json.loads, printed.splitlines())
    assert (ours["name"], sdks["parent_id"]) == ("tools/call get_contract", ours["context"]["span_id"])
    assert sdks["context"]["span_id"].removeprefix("0x") in stub.requests[-1].meta["traceparent"]
    assert [secret for secret in (KEY, "hooks.example") if secret in printed] == []
