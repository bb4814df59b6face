"""`wrapped=`: the rules over a toolset that brings its own transport."""

import json
import logging
from dataclasses import replace

import httpx2
import pytest
from pydantic_ai import DeferredToolRequests, FunctionToolset, ModelRetry, UserError
from pydantic_ai.mcp import MCPToolset

from algenta_stub import StubServer
from algenta_stub.scripted import HOOK, KEY, call, decide, execute, execute_id, log
from algenta_stub.scripted.pydantic_ai import run_agent, seen_in
from pydantic_ai_algenta import (
    TOOL_PROFILES,
    AlgentaToolset,
    ExecutionBlocked,
    ExecutionReceipt,
    ExecutionUnknown,
    Guardrails,
    execution_outcomes,
)
from pydantic_helpers import LOOSE


@pytest.mark.parametrize("behaviour", ["retry", "failed", "error"])
def test_a_wrapped_mcp_toolset_is_governed(algenta_stub, behaviour):
    own = MCPToolset(algenta_stub.url, tool_error_behavior=behaviour)
    toolset, offered = AlgentaToolset(wrapped=own, profile="execute", guardrails=LOOSE), {}
    result = run_agent(toolset, log(), execute(), execute(force=True), offered=offered)

    assert offered.keys() == TOOL_PROFILES["execute"]
    assert "force" not in json.dumps(offered)
    assert [type(outcome) for outcome in execution_outcomes(result.all_messages())] == [
        ExecutionReceipt,
        ExecutionBlocked,
    ]


def test_a_wrapped_toolset_that_breaks_in_a_write_gives_an_unknown():
    def execute_decision(decision_id: str, webhook_url: str):
        raise httpx2.ReadError("Gone.")

    result = run_agent(
        AlgentaToolset(wrapped=FunctionToolset([execute_decision]), profile="execute", guardrails=LOOSE),
        execute_id("d"),
    )

    assert [type(outcome) for outcome in execution_outcomes(result.all_messages())] == [ExecutionUnknown]


def test_settings_that_wrapped_would_ignore_are_refused():
    with pytest.raises(ValueError, match="wrapped="):
        AlgentaToolset(wrapped=FunctionToolset(), api_key=KEY)
    with pytest.raises(ValueError, match="cannot wrap another"):
        AlgentaToolset(wrapped=AlgentaToolset())


def test_tools_under_other_names_are_refused(algenta_stub):
    with pytest.raises(UserError, match="Prefix the AlgentaToolset"):
        run_agent(AlgentaToolset(wrapped=MCPToolset(algenta_stub.url).prefixed("a"), profile="full"))
    with pytest.raises(ValueError, match="renamed"):
        AlgentaToolset(wrapped=FunctionToolset().renamed({"go": "execute_decision"}))


def test_a_gateways_error_to_a_write_is_unknown(algenta_stub):
    algenta_stub.faults.answer(status=502, after_acting=True)
    result = run_agent(
        AlgentaToolset(wrapped=MCPToolset(algenta_stub.url), profile="govern", guardrails=LOOSE), log()
    )

    assert "outcome unknown" in seen_in(result.all_messages())[0].text


def test_a_missing_key_reaches_the_developer():
    with StubServer(api_key=KEY) as stub, pytest.raises(UserError, match="API key"):
        run_agent(AlgentaToolset(wrapped=MCPToolset(stub.url), profile="govern", guardrails=LOOSE), log())


def test_a_reads_own_retry_stays_a_retry():
    def query_data():
        raise ModelRetry("Name a data set.")

    result = run_agent(AlgentaToolset(wrapped=FunctionToolset([query_data])), call("query_data"))

    assert result.all_messages()[2].parts[0].outcome == "retried"


def test_a_call_that_awaits_the_wrapped_toolsets_approval_is_audited_as_pending(algenta_stub, caplog):
    caplog.set_level(logging.INFO, "algenta.audit")
    toolset = AlgentaToolset(
        wrapped=MCPToolset(algenta_stub.url).approval_required(), profile="govern", guardrails=LOOSE
    )

    assert run_agent(toolset, log(), output_type=[str, DeferredToolRequests]).output.approvals
    assert [record.outcome for record in caplog.records if record.name == "algenta.audit"] == ["pending"]


def test_the_webhook_is_read_when_the_toolset_is_built_and_replace_changes_the_rules(
    algenta_stub, monkeypatch
):
    monkeypatch.setenv("HOOK", "https://hooks.example/first")
    own, guardrails = MCPToolset(algenta_stub.url), Guardrails(webhook_url_env="HOOK")
    toolset, offered = AlgentaToolset(wrapped=own, profile="execute", guardrails=guardrails), {}
    monkeypatch.setenv("HOOK", "https://hooks.example/second")
    run_agent(toolset, *decide())
    run_agent(replace(toolset, guardrails=LOOSE), log(), execute())
    run_agent(replace(toolset, profile="observe"), offered=offered)

    assert [sent.webhook_url for sent in algenta_stub.engine.deliveries] == [
        "https://hooks.example/first",
        HOOK,
    ]
    assert offered.keys() == TOOL_PROFILES["observe"]
