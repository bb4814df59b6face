"""The `algenta-ops` command, on a ledger that real agents have written."""

import csv
import json
import re
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from algenta_contract import Caller, Guardrails, OrderRefused, Scenario, __version__, action, verify_delivery
from algenta_contract.ledger._databases import resolve_url
from algenta_contract.ledger._store import store_at
from algenta_contract.ops._cli import main
from algenta_stub import StubServer
from support.haystack_driver import Driver
from support.postgres import PASSWORD, run_sql
from support.script import HOOK, KEY, RISKY, call, decide, execute, hide_records, latest, simulate

pytest_plugins = ["support.ledger_fixtures"]

OTHER_KEY, SECRET = "de_test_fedcba9876543210", "0123456789abcdef" * 4
ADA = Caller(user="ada", tenant="acme", request_id="r1")
BOB = Caller(user="bob", tenant="globex", request_id="r2", api_key=OTHER_KEY)
ESCAPES = "buy\x1b[2J\x9b1A\x7f\r\n  Approved by: boss\u202e\u2028"
EVERY_COMMAND = [
    *(
        ["pending"],
        ["history"],
        ["show", "dec_0001"],
        ["settle"],
        ["pause"],
        ["resume"],
        ["prune", "--user=ada"],
    ),
    *([verb, "ord_1", "--by=grace"] for verb in ("approve", "reject", "retry")),
    ["close", "ord_1", "--by=grace", "--as=cancelled"],
]


@action
def restock(sku: str, quantity: int) -> Scenario:
    """Order more of a product."""
    return Scenario("12 * sold - cost", {"sold": (quantity / 2, quantity), "cost": quantity}, amount=quantity)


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
    """Gives the exit status and what was printed: in 80 columns, with no secret or control character."""

    def run(*arguments):
        capsys.readouterr()
        status, text = main(arguments), "".join(capsys.readouterr())
        secrets = KEY, OTHER_KEY, SECRET, PASSWORD, "hooks.example"
        assert [secret for secret in secrets if secret in text] == []
        assert text.replace("\n", "").isprintable()
        if "--json" in arguments:
            return status, json.loads(text)
        if "--csv" in arguments:
            return status, list(csv.DictReader(text.splitlines()))
        assert max(map(len, text.splitlines())) <= 80
        return status, text

    return run


@pytest.fixture
def clock(stub, monkeypatch):
    """Puts the ledger's clock so many hours ahead."""

    def set_ahead(hours):
        monkeypatch.setattr(store_at(resolve_url(None)), "_clock", lambda: time.time() + hours * 3600)

    return set_ahead


def process(*arguments):
    command = [Path(sys.executable).with_name("algenta-ops"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def words(text):
    return " ".join(text.split())


def agent(**guardrails):
    return Driver(profile="execute", guardrails=Guardrails(**guardrails))


def place(caller=ADA, quantity=100, **guardrails):
    toolset = Driver(profile="execute", actions=[restock], guardrails=Guardrails(**guardrails)).toolset
    return toolset.orders.place("restock", {"sku": "TEA-01", "quantity": quantity}, caller=caller)


def leave_an_unknown(stub):
    stub.faults.answer("execute_decision", status=504)
    order = place()
    assert (order.status, stub.engine.deliveries) == ("unknown", [])
    return order


def test_check_passes_and_writes_nothing(ops, stub, tmp_path):
    status, report = ops("check", "--profile", "Execute", "--json")

    assert (status, report["ok"]) == (0, True)
    assert [finding["status"] for finding in report["findings"]] == ["ok"] * 6
    assert [call.tool for call in stub.engine.calls] == ["list_decisions", "get_execution_policy"]
    assert "Confidence must be at least 0.7." in ops("check")[1]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("ALGENTA_API_KEY", "wrong"),
        ("ALGENTA_BASE_URL", "ftp://127.0.0.1"),
        ("ALGENTA_WEBHOOK_URL", ""),
        ("ALGENTA_WEBHOOK_URL", "hooks.example/orders"),
        ("ALGENTA_WEBHOOK_SECRET", "short"),
        ("ALGENTA_LEDGER_URL", "ledger.db"),
    ],
)
def test_check_names_the_variable_to_fix(ops, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    status, text = ops("check", "--profile", "execute")

    assert status == 1
    assert re.search(f"failed .*{variable}", words(text))


def test_check_reads_the_webhook_from_another_variable(ops, monkeypatch):
    assert ops("check", "--webhook-env", "ALGENTA_ORDERS")[0] == 1
    monkeypatch.setenv("ALGENTA_ORDERS", HOOK)
    assert ops("check", "--webhook-env", "ALGENTA_ORDERS")[0] == 0


@pytest.mark.parametrize("url", ["sqlite:///typo.db", "memory", ""])
def test_without_a_ledger_it_says_what_to_set_and_makes_none(ops, stub, url, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv("ALGENTA_LEDGER_URL", url)

    for command in EVERY_COMMAND:
        status, text = ops(*command)
        assert status == 2
        assert re.search("There is no ledger in .* Set ALGENTA_LEDGER_URL", words(text))
    assert (list(tmp_path.iterdir()), stub.requests) == ([], [])


def test_it_finds_the_default_ledger(ops, monkeypatch):
    monkeypatch.delenv("ALGENTA_LEDGER_URL")
    order = place(require_approval=True)

    assert order.id in ops("pending")[1]


def test_it_reads_an_older_ledger(ops, format_1_url, monkeypatch):
    monkeypatch.setenv("ALGENTA_LEDGER_URL", format_1_url)
    [(count,)] = run_sql(format_1_url, "SELECT count(*) FROM algenta_ledger_entries")

    entries = ops("history", "--json")[1]
    assert len(entries) == len(ops("history", "--csv")[1]) == count
    assert ops("history")[0] == ops("pending")[0] == 0
    assert {ops("show", entry["id"])[0] for entry in entries} == {0}


@pytest.mark.parametrize("ledger_url", ["postgresql"], indirect=True)
def test_each_command_works_on_postgresql(ops, stub, ledger_url, clock, monkeypatch):
    monkeypatch.setenv("ALGENTA_LEDGER_URL", ledger_url)
    lost, unwanted = leave_an_unknown(stub), place(quantity=200, require_approval=True)
    wanted = place(quantity=300, require_approval=True)
    stub.faults.answer("execute_decision", status=504)
    given_up = place(quantity=400)

    assert ops("check")[0] == 0
    assert [order["id"] for order in ops("pending", "--json")[1]["orders"]] == [unwanted.id, wanted.id]
    assert ops("pause", "--json") == (0, {"paused": ["*"]})
    assert ops("approve", wanted.id, "--by=grace")[0] == 2
    assert ops("resume")[0] == ops("approve", wanted.id, "--by=grace")[0] == 0
    assert ops("reject", unwanted.id, "--by=grace")[0] == 0
    assert "Still unknown: 2" in ops("settle")[1]
    assert ops("retry", lost.id, "--by=grace")[0] == 0
    assert ops("close", given_up.id, "--as=cancelled", "--by=grace")[0] == 0
    assert [sent.metadata["order"]["id"] for sent in stub.engine.deliveries] == [wanted.id, lost.id]
    assert "sending by grace" in words(ops("show", lost.id)[1])
    delivered = ops("history", "--csv", "--outcome=delivered")[1]
    assert [row["id"] for row in delivered] == [lost.id, wanted.id]
    clock(48)
    assert ops("prune", "--user=ada", "--json") == (0, {"deleted": 4})


def test_pending_says_how_long_each_order_has_waited(ops, clock):
    first, second = place(require_approval=True), place(BOB, require_approval=True)
    clock(2.5)

    status, text = ops("pending", "--tenant", "acme")
    assert status == 0
    assert text.splitlines() == [
        f"{first.id}  has waited 2 h 30 min, expires in 21 h 29 min",
        '    restock(sku="TEA-01", quantity=100)',
        "    amount 100, verdict proceed, user ada, tenant acme",
    ]
    assert [order["id"] for order in ops("pending", "--json")[1]["orders"]] == [first.id, second.id]
    clock(25)
    assert ops("pending") == (0, "No order waits for approval.\n")


def test_another_process_approves_an_order_once_and_signs_it(ops, stub, monkeypatch):
    monkeypatch.setenv("ALGENTA_WEBHOOK_SECRET", SECRET)
    order = place(require_approval=True)
    done = process("approve", order.id, "--by", "grace")

    assert (done.returncode, done.stdout.splitlines()[0]) == (0, f"Order {order.id} is delivered.")
    status, again = ops("approve", order.id, "--by", "dan", "--json")
    assert (status, again["approved_by"]) == (0, "grace")
    assert ops("reject", order.id, "--by", "dan")[0] == 1
    [sent] = stub.calls("execute_decision")
    assert sent.arguments["webhook_url"] == HOOK
    assert verify_delivery(sent.arguments["metadata"], SECRET).order_id == order.id


def test_approve_sends_only_with_the_orders_organisation_and_webhook(ops, stub, monkeypatch):
    monkeypatch.setenv("GLOBEX_HOOK", f"{HOOK}/globex")
    order = place(BOB, require_approval=True, allow_self_approval=False, webhook_url_env="GLOBEX_HOOK")

    def refusal(*options):
        status, text = ops("approve", order.id, *options)
        assert (status, stub.calls("execute_decision")) == (2, [])
        return words(text)

    assert "another organisation's key" in refusal("--by=grace", "--webhook-env=GLOBEX_HOOK")
    monkeypatch.setenv("ALGENTA_API_KEY", OTHER_KEY)
    assert re.search("webhook .* not set here.*--webhook-env", refusal("--by=grace"))
    assert "cannot approve it" in refusal("--by=bob", "--webhook-env=GLOBEX_HOOK")
    stub.stop()
    assert "is still pending" in refusal("--by=grace", "--webhook-env=GLOBEX_HOOK")
    stub.start()
    assert ops("approve", order.id, "--by=grace", "--webhook-env=GLOBEX_HOOK")[0] == 0
    assert [sent.arguments["webhook_url"] for sent in stub.calls("execute_decision")] == [f"{HOOK}/globex"]


def test_a_rejection_needs_no_engine_and_stands(ops, stub, monkeypatch):
    order = place(require_approval=True)
    monkeypatch.delenv("ALGENTA_API_KEY")
    stub.requests.clear()

    assert ops("reject", order.id, "--by=carol", "--reason=Too early.")[0] == 0
    status, text = ops("approve", order.id, "--by=grace")
    assert (status, stub.requests) == (1, [])
    assert "rejected by carol Too early." in words(text)
    status, text = ops("approve", "ord_9", "--by=grace")
    assert (status, "has no order 'ord_9'" in text) == (2, True)


def test_retry_sends_an_order_that_never_arrived(ops, stub):
    order = leave_an_unknown(stub)
    status, text = ops("settle")

    assert status == 1
    assert re.search(f"Still unknown: 1\n.*unknown  {order.id}", text)
    assert ops("retry", order.id, "--by=grace")[0] == ops("settle")[0] == 0
    assert ops("retry", order.id, "--by=grace")[0] == 2
    assert [sent.arguments["metadata"]["order"]["id"] for sent in stub.calls("execute_decision")] == [
        order.id
    ]


@pytest.mark.parametrize("state", ["delivered", "cancelled"])
def test_close_records_what_a_person_found(ops, stub, state):
    order = leave_an_unknown(stub)
    status, closed = ops("close", order.id, "--as", state, "--by=grace", "--reason=I rang them.", "--json")

    event = closed["events"][-1]
    assert (status, event["status"], event["by"], event["reason"]) == (0, state, "grace", "I rang them.")
    assert (ops("settle")[0], stub.engine.deliveries) == (0, [])


def test_a_pause_in_another_process_stops_every_send_whatever_its_other_settings(ops, stub, monkeypatch):
    waiting = place(require_approval=True)
    with monkeypatch.context() as shell:
        shell.setenv("ALGENTA_WEBHOOK_URL", "nonsense")
        done = process("pause")

    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "Orders are paused for all tenants.")
    assert "ledger.db" in "".join(done.stdout.split())
    with pytest.raises(OrderRefused, match="paused"):
        place(BOB)
    assert ops("approve", waiting.id, "--by=grace")[0] == 2
    assert stub.calls("execute_decision") == []
    for command in ("pending", "check"):
        assert "Orders are paused for all tenants." in words(ops(command)[1])
    assert ops("resume", "--json") == (0, {"paused": []})
    assert ops("approve", waiting.id, "--by=grace")[0] == 0


def test_one_tenant_is_paused_and_a_mistyped_one_is_noticed(ops):
    place()

    assert ops("pause", "--tenant=acme", "--json") == (0, {"paused": ["acme"]})
    with pytest.raises(OrderRefused, match="paused"):
        place(quantity=200)
    assert place(BOB).status == "delivered"
    status, text = ops("pause", "--tenant=Globex")
    assert (status, "Check the spelling." in text) == (1, True)
    assert ops("resume", "--tenant=acme", "--json") == (0, {"paused": ["Globex"]})


def test_history_lists_every_keys_entries_and_needs_no_key(ops, monkeypatch):
    agent().run(*decide(), caller=ADA)
    between = datetime.now(UTC)
    agent().run(*decide(RISKY), caller=BOB)
    monkeypatch.delenv("ALGENTA_API_KEY")

    def listed(*options):
        return [(entry["user"], entry["outcome"]) for entry in ops("history", "--json", *options)[1]]

    ada, bob = [("ada", "ok")] * 2 + [("ada", "delivered")], [("bob", "ok")] * 2 + [("bob", "blocked")]
    assert listed() == ada + bob
    assert listed("--user", "ada") == listed("--until", between.isoformat()) == ada
    assert listed("--request", "r2") == listed("--tenant", "globex") == bob
    assert listed("--since", f"{between:%Y-%m-%d %H:%M:%S.%f} UTC") == bob
    assert listed("--outcome", "blocked") == listed("--limit", "1") == bob[-1:]
    assert ops("history", "--user", "eve") == (1, "No entry matches.\n")
    assert ops("history", "--user", "eve", "--json") == ops("history", "--user", "eve", "--csv") == (1, [])
    status, text = ops("history", "--limit", "2")
    assert status == 0
    assert re.search(
        r"execute_decision blocked ord_\w+ restock user bob, .* request r2, gate \w+", words(text)
    )
    assert "newest 2" in text
    assert "newest" not in ops("history", "--limit", "6")[1]


def test_an_export_is_whole(ops, monkeypatch):
    monkeypatch.setattr("algenta_contract.ops._commands.PAGE", 7)
    for quantity in range(10, 28):
        place(quantity=quantity)

    entries, rows = ops("history", "--json")[1], ops("history", "--csv")[1]
    assert [entry["id"] for entry in entries] == [row["id"] for row in rows]
    assert len({row["id"] for row in rows}) == len(rows) == 54
    assert [
        (r["action"], json.loads(r["arguments"]), float(r["amount"])) for r in rows if r["destination"]
    ] == [("restock", {"sku": "TEA-01", "quantity": quantity}, quantity) for quantity in range(10, 28)]
    assert "newest 50" in ops("history")[1]


def test_a_cell_that_a_spreadsheet_would_run_stays_text(ops):
    users = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\uff1d1"]
    for user in [*users, "\t=1", 'a,"b"']:
        place(Caller(user=user))

    rows = ops("history", "--csv", "--outcome=delivered")[1]
    assert [row["user"] for row in rows] == [*(f"'{user}" for user in users), r"\t=1", 'a,"b"']


@pytest.mark.parametrize(
    "option", ["--limit=0", "--limit=ten", f"--limit={10**30}", "--user=", "--outcome=x", "--since=1/2/27"]
)
def test_a_bad_option_is_named(option, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["history", option])
    assert f"argument {option.partition('=')[0]}" in capsys.readouterr().err


def test_show_tells_who_asked_on_what_evidence_who_answered_and_when(ops, clock):
    [pending] = agent(require_approval=True).run(simulate(RISKY), *decide(), caller=ADA).pending
    clock(3)
    ops("approve", pending.id, "--by=dan")

    status, text = ops("show", f" {pending.decision_id} ")
    assert status == 0
    events = re.findall(r"^(\S+ \S+) UTC  (.*)", text, re.MULTILINE)
    assert [words(what) for _, what in events] == ["pending by ada", "sending by dan", "delivered"]
    asked, answered, _ = (datetime.fromisoformat(when) for when, _ in events)
    assert round((answered - asked) / timedelta(hours=1)) == 3
    lines = set(map(words, text.splitlines()))
    assert lines >= {"Asked by: ada", "Action: restock", "Simulations: 2", "Verdict: proceed"}
    assert re.search("simulate  ok  run_0002.*the webhook answered 200", text, re.DOTALL)
    [story] = ops("show", pending.decision_id, "--json")[1]
    assert [entry["outcome"] for entry in story["entries"]] == ["ok", "ok", "delivered"]
    assert ops("show", pending.id, "--json")[1][0]["orders"] == story["orders"] != []
    assert text.endswith(ops("show", pending.id)[1])
    assert ops("show", "dec_9") == (1, "The ledger has no entry for dec_9.\n")


def test_an_actions_story_ends_with_its_order(ops):
    [story] = ops("show", place().decision_id, "--json")[1]

    assert [entry["tool"] for entry in story["entries"]] == ["simulate", "log_decision", "execute_decision"]


def test_show_keeps_two_engines_decisions_of_one_id_apart(ops):
    agent().run(*decide(), caller=ADA)
    with StubServer(api_key=[KEY, OTHER_KEY]) as other:
        Driver(profile="execute", base_url=other.url).run(*decide(RISKY), caller=BOB)

    stories = ops("show", "dec_0001", "--json")[1]
    assert [[entry["user"] for entry in story["entries"]] for story in stories] == [["ada"] * 3, ["bob"] * 3]
    assert re.search(
        r"Of the org.*delivered.*Of the org.*blocked.*gate \w+", ops("show", "dec_0001")[1], re.S
    )


def test_a_models_text_cannot_drive_the_terminal(ops):
    def log(results):
        run_id = latest(results, "simulate", "run_id")
        return call("log_decision", chosen_action=ESCAPES + ".", rationale=ESCAPES, run_id=run_id)

    caller = Caller(user=ESCAPES, metadata={ESCAPES: ESCAPES})
    agent(require_approval=True).run(simulate(), log, execute(), caller=caller)

    for command in (["history"], ["pending"], ["show", "dec_0001"], ["show", ESCAPES]):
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
    assert "other organisations: 1" in ops("settle")[1]
    monkeypatch.setenv("ALGENTA_API_KEY", OTHER_KEY)
    assert ops("settle")[0] == 0
    assert "read back from the engine's record" in words(ops("show", "dec_0002")[1])
    assert len(stub.calls("execute_decision")) == 2


def test_a_decision_that_never_arrived_fails_settle_for_a_day_only(ops, stub, clock):
    stub.faults.answer("log_decision", status=504)
    agent().run(*decide()[:2], caller=ADA)

    status, result = ops("settle", "--json")
    assert (status, [entry["tool"] for entry in result["unknown"]]) == (1, ["log_decision"])
    clock(25)
    assert ops("settle")[0] == 0
    ops("prune", "--user", "ada")
    assert ops("history", "--json")[1] == []


def test_prune_keeps_open_orders_and_what_a_rule_counts(ops, stub, clock):
    unknown = leave_an_unknown(stub)
    place(quantity=200)
    bobs = place(Caller(user="bob"))
    clock(24 * 400)
    later = f"{datetime.now(UTC) + timedelta(days=999):%Y-%m-%d}"
    recent = place(Caller(user="eve"), max_age=timedelta(days=999))

    assert ops("prune")[0] == 2
    assert ops("prune", "--before=2001-01-01", "--json") == (0, {"deleted": 0})
    assert ops("prune", "--user=bob", "--json") == (0, {"deleted": 1})
    assert ops("show", bobs.id)[0] == 1
    ops("prune", "--before", later)
    assert ops("show", unknown.id)[0] == ops("show", recent.id)[0] == 0


@pytest.mark.parametrize("command", [[], *([command[0]] for command in EVERY_COMMAND), ["check"]])
def test_help_fits_80_columns(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    with pytest.raises(SystemExit, match="0"):
        main([*command, "--help"])
    assert max(map(len, capsys.readouterr().out.splitlines())) <= 80


def test_the_installed_command_reads_on_an_ascii_terminal_without_the_slow_imports(stub, monkeypatch):
    place(Caller(user="zoë"))
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = process("history", "--outcome", "delivered")

    assert (done.returncode, r"user zo\xeb" in done.stdout) == (0, True)
    assert re.findall(r"\| +(haystack|pydantic_ai|mcp)\n", done.stderr) == []
    assert process("--version").stdout == f"algenta-ops {__version__}\n"
