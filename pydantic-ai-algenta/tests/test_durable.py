import json
import os
import subprocess
import sys
import uuid
from collections import Counter
from pathlib import Path

import pytest

from support.script import KEY
from support.temporal import temporal_server

HOOK = "https://hooks.example/s3cr3t-t0ken"
ONCE_EACH = {"simulate": 1, "get_contract": 1, "log_decision": 1, "execute_decision": 2}


@pytest.fixture(scope="module")
def temporal():
    with temporal_server() as address:
        yield address


@pytest.fixture(params=["dbos", "temporal"])
def worker(request, algenta_stub, tmp_path):
    store = request.getfixturevalue("temporal") if request.param == "temporal" else tmp_path / "dbos.sqlite"
    settings = {
        "ALGENTA_BASE_URL": algenta_stub.url,
        "USER_KEY": KEY,
        "HOOK": HOOK,
        "WORKFLOW": uuid.uuid4().hex,
    }
    command = [sys.executable, Path(__file__).with_name("durable_worker.py"), request.param, store]
    started = []

    def start(*wrapped):
        started.append(
            subprocess.Popen(
                [*command, *wrapped], env=os.environ | settings, stdout=subprocess.PIPE, text=True
            )
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def result_of(process):
    return json.loads(process.communicate(timeout=300)[0].splitlines()[-1])


def received(stub):
    return Counter(call.tool for call in stub.calls())


def test_signals_stay_typed_and_replays_send_and_record_nothing(worker, algenta_stub):
    result = result_of(worker())

    assert result["parts"] == [["success", "ExecutionReceipt"], ["denied", "str"]]
    assert result["outcomes"] == ["ExecutionReceipt", "ExecutionBlocked"]
    assert Counter(result["audit"]) == {"ok": 3, "refused": 1, "delivered": 1, "blocked": 1}
    assert received(algenta_stub) == ONCE_EACH
    assert {call.key for call in algenta_stub.calls()} == {KEY}
    assert "dec_0001" in result["stored"]
    assert [secret for secret in (KEY, HOOK) if secret in result["stored"]] == []


def test_a_lost_reply_is_unknown_and_not_sent_again(worker, algenta_stub):
    algenta_stub.faults.lose_reply("execute_decision")

    assert result_of(worker())["outcomes"] == ["ExecutionUnknown", "ExecutionBlocked"]
    assert received(algenta_stub) == ONCE_EACH


def test_a_worker_killed_in_a_write_leaves_it_unknown_and_not_sent_again(worker, algenta_stub):
    held = algenta_stub.faults.delay_reply("execute_decision", seconds=600)
    first = worker()
    assert held.reached.wait(120)
    first.kill()
    result = result_of(worker())

    assert result["outcomes"] == ["ExecutionUnknown", "ExecutionBlocked"]
    assert result["audit"] == ["unknown", "blocked"]
    assert received(algenta_stub) == ONCE_EACH


@pytest.mark.parametrize("worker", ["temporal"], indirect=True)
def test_a_key_function_that_fails_for_a_write_is_no_unknown_outcome(worker, algenta_stub, monkeypatch):
    monkeypatch.setenv("NO_KEY_FOR", "execute_decision")
    result = result_of(worker())

    assert result["error"].startswith(
        "Nothing was sent: a function for the credentials failed. It raised LookupError."
    )
    assert (result["audit"][-1], algenta_stub.calls("execute_decision")) == ("error", [])
    assert KEY not in result["stored"]


@pytest.mark.parametrize("worker", ["temporal"], indirect=True)
@pytest.mark.parametrize("behaviour", ["retry", "error"])
def test_a_wrapped_toolset_is_governed_in_temporals_sandbox_and_recorded_once(
    worker, algenta_stub, behaviour
):
    result = result_of(worker(algenta_stub.url, behaviour))

    assert result["parts"] == [["success", "ExecutionReceipt"], ["denied", "str"]]
    assert Counter(result["audit"]) == {"ok": 3, "refused": 1, "delivered": 1, "blocked": 1}
    assert received(algenta_stub) == ONCE_EACH
