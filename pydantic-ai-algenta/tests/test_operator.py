import asyncio
import subprocess
import sys

import pytest

from algenta_stub import StubServer
from algenta_stub.scripted import HOOK, KEY, execute, log, logged
from pydantic_ai_algenta import operator_client
from pydantic_helpers import LOOSE, Driver


@pytest.fixture
def stub(monkeypatch, tmp_path):
    with StubServer(api_key=KEY) as stub:
        for name, value in {
            "HOME": str(tmp_path),
            "ALGENTA_BASE_URL": stub.url,
            "ALGENTA_API_KEY": KEY,
        }.items():
            monkeypatch.setenv(name, value)
        yield stub


async def operate(decision_id, **flags):
    async with operator_client() as client:
        return await client.execute_decision(decision_id, webhook_url=HOOK, **flags)


@pytest.mark.parametrize(
    ("steps", "flag", "deliveries"),
    [([log(0.1), execute()], "override_safety", 1), ([log(), execute(), execute()], "force", 2)],
)
def test_an_operator_lifts_the_gate_that_denied_the_agent(stub, steps, flag, deliveries):
    assert flag in Driver(profile="execute", guardrails=LOOSE).run(*steps).outcomes[-1].override_hint
    receipt = asyncio.run(operate("dec_0001", **{flag: True}))

    assert (receipt.execution_status, receipt.safety_overridden) == ("delivered", flag == "override_safety")
    assert len(stub.engine.deliveries) == deliveries


def test_the_operators_write_is_not_retried(stub):
    stub.faults.answer(status=503, after_acting=True)
    with pytest.raises(Exception, match=r"503|[Ss]erver"):
        asyncio.run(operate(logged(stub)))

    assert len(stub.requests) == 1


def test_without_settings_it_points_at_localhost_and_names_the_key(monkeypatch, tmp_path):
    built = {}
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("decision_engine.AsyncAlgentaClient", lambda **settings: built.update(settings))
    with pytest.raises(ValueError, match="ALGENTA_API_KEY"):
        operator_client()
    operator_client(api_key=KEY)

    assert built["base_url"] == "http://localhost:8000"


def test_importing_the_adapter_imports_no_sdk_and_no_durable_engine():
    code = "import sys, pydantic_ai_algenta; print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()

    assert not {"decision_engine", "dbos", "temporalio", "haystack", "algenta_stub"} & set(modules)
