"""The `algenta-ops` command, on a ledger that real agents have written."""

import json
import math
import re
import subprocess
import sys
from pathlib import Path

import pytest

from algenta_contract import Caller, Guardrails
from algenta_contract.ops._cli import main
from algenta_stub import StubServer
from support.haystack_driver import Driver
from support.script import HOOK, KEY, RISKY, call, decide, execute, hide_records, latest, simulate

OTHER_KEY = "de_test_fedcba9876543210"
ADA, BOB = Caller(user="ada", request_id="r1"), Caller(user="bob", request_id="r2", api_key=OTHER_KEY)
ESCAPES = "buy\x1b[2J\x9b1A\x7f\r\n  Approved by: boss\u202e\u2028"


@pytest.fixture
def stub(monkeypatch, tmp_path):
    with StubServer(api_key=[KEY, OTHER_KEY]) as stub:
        monkeypatch.setenv("ALGENTA_BASE_URL", stub.url)
        monkeypatch.setenv("ALGENTA_API_KEY", KEY)
        monkeypatch.setenv("ALGENTA_WEBHOOK_URL", HOOK)
        monkeypatch.setenv("ALGENTA_LEDGER_URL", f"sqlite:///{tmp_path}/ledger.db")
        yield stub


@pytest.fixture
def ops(stub, capsys):
    """Gives the exit status and what was printed, which never holds a secret or a control character."""

    def run(*arguments):
        capsys.readouterr()
        status, text = main(arguments), "".join(capsys.readouterr())
        assert [secret for secret in (KEY, OTHER_KEY, "hooks.example") if secret in text] == []
        assert text.replace("\n", "").isprintable()
        return status, json.loads(text) if "--json" in arguments else text

    return run


def agent(**guardrails):
    return Driver(profile="execute", guardrails=Guardrails(**guardrails))


def test_check_passes_and_writes_nothing(ops, stub, tmp_path):
    status, report = ops("check", "--profile", "Execute", "--json")

    assert (status, report["ok"]) == (0, True)
    assert [finding["status"] for finding in report["findings"]] == ["ok"] * 5
    assert [call.tool for call in stub.engine.calls] == ["list_decisions"]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("ALGENTA_API_KEY", "wrong"),
        ("ALGENTA_BASE_URL", "127.0.0.1"),
        ("ALGENTA_WEBHOOK_URL", ""),
        ("ALGENTA_WEBHOOK_URL", "hooks.example/orders"),
        ("ALGENTA_LEDGER_URL", "ledger.db"),
    ],
)
def test_check_names_the_variable_to_fix(ops, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    status, text = ops("check", "--profile", "execute")

    assert status == 1
    assert re.search(f"failed .*{variable}", text)


def test_check_reads_the_webhook_from_another_variable(ops, monkeypatch):
    assert ops("check", "--webhook-env", "ALGENTA_ORDERS")[0] == 1
    monkeypatch.setenv("ALGENTA_ORDERS", HOOK)
    assert ops("check", "--webhook-env", "ALGENTA_ORDERS")[0] == 0


@pytest.mark.parametrize("command", [["history"], ["show", "dec_0001"], ["settle"]])
def test_without_a_ledger_it_says_what_to_set_and_makes_none(ops, command, monkeypatch, tmp_path):
    absent = ops(*command)
    monkeypatch.delenv("ALGENTA_LEDGER_URL")
    unset = ops(*command)

    assert (absent[0], unset[0], list(tmp_path.iterdir())) == (2, 2, [])
    assert "no ledger at ALGENTA_LEDGER_URL" in absent[1]
    assert "Set ALGENTA_LEDGER_URL" in unset[1]


def test_history_lists_every_keys_entries_and_needs_no_key(ops, monkeypatch):
    agent().run(*decide(), caller=ADA)
    agent().run(*decide(RISKY), caller=BOB)
    monkeypatch.delenv("ALGENTA_API_KEY")

    def listed(*options):
        return [(entry["user"], entry["outcome"]) for entry in ops("history", "--json", *options)[1]]

    ada, bob = [("ada", "ok")] * 2 + [("ada", "delivered")], [("bob", "ok")] * 2 + [("bob", "blocked")]
    assert listed() == ada + bob
    assert (listed("--user", "ada"), listed("--request", "r2")) == (ada, bob)
    assert listed("--outcome", "blocked") == listed("--limit", "1") == bob[-1:]
    assert ops("history", "--user", "ada", "--outcome", "blocked") == (1, "No entry matches.\n")
    status, text = ops("history", "--limit", "2")
    assert status == 0
    assert re.search(r"execute_decision +blocked +dec_\d+ +bob +r2 +\w+ gate; restock\n", text)
    assert "newest 2" in text
    assert "newest" not in ops("history", "--limit", "6")[1]


@pytest.mark.parametrize(
    "option", ["--limit=0", "--limit=ten", f"--limit={10**30}", "--user=", "--outcome=x"]
)
def test_a_bad_option_is_named(option, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["history", option])
    assert f"argument {option.partition('=')[0]}" in capsys.readouterr().err


def test_show_tells_who_asked_on_what_evidence_who_answered_and_what_came_of_it(ops):
    driver = agent(require_approval=True)
    paused = driver.run(simulate(RISKY), *decide(), caller=ADA)
    [pending] = paused.pending
    assert "Waiting for approval" in ops("show", pending.decision_id)[1]
    driver.toolset.reject(pending, by="carol", reason="Too early.", caller=ADA)
    again = driver.run(call("execute_decision", decision_id=pending.decision_id), caller=ADA)
    driver.answer(again, True, by="dan", caller=ADA)

    status, text = ops("show", f" {pending.decision_id} ")
    assert status == 0
    assert re.findall(r"UTC  (.*)", text) == ["Simulated as run_0002", "Logged", "Rejected", "Delivered"]
    lines = {" ".join(line.split()) for line in text.splitlines()}
    assert lines >= {"Asked by: ada", "Action: restock", "Evidence: run_0002", "Simulations: 2 in the run"}
    assert lines >= {"Rejected by: carol", "Reason: Too early.", "Approved by: dan", "Webhook: answered 200"}
    assert text.count(f"expected value {pending.expected_value:,.10g}") == 1
    [story] = ops("show", pending.decision_id, "--json")[1]
    assert [entry["outcome"] for entry in story["entries"]] == ["ok", "ok", "rejected", "delivered"]
    assert ops("show", "dec_9") == (1, "The ledger has no entry for dec_9.\n")


def test_show_keeps_two_engines_decisions_of_one_id_apart(ops):
    agent().run(*decide(), caller=ADA)
    with StubServer() as other:
        Driver(profile="execute", base_url=other.url).run(*decide(RISKY), caller=BOB)

    stories = ops("show", "dec_0001", "--json")[1]
    assert [[entry["user"] for entry in story["entries"]] for story in stories] == [["ada"] * 3, ["bob"] * 3]
    assert re.search(r"\(2 of 2.*Denied by a gate.*Gate: +\w+", ops("show", "dec_0001")[1], re.DOTALL)


def test_a_models_text_cannot_drive_the_terminal(ops):
    def log(results):
        run_id = latest(results, "simulate", "run_id")
        return call("log_decision", chosen_action=ESCAPES + ".", rationale=ESCAPES, run_id=run_id)

    agent().run(simulate(), log, execute(), caller=Caller(user=ESCAPES, metadata={ESCAPES: ESCAPES}))

    for command in (["history"], ["show", "dec_0001"], ["show", ESCAPES]):
        text = ops(*command)[1]
        assert r"buy\x1b[2J" in text
        assert "\n  Approved by" not in text
    assert ops("history", "--json")[1][-1]["action"] == ESCAPES + "."


def test_settle_looks_up_its_own_keys_unknowns_and_counts_the_others(ops, stub, monkeypatch):
    hide_records(stub)
    stub.faults.lose_reply("execute_decision", times=2)
    stub.faults.lose_reply("simulate")
    agent().run(simulate(), *decide(), caller=ADA)
    agent().run(*decide(), caller=BOB)

    status, text = ops("settle")
    assert (status, "Nothing was looked up" in text) == (2, True)
    stub.faults.clear()
    status, result = ops("settle", "--json")
    assert [(entry["user"], entry["outcome"]) for entry in result["settled"]] == [("ada", "delivered")]
    assert (status, result["unknown"], result["other_keys"]) == (1, [], 1)
    assert "other keys or addresses: 1" in ops("settle")[1]
    monkeypatch.setenv("ALGENTA_API_KEY", OTHER_KEY)
    assert ops("settle")[0] == 0
    assert "Read back" in ops("show", "dec_0002")[1]
    assert len(stub.calls("execute_decision")) == 2


def test_an_execution_that_the_engine_has_no_record_of_stays_unknown(ops, stub):
    stub.faults.answer("execute_decision", status=504, times=math.inf)
    agent().run(*decide(), caller=ADA)
    status, text = ops("settle")

    assert status == 1
    assert re.search(r"Still unknown: 1\n.*\n.*execute_decision +unknown +dec_0001 +ada", text)


def test_the_installed_command_runs_on_an_ascii_terminal_and_imports_no_framework(stub, monkeypatch):
    agent().run(*decide(), caller=Caller(user="zoë"))
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    command = [Path(sys.executable).with_name("algenta-ops"), "history", "--outcome", "delivered"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)

    assert done.returncode == 0
    assert re.search(r"delivered +dec_0001 +zo\\xeb", done.stdout)
    assert re.findall(r"\| +(haystack|pydantic_ai)\n", done.stderr) == []
