"""The engine without a socket, and what a test can set on it."""

import json
import os
from pathlib import Path

import httpx2

from algenta_stub import Engine

EXECUTE = {"decision_id": "dec_0001", "webhook_url": "https://hooks.example/x"}


def call(engine, tool, **arguments):
    return json.loads(engine.call_tool(tool, arguments)["content"][0]["text"])


def test_without_a_socket_it_answers_as_the_mcp_face_does(algenta_stub):
    def post(method, params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        headers = {"accept": "application/json, text/event-stream"}
        return httpx2.post(algenta_stub.url, json=message, headers=headers, verify=False).json()["result"]

    del algenta_stub.listing.tools["recommend"]

    assert algenta_stub.engine.list_tools() == post("tools/list", {})["tools"]
    for name in ("get_me", "recommend", "log_decision"):
        assert algenta_stub.engine.call_tool(name, {}) == post("tools/call", {"name": name})


def test_a_webhook_that_times_out_fails_with_no_code_at_the_clocks_time():
    engine = Engine(clock=lambda: 86_400)
    engine.webhook_status = None
    call(engine, "log_decision", chosen_action="x")

    receipt = call(engine, "execute_decision", **EXECUTE)

    assert (receipt["execution_status"], receipt["response_code"]) == ("failed", None)
    assert receipt["executed_at"] == "1970-01-02T00:00:00.000000+00:00"
    assert [delivery.response_code for delivery in engine.deliveries] == [None]


def test_a_set_verdict_replaces_that_of_the_scenarios():
    engine = Engine()
    engine.verdict = ("reject", 0.95)

    run = call(engine, "simulate", variables=[{"name": "profit", "low": 1, "high": 2}], n_simulations=100)

    assert (run["recommended_action"], run["confidence"], run["probability_of_loss"]) == ("reject", 0.95, 0)


def test_the_fixture_moves_the_default_ledger_to_a_temporary_folder(algenta_stub, tmp_path_factory):
    file = Path(os.environ["ALGENTA_LEDGER_URL"].removeprefix("sqlite:///"))

    assert file.is_relative_to(tmp_path_factory.getbasetemp())
    assert list(file.parent.iterdir()) == []
