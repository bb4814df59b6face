"""Each durable engine runs its workflows in one worker, which is then killed, and in a second."""

import asyncio
import contextlib
import functools
import json
import os
import re
import subprocess
import sys
import threading
import traceback
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest
from pydantic_ai import Agent, UserError
from pydantic_ai.durable_exec import (
    BaseDurabilityCapability,
    DurabilityEngineSpec,
    JournalCallableOperationBackend,
    RoleBasedOperationConfig,
)
from pydantic_ai.mcp import MCPToolset

from algenta_contract import Ledger
from algenta_contract.adapter import Gateway, Settings
from algenta_stub import StubServer
from algenta_stub.scripted import KEY, decide, simulate
from algenta_stub.scripted.pydantic_ai import run_agent, scripted
from pydantic_ai_algenta import AlgentaToolset, ExecutionUnknown, Guardrails, execution_outcomes
from pydantic_helpers import LOOSE, running, temporal_server

HOOK = "https://hooks.example/s3cr3t-t0ken"
ONCE_EACH = {"simulate": 1, "log_decision": 1, "execute_decision": 1}
ROUTES = ("own", "wrapped", "database")
QUICK = {
    "own:plain",
    "own:killed-thinking",
    "own:asking-killed",
    "wrapped:plain",
    "wrapped:retried",
    "wrapped:killed",
    "database:killed",
    "own:long",
    "action:killed",
    "databaseaction:killed",
    "databaseaction:killed-logging",
}
"""What Temporal and DBOS run in each environment. The rest is marked slow, as is all of Prefect."""
WORKFLOWS = {}


def under_each_engine(*scenarios, routes=ROUTES, engines=("temporal", "dbos", "prefect")):
    cases = []
    for engine in engines:
        for name in (f"{route}:{scenario}" for route in routes for scenario in scenarios):
            slow = engine == "prefect" or name not in QUICK
            WORKFLOWS.setdefault((engine, slow), []).append(name)
            mark = pytest.mark.slow if slow else pytest.mark.processes
            cases.append(pytest.param((engine, slow, name), id=f"{engine}-{name}", marks=mark))
    return pytest.mark.parametrize("ran", cases, indirect=True)


@dataclass
class Ran:
    name: str
    result: dict
    calls: list
    entries: list

    @property
    def received(self):
        return Counter(call.tool for call in self.calls)


def workflow_of(stub, call):
    """The name of the workflow that a write belongs to."""
    if call.tool == "simulate":
        [variable] = re.findall(r"\w+__\w+", str(call.arguments))[:1]
        return variable.replace("__", ":").replace("_", "-")
    if call.tool not in ("log_decision", "execute_decision"):
        return None
    decision = stub.engine.decisions.get(call.arguments.get("decision_id"), call.arguments)
    return re.search(r"\w+:[\w-]+", decision["chosen_action"])[0]


@contextlib.contextmanager
def store_of(engine, folder, environment):
    if engine == "temporal":
        with temporal_server() as address:
            yield address
    elif engine == "dbos":
        yield folder / "dbos.sqlite"
    else:
        environment |= {
            "DO_NOT_TRACK": "1",
            "PREFECT_HOME": str(folder),
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
            "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
            "PREFECT_SERVER_UI_ENABLED": "false",
            "PREFECT_LOGGING_LEVEL": "CRITICAL",
            "PREFECT_LOGGING_TO_API_ENABLED": "false",
        }
        app = ["--factory", "prefect.server.api.server:create_app", "--host", "127.0.0.1"]
        without_services = environment | {"PREFECT__SERVER_WEBSERVER_ONLY": "1"}
        with running([sys.executable, "-m", "uvicorn", *app], env=without_services) as port:
            environment["PREFECT_API_URL"] = f"http://127.0.0.1:{port}/api"
            yield folder


@contextlib.contextmanager
def worker(arguments, environment):
    command = [sys.executable, Path(__file__).with_name("durable_worker.py"), *arguments]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        (watchdog := threading.Timer(400, process.kill)).start()
        try:
            yield (json.loads(line) for line in process.stdout if line.startswith("{"))  # Engines log here.
        finally:
            watchdog.cancel()
            process.kill()


def order_faults(stub, names):
    """Gives the faults that hold a reply until the worker is killed."""
    held = []
    for name in names:
        steps = {"simulating": "simulate", "logging": "log_decision"}
        tool = steps.get(name.rpartition("-")[2], "execute_decision")

        def is_due(request, name=name, tool=tool):
            return request.tool == tool and workflow_of(stub, request) == name

        if name == "wrapped:lost":  # A dropped connection would end the session that all workflows share.
            stub.faults.answer(is_due, status=502, after_acting=True)
        elif "lost" in name:
            stub.faults.lose_reply(is_due)
        elif "killed" in name and not name.endswith("thinking"):
            held.append(stub.faults.delay_reply(is_due, seconds=600))
    return held


def run_workflows(engine, names, folder):
    ledger = f"sqlite:///{folder}/ledger.db"
    with StubServer(api_key=KEY) as stub:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT")}
        environment |= {"ALGENTA_BASE_URL": stub.url, "ALGENTA_WEBHOOK_URL": HOOK}
        environment |= {"USER_KEY": KEY, "LEDGER": ledger}
        held = order_faults(stub, names)
        with store_of(engine, folder, environment) as store:
            with worker([engine, store, "first", *names], environment) as lines:
                results = next(lines)
                assert all(next(lines) for name in names if name.endswith("thinking"))
                assert all(fault.reached.wait(200) for fault in held)
            with worker([engine, store, "second", *names], environment) as lines:
                results |= next(lines)
    calls = {name: [call for call in stub.calls() if workflow_of(stub, call) == name] for name in names}
    find = Ledger(Gateway(Settings(ledger_url=ledger), sees_all=True)).find
    return {name: Ran(name, results[name], calls[name], find(user=name)) for name in names}


@pytest.fixture(scope="module")
def batches(tmp_path_factory):
    @functools.cache
    def batch(engine, slow):
        try:
            return run_workflows(engine, WORKFLOWS[engine, slow], tmp_path_factory.mktemp(engine))
        except Exception as error:  # Kept, so that each test does not start the workers again.
            return error

    return batch


@pytest.fixture
def ran(request, batches):
    engine, slow, name = request.param
    if isinstance(batch := batches(engine, slow), Exception):
        pytest.fail("".join(traceback.format_exception(batch)), pytrace=False)
    stored = batch[name].result["stored"]
    assert "run_00" in stored or "restock" in stored
    assert [secret for secret in (KEY, HOOK) if secret in stored] == []
    return batch[name]


@under_each_engine("plain")
def test_signals_stay_typed_and_a_replay_or_flow_retry_sends_and_records_nothing(ran):
    assert ran.result["parts"] == [["success", "ExecutionReceipt"], ["denied", "str"]]
    assert ran.result["outcomes"] == ["ExecutionReceipt", "ExecutionBlocked"]
    assert Counter(ran.result["audit"]) == {"ok": 3, "refused": 1, "delivered": 1, "blocked": 1}
    assert ran.received == ONCE_EACH
    assert {call.key for call in ran.calls} == {KEY}


@under_each_engine("twice", routes=["own"])
def test_two_runs_with_the_same_prompt_are_two_runs_and_one_order(ran):
    assert ran.result["audit"] == ["ok", "ok", "delivered"] * 2
    assert ran.received == {"simulate": 2, "log_decision": 2, "execute_decision": 1}


@under_each_engine("lost")
def test_a_lost_reply_ends_as_a_receipt_that_is_read_back(ran):
    assert (ran.result["outcomes"], ran.result["read_back"]) == (["ExecutionReceipt"], [True])
    assert ran.result["audit"] == ["ok", "ok", "delivered"]
    assert ran.received == ONCE_EACH


@under_each_engine("retried")
def test_a_unit_that_fails_after_its_write_gets_the_recorded_receipt_when_retried(ran):
    assert (ran.result["outcomes"], ran.result["read_back"]) == (["ExecutionReceipt"], [False])
    assert ran.received == ONCE_EACH


@under_each_engine("killed", "asking-killed")
def test_an_execution_whose_worker_is_killed_is_read_back_by_the_next(ran):
    assert (ran.result["outcomes"], ran.result["read_back"]) == (["ExecutionReceipt"], [True])
    assert [word for word in ran.result["audit"] if word != "approved"] == ["delivered"]
    assert ran.received == ONCE_EACH
    if ran.name.startswith("database"):
        assert [entry.outcome for entry in ran.entries] == ["ok", "ok", "delivered"]


@under_each_engine("killed-thinking", "killed-logging")
def test_a_second_worker_logs_and_executes_on_the_first_ones_simulation(ran):
    assert (ran.result["outcomes"], ran.result["read_back"]) == (["ExecutionReceipt"], [False])
    assert ran.result["audit"] == ["ok", "delivered"]
    assert ran.received == ONCE_EACH
    assert 1 < ran.calls[1].arguments["risk_p5"] < 2


@under_each_engine("long", routes=["own"], engines=["temporal"])
def test_what_a_call_carries_does_not_grow_with_the_run(ran):
    sizes = ran.result["unit_sizes"]

    assert len(sizes) == ran.received["simulate"] == 12
    assert max(sizes) < min(sizes) + 50


ACTION_STEPS = [f"{fault}{step}" for fault in ("lost", "killed") for step in ("-simulating", "-logging", "")]


@under_each_engine(*ACTION_STEPS, "asking", routes=["databaseaction"])
def test_an_action_is_one_order_whichever_step_loses_its_reply_or_its_worker(ran):
    assert ran.result["outcomes"][-1] == "ExecutionReceipt"
    assert ran.received["execute_decision"] == 1
    assert [entry.outcome for entry in ran.entries if entry.tool == "execute_decision"] == ["delivered"]


@under_each_engine("killed-simulating", "killed-logging", "killed", routes=["action"])
def test_a_worker_with_another_ledger_never_sends_an_action_that_may_have_been_sent(ran):
    assert ran.result["outcomes"] == ["ExecutionUnknown"] * 2
    assert ran.received["execute_decision"] == ran.name.endswith("killed")


@under_each_engine("killed-keyless-later", routes=["own"])
def test_an_execution_that_the_next_worker_cannot_look_up_is_unknown_and_not_sent_again(ran):
    assert ran.result["outcomes"][0] == "ExecutionUnknown"
    assert ran.received == ONCE_EACH


@under_each_engine("asking", "asking-rejected")
def test_an_execution_waits_for_its_approval(ran):
    approved = not ran.name.endswith("rejected")

    assert ran.result["shown"] == [ran.name]
    assert ran.result["outcomes"] == ["ExecutionReceipt"] * approved
    assert ran.received["execute_decision"] == approved
    if ran.name.startswith("database"):
        ends = [(entry.outcome, entry.approved_by, entry.rejected_by) for entry in ran.entries[2:]]
        assert ends == [("delivered", "Ada", None) if approved else ("rejected", None, "Ada")]


@under_each_engine("keyless", routes=["own"], engines=["temporal"])  # The others ask once for a run.
def test_a_key_function_that_fails_for_a_write_is_no_unknown_outcome(ran):
    assert ran.result["error"].startswith("Nothing was sent: a function for the credentials")
    assert (ran.result["audit"][-1], ran.received["execute_decision"]) == ("error", 0)


def test_a_wrapped_session_that_a_lost_reply_has_ended_does_not_fail_the_run(algenta_stub):
    own = MCPToolset(algenta_stub.url)
    toolset = AlgentaToolset(wrapped=own, profile="execute", guardrails=Guardrails(webhook_url=HOOK))
    algenta_stub.faults.lose_reply("execute_decision")
    result = run_agent(toolset, *decide())

    assert [type(outcome) for outcome in execution_outcomes(result.all_messages())] == [ExecutionUnknown]
    assert len(algenta_stub.calls("execute_decision")) == 1


class Backend(JournalCallableOperationBackend):
    async def execute(self, *, body, **unit):
        return await body()


class HomeMade(BaseDurabilityCapability):
    engine_spec = DurabilityEngineSpec(
        engine_name="HomeMade", durable_unit_noun="step", durable_container_noun="job"
    )
    in_durable_context = True

    def get_durable_operation_backend(self):
        config = RoleBasedOperationConfig(model={}, event={}, capability={}, tool={})
        return Backend(agent_name=self.name, config=config)


def test_any_other_durable_engine_is_refused_inside_its_workflows_only(algenta_stub, monkeypatch):
    toolset = AlgentaToolset(base_url=algenta_stub.url, profile="execute", guardrails=LOOSE)
    agent = Agent(scripted(simulate()), name="planner", toolsets=[toolset], capabilities=[HomeMade()])

    with pytest.raises(UserError, match=r"Under HomeMade a write could be sent twice.*Temporal, DBOS or"):
        asyncio.run(agent.run("Go."))
    assert algenta_stub.calls() == []

    monkeypatch.setattr(HomeMade, "in_durable_context", False)
    asyncio.run(agent.run("Go."))
    assert [call.tool for call in algenta_stub.calls()] == ["simulate"]
