"""The ledger in memory, in SQLite, in a real PostgreSQL and behind PgBouncer."""

import asyncio
import contextlib
import itertools
import logging
import random
import stat
import threading
import time
import traceback
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import urlsplit

import pytest

from algenta_contract import (
    AlgentaError,
    Budget,
    Caller,
    ConfigurationError,
    Guardrails,
    Ledger,
    LedgerError,
    OrderRefused,
    Orders,
)
from algenta_contract.adapter import Gateway, Request, Run, check
from algenta_contract.ledger._databases import database_at
from algenta_contract.ledger._store import Store
from algenta_stub._port import reserved_port
from support import racer
from support.postgres import PASSWORD, connected, freezer_for, run_sql
from support.racer import gateway_to, orders_at, racing
from support.script import HOOK, KEY, decide, hide_records, logged, simulate

pytest_plugins = ["support.ledger_fixtures"]


def in_stores(*names):
    return pytest.mark.parametrize("ledger_url", names, indirect=True)


@pytest.fixture
def impatient(monkeypatch):
    """The ledger's timeout, and its wait for a lock, are a second."""
    monkeypatch.setattr("algenta_contract.ledger._databases.WAIT_SECONDS", 1)
    monkeypatch.setattr("algenta_contract.pipeline._context._LEDGER_SECONDS", 1)


@contextlib.contextmanager
def locked(url):
    """Another program keeps everyone else from writing."""
    with connected(url) as db:
        tables = "algenta_ledger_calls, algenta_ledger_orders"
        db.execute("BEGIN IMMEDIATE" if url.startswith("sqlite") else f"LOCK {tables} IN SHARE MODE")
        yield


def eventually(read):
    """Gives what `read` gives, once it is true. The ledger catches up in the background."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with contextlib.suppress(LedgerError):
            if value := read():
                return value
        time.sleep(0.05)
    raise AssertionError("It never came about.")


def check_ledger(url, ledger_url):
    return asyncio.run(check(lambda: gateway_to(url, ledger_url))).findings[-1]


def simulation(**fields):
    return Request("simulate", simulate().arguments, **fields)


def logging_of(run_id, action="restock", **fields):
    return Request("log_decision", {"chosen_action": action, "run_id": run_id}, **fields)


def execution(decision_id, **fields):
    return Request("execute_decision", {"decision_id": decision_id}, **fields)


def nth(tool, number, seen):
    """Matches one call of a tool, and adds it to `seen`."""
    count = itertools.count(1)

    def is_due(request):
        if due := request.tool == tool and next(count) == number:
            seen.append(request.arguments)
        return due

    return is_due


# The default ledger


def test_the_default_ledger_is_made_at_the_first_write_for_its_user_alone(
    guarded, stub, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_STATE_HOME", str(state := tmp_path / "state"))
    driver = guarded()
    assert driver.toolset.orders.find() == driver.toolset.ledger.find() == []
    assert check_ledger(stub.url, None).status == "ok"
    assert not state.exists()

    assert driver.run(*decide()).signals == ["ok"] * 3
    assert {path.name: stat.S_IMODE(path.stat().st_mode) for path in state.rglob("*")} == {
        "algenta-adapters": 0o700,
        **dict.fromkeys(["ledger.db", "ledger.db-wal", "ledger.db-shm"], 0o600),
    }
    by_path = orders_at(stub.url, f"sqlite:///{state}/algenta-adapters/ledger.db")
    assert [order.status for order in by_path.find()] == ["delivered"]


@pytest.mark.parametrize("trouble", ["a file is in the way", "no home", "not a database"])
def test_without_a_default_ledger_nothing_is_executed_and_the_rest_works(
    stub, tmp_path, monkeypatch, trouble
):
    monkeypatch.setenv("XDG_STATE_HOME", str(state := tmp_path / "state"))
    monkeypatch.chdir(tmp_path)
    if trouble == "no home":
        monkeypatch.delenv("XDG_STATE_HOME")
        monkeypatch.delenv("HOME", raising=False)
        monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    else:
        file = state / "algenta-adapters" / "ledger.db" if trouble == "not a database" else state
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("Some notes. " * 100)
    before, gateway = list(tmp_path.rglob("*")), gateway_to(stub.url, None)

    assert gateway.call(Request("get_contract", {})).status == gateway.call(simulation()).status == "ok"
    outcome = gateway.call(execution(logged(stub)))
    assert (outcome.status, outcome.recoverable_by) == ("error", "developer")
    with pytest.raises(LedgerError, match="ALGENTA_LEDGER_URL"):
        orders_at(stub.url, None).place("restock", {"sku": "TEA"})
    finding = check_ledger(stub.url, None)
    assert finding.status == "failed"
    assert "ALGENTA_LEDGER_URL" in outcome.text
    assert "ALGENTA_LEDGER_URL" in finding.message
    assert (stub.calls("execute_decision"), list(tmp_path.rglob("*"))) == ([], before)


# Budgets


@in_stores("sqlite", "postgresql")
def test_a_budget_counts_exactly_its_period_whatever_became_of_the_orders(ledger_url, stub):
    """The ledger keeps totals. Here they are compared with a sum over the orders themselves."""
    rng, now, period = random.Random(0), [time.time()], timedelta(minutes=50)
    settings = gateway_to(stub.url, None, actions=[racer.restock], max_age=timedelta(minutes=40)).settings
    store = Store(database_at(ledger_url), lambda: now[0])
    orders = Orders(Gateway(settings, store=store).acting_for)
    asking, limited = Guardrails(require_approval=True), Guardrails(budget=Budget(10_000, per=period))

    def counts(order):
        is_recent = store.now() - order.events[-1].time < period
        return order.status == "pending" or (
            is_recent and (order.status == "delivered" or order.may_have_acted)
        )

    with contextlib.closing(store):
        for n in range(40):
            now[0] += rng.choice([0, 1, 200, 899, 900])
            if n % 5 == 0:
                stub.faults.answer("execute_decision", status=rng.choice([429, 502]))
            caller = Caller(guardrails=rng.choice([asking, Guardrails()]))
            with contextlib.suppress(AlgentaError):
                orders.place("restock", {"sku": str(n), "quantity": 10 + n}, caller=caller)
                order = rng.choice(orders.find(limit=5))
                if order.status == "pending":
                    rng.choice([orders.approve, orders.reject])(order.id, by="grace")
                elif order.status == "unknown":
                    orders.close(order.id, delivered=rng.random() < 0.5, by="grace")

            left = 10_000 - sum(order.amount for order in orders.find() if counts(order))
            with pytest.raises(OrderRefused, match=f"has {left:,.0f} left"):
                orders.place("restock", {"sku": "all", "quantity": 10_001}, caller=Caller(guardrails=limited))
        assert {order.status for order in orders.find()} >= {"delivered", "rejected", "expired", "cancelled"}


# Races


@pytest.mark.processes
def test_eight_processes_race_for_a_twin_a_budget_and_an_answer(ledger_url, stub):
    with racing(racer.race_for_orders, stub.url, ledger_url) as processes:
        pass

    assert [process.exitcode for process in processes] == [0] * 8
    orders = orders_at(stub.url, ledger_url)
    assert [order.status for order in orders.find(tenant="twins")] == ["delivered"]
    assert [(order.status, order.amount) for order in orders.find(tenant="budget")] == [
        ("delivered", 100)
    ] * 10
    histories = [[event.status for event in order.events] for order in orders.find(tenant="answers")]
    assert len(histories) == 3
    assert all(one in (["pending", "rejected"], ["pending", "sending", "delivered"]) for one in histories)
    sent = sorted(call.arguments["metadata"]["order"]["id"] for call in stub.calls("execute_decision"))
    assert sent == sorted(order.id for order in orders.find(status="delivered"))


@in_stores("sqlite", *(pytest.param(name, marks=pytest.mark.slow) for name in ("postgresql", "pgbouncer")))
@pytest.mark.processes
def test_eight_processes_race_while_some_are_killed(ledger_url, stub):
    own = [logged(stub) for _ in range(8)]
    fatal = [("log_decision", 3, []), ("execute_decision", racer.LIMIT + 4, []), ("log_decision", 12, [])]
    held = [stub.faults.delay_reply(nth(*call), seconds=600) for call in fatal]
    with racing(racer.race_for_evidence, stub.url, ledger_url, own) as processes:
        for fault, (_, _, seen) in zip(held, fatal, strict=True):
            assert fault.reached.wait(120)
            decision = stub.engine.decisions.get(seen[0].get("decision_id"), seen[0])
            processes[int(decision["chosen_action"])].kill()

    assert Counter(process.exitcode for process in processes) == {0: 5, -9: 3}
    delivered = [delivery.decision_id for delivery in stub.engine.deliveries]
    assert len(set(own).intersection(delivered)) == racer.LIMIT
    spent = Counter(call.arguments.get("run_id") for call in stub.calls("log_decision")[len(own) :])
    assert list(spent.values()) == [1] * 8 * racer.SIMULATIONS_EACH

    ledger = Ledger(gateway := gateway_to(stub.url, ledger_url))
    unknown = ledger.find(outcome="unknown")
    assert sorted(entry.tool for entry in unknown) == sorted(tool for tool, _, _ in fatal)
    settled = asyncio.run(gateway.settle())
    assert [entry.id for entry in settled] == [entry.id for entry in unknown]
    assert sorted(entry.outcome for entry in settled) == ["delivered", "ok", "ok"]
    assert sorted(entry.decision_id for entry in ledger.find(outcome="delivered")) == sorted(delivered)
    decisions = {entry.decision_id for entry in ledger.find(outcome="ok") if entry.decision_id}
    assert decisions == stub.engine.decisions.keys() - own


@in_stores("pgbouncer")
def test_no_order_fails_behind_a_pooler(ledger_url, stub):
    """A driver prepares a statement once it has run a few times, in a session that the next one lacks."""
    orders = orders_at(stub.url, ledger_url)

    async def place_all():
        return await asyncio.gather(*(orders.place_async("restock", {"sku": str(n)}) for n in range(30)))

    assert [order.status for order in asyncio.run(place_all())] == ["delivered"] * 30
    assert len(orders.find(status="delivered")) == len(stub.engine.deliveries) == 30


# A database that fails


def test_a_held_lock_fails_the_call_and_leaves_no_order(ledger_url, stub, impatient):
    gateway = gateway_to(stub.url, ledger_url)
    eventually(lambda: gateway.call(simulation()).entry)
    with locked(ledger_url):
        outcome = gateway.call(request := execution(logged(stub)))

    assert (outcome.status, outcome.recoverable_by) == ("error", "developer")
    assert "ALGENTA_LEDGER_URL" in outcome.text
    assert stub.calls("execute_decision") == []
    assert gateway.call(request).status == "delivered"
    [order] = orders_at(stub.url, ledger_url).find()
    assert [event.status for event in order.events] == ["sending", "delivered"]


@in_stores("postgresql")
def test_the_wait_for_a_frozen_database_is_the_calls_own_timeout(ledger_url, stub):
    with freezer_for(ledger_url) as freezer:
        gateway_to(stub.url, freezer.url).call(simulation())
        gateway = gateway_to(stub.url, freezer.url, timeout=1)
        freezer.freeze()
        outcome = gateway.call(execution(logged(stub)))
        freezer.thawed.set()

        assert "did not answer within 1 s" in outcome.text
        assert (stub.calls("execute_decision"), orders_at(stub.url, freezer.url).find()) == ([], [])


@in_stores("postgresql", "pgbouncer")
@pytest.mark.parametrize("arrives", [True, False], ids=["its reply stalls", "it stalls"])
def test_a_commit_that_stalls_leaves_no_order_that_was_never_sent(ledger_url, stub, impatient, arrives):
    with freezer_for(ledger_url) as freezer:
        orders = orders_at(stub.url, freezer.url, max_executions=1)
        eventually(lambda: orders.resume() == [])
        freezer.freeze_at_commit(arrives=arrives)
        with pytest.raises(LedgerError, match="did not answer within 1 s"):
            orders.place("restock", {"sku": "TEA"}, caller=Caller(request_id="one"))
        if arrives:
            assert run_sql(ledger_url, "SELECT status FROM algenta_ledger_orders") == [("sending",)]
        freezer.thawed.set()

        eventually(lambda: all(order.status == "cancelled" for order in orders.find()))
        assert stub.calls("execute_decision") == []
        again = orders.place("restock", {"sku": "TEA"}, caller=Caller(request_id="one"))
        assert (again.status, again.duplicate, len(stub.engine.deliveries)) == ("delivered", False, 1)
        assert {order.status for order in orders.find() if order.id != again.id} <= {"cancelled"}


@in_stores("postgresql")
def test_connections_that_never_answer_again_are_given_up(ledger_url, stub, impatient):
    """Without that, each keeps one of the store's threads, and then no order is ever placed again."""
    with freezer_for(ledger_url) as freezer, ThreadPoolExecutor(4) as pool:
        gateway = gateway_to(stub.url, freezer.url)
        eventually(lambda: gateway.call(simulation()).entry)
        with locked(ledger_url):  # So that each writer opens a connection.
            list(pool.map(gateway.call, [simulation()] * 4))
            freezer.lose_connections()
        list(pool.map(gateway.call, [simulation()] * 4))

        decision_id = logged(stub)
        eventually(lambda: gateway.call(execution(decision_id)).status == "delivered")
        assert len(stub.engine.deliveries) == 1


def test_a_database_that_fails_after_the_send_still_gives_the_receipt(ledger_url, stub, caplog):
    gateway, held = gateway_to(stub.url, ledger_url), stub.faults.delay_reply("execute_decision", seconds=60)
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(gateway.call, execution(logged(stub)))
        assert held.reached.wait(60)
        run_sql(ledger_url, "ALTER TABLE algenta_ledger_order_index RENAME TO gone")
        held.release.set()

    assert outcome.result().execution.is_delivered()
    assert "ended as delivered, which is not on record yet" in caplog.text
    assert [entry.outcome for entry in Ledger(gateway).find()] == ["unknown"]
    run_sql(ledger_url, "ALTER TABLE gone RENAME TO algenta_ledger_order_index")
    eventually(lambda: Ledger(gateway).find(outcome="delivered"))
    assert len(stub.calls("execute_decision")) == 1


@in_stores("sqlite", "postgresql")
def test_a_waiting_database_blocks_neither_the_io_thread_nor_the_callers_loop(ledger_url, stub, monkeypatch):
    gateway, waiting = gateway_to(stub.url, ledger_url), threading.Event()
    first, begin = gateway.call(simulation()).entry, gateway.store.database.begin
    monkeypatch.setattr(gateway.store.database, "begin", lambda *a, **k: (waiting.set(), begin(*a, **k)))

    async def main():
        with locked(ledger_url):
            write = asyncio.ensure_future(gateway.call_async(simulation()))
            assert await asyncio.to_thread(waiting.wait, 60)
            assert (await gateway.call_async(Request("get_contract", {}))).status == "ok"
            assert await Ledger(gateway).find_async() == [first]
            assert not write.done()
        return await write

    assert asyncio.run(main()).entry.outcome == "ok"


@in_stores("postgresql")
def test_a_database_that_has_dropped_its_connections_is_connected_to_again(ledger_url, stub):
    gateway = gateway_to(stub.url, f"{ledger_url}&application_name=dropped")
    run_id = gateway.call(simulation()).entry.run_id
    ours = "pg_stat_activity WHERE application_name = 'dropped'"
    assert run_sql(ledger_url, f"SELECT pg_terminate_backend(pid, 60000) FROM {ours}")

    assert gateway.call(logging_of(run_id)).status == "ok"


@in_stores("postgresql")
@pytest.mark.parametrize("grant", ["SELECT", "SELECT, INSERT, UPDATE", "no tables", "read-only"])
def test_a_role_that_cannot_write_fails_the_check_and_sends_nothing(ledger_url, stub, grant):
    role = schema = ledger_url.partition("schema=")[2]
    statements = [
        f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'",
        f"GRANT USAGE ON SCHEMA {schema} TO {role}",
    ]
    if grant != "no tables":
        gateway_to(stub.url, ledger_url).call(simulation())
        statements += [
            f"GRANT {grant.replace('read-only', 'ALL')} ON ALL TABLES IN SCHEMA {schema} TO {role}"
        ]
    if grant == "read-only":  # As on a standby.
        statements += [f"ALTER ROLE {role} SET default_transaction_read_only = on"]
    run_sql(ledger_url, "; ".join(statements))
    url = ledger_url.replace("//ledger:", f"//{role}:")

    assert check_ledger(stub.url, ledger_url).status == "ok"
    finding = check_ledger(stub.url, url)
    assert finding.status == "failed"
    assert ("read-only" if grant == "read-only" else "permission denied") in finding.message
    assert len(Ledger(gateway_to(stub.url, url)).find()) == (grant != "no tables")
    if "INSERT" not in grant:
        assert "ALGENTA_LEDGER_URL" in gateway_to(stub.url, url).call(execution(logged(stub))).text
        assert stub.calls("execute_decision") == []


@in_stores("sqlite", "postgresql")
def test_tables_of_a_newer_version_are_refused(ledger_url, stub):
    run_sql(ledger_url, "CREATE TABLE algenta_ledger_version AS SELECT 3 AS version")
    gateway = gateway_to(stub.url, ledger_url)

    with pytest.raises(LedgerError, match="version 3, but this release reads 2"):
        Ledger(gateway).find()
    assert "version 3" in gateway.call(execution(logged(stub))).text
    assert stub.calls("execute_decision") == []


# Lookups


@in_stores("memory", "sqlite", "postgresql")
def test_a_lost_decision_is_settled_even_after_it_has_been_executed(ledger_url, stub):
    gateway = gateway_to(stub.url, ledger_url)
    stub.faults.lose_reply("log_decision")
    hide_records(stub)
    assert gateway.call(logging_of(gateway.call(simulation()).entry.run_id)).status == "unknown"
    stub.faults.clear()
    assert gateway.call(execution("dec_0001")).status == "delivered"

    assert [(e.outcome, e.decision_id) for e in asyncio.run(gateway.settle())] == [("ok", "dec_0001")]


def test_a_lookup_that_stalls_does_not_keep_an_execution_unknown(stub, monkeypatch):
    monkeypatch.setattr("algenta_contract.engine._lookup._ONE_LOOK", 0)
    gateway = gateway_to(stub.url, None)
    decision = gateway.call(logging_of(gateway.call(simulation()).entry.run_id))
    stub.faults.lose_reply("execute_decision")
    stub.faults.delay_reply("get_decision", seconds=60)

    assert gateway.call(execution(decision.entry.decision_id)).execution.read_back


# URLs and text


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ("postgresql://ledger:SECRET@HOST/postgres", "password authentication failed"),
        ("postgres://ledger@HOST/postgres?password=SECRET", "password authentication failed"),
        ("postgresql://ledger:SECRET@CLOSED/postgres", "refused"),
        ("postgresql://ledger:SECRET@HOST/postgres?colour=SECRET", "colour"),
        ("postgresql://ledger:1@SECRET@HOST/postgres", "%40"),
        ("postgresql://ledger:SECRET/postgres", "must look like"),
        ("postgresql://ledger:RIGHT@HOST/postgres?ssl=true", "does not support SSL"),
        ("postgresql+asyncpg://ledger:RIGHT@HOST/postgres?ssl=require", "does not support SSL"),
        ("postgresql://ledger:RIGHT@HOST/postgres?schema=missing", "no schema"),
        ("mysql://ledger:SECRET@HOST/postgres", "must look like"),
        ("host=127.0.0.1 password=SECRET", "must look like"),
        ("sqlite:///no/such/folder/ledger.db", "missing or read-only"),
        ("sqlite:///ledger.db?timeout=SECRET", "must look like"),
        ("sqlite://", "must look like"),
    ],
)
def test_a_wrong_url_names_its_cause_and_never_its_password(postgresql, stub, caplog, form, cause):
    caplog.set_level(logging.DEBUG, "algenta")
    texts = []
    with reserved_port() as closed:
        url = form.replace("SECRET", f"not-{PASSWORD}").replace("RIGHT", PASSWORD)
        url = url.replace("HOST", f"127.0.0.1:{urlsplit(postgresql).port}").replace(
            "CLOSED", f"127.0.0.1:{closed}"
        )

        def use():
            gateway = gateway_to(stub.url, url)
            texts.extend(map(repr, [gateway.settings, gateway.call(execution(logged(stub)))]))
            orders_at(stub.url, url).pause()

        with pytest.raises((ConfigurationError, LedgerError), match=cause) as raised:
            use()

    assert PASSWORD not in "".join([*texts, caplog.text, *traceback.format_exception(raised.value)])
    assert stub.calls("execute_decision") == []


@pytest.mark.parametrize(
    ("ledger_url", "scheme", "options"),
    [
        ("sqlite", "sqlite+aiosqlite", "?timeout=30&check_same_thread=false"),
        ("postgresql", "postgres", "&ssl=false"),
        ("postgresql", "postgresql+psycopg2", "&sslmode=prefer&application_name=shop&connect_timeout=20"),
        (
            "pgbouncer",
            "postgresql+asyncpg",
            "&ssl=prefer&prepared_statement_cache_size=0&statement_cache_size=0",
        ),
        ("postgresql", "postgresql+asyncpg", "&command_timeout=60&min_size=1&max_size=5&async_fallback=true"),
        ("pgbouncer", "postgresql", "&pgbouncer=true&connection_limit=5&pool_timeout=10"),
    ],
    indirect=["ledger_url"],
)
def test_an_applications_own_url_works(ledger_url, stub, scheme, options):
    own = f"{scheme}:{ledger_url.partition(':')[2]}{options}"
    order = orders_at(stub.url, own).place("restock", {"sku": "TEA"})

    assert run_sql(ledger_url, "SELECT id, status FROM algenta_ledger_orders") == [(order.id, "delivered")]


@pytest.mark.parametrize(
    "option", ["schema=Shop%20A", "currentSchema=Shop+A", "options=-csearch_path%3Dshop"]
)
def test_the_tables_are_made_in_the_urls_schema(postgresql, stub, option):
    schema = "Shop A" if "Shop" in option else "shop"
    run_sql(postgresql, f'DROP SCHEMA IF EXISTS "{schema}" CASCADE; CREATE SCHEMA "{schema}"')
    order = orders_at(stub.url, f"{postgresql}?{option}").place("restock", {"sku": "TEA"})

    assert run_sql(postgresql, f'SELECT id FROM "{schema}".algenta_ledger_orders') == [(order.id,)]


@in_stores("memory", "sqlite", "postgresql")
def test_odd_text_is_kept_whole_and_found_again(ledger_url, stub):
    long = "".join(uuid.UUID(int=n**9).hex for n in range(300))
    texts = ["a\0b", "a", long, long + "x", "'; DROP TABLE x; -- %s :name", "Zoë 🙂\n", "\ud800", "\\ud800"]
    gateway = gateway_to(stub.url, ledger_url)
    for text in texts:
        own = gateway.acting_for(Caller(user=text, request_id=text))
        call = {"call_id": text, "step": text, "run": Run(text)}
        run_id = own.call(simulation(**call)).entry.run_id
        action = text.encode(errors="replace").decode()
        decision_id = own.call(logging_of(run_id, action, **call)).entry.decision_id
        assert own.call(execution(decision_id, **call)).status == "delivered"
        assert (
            own.call(execution(text, **call)).status == own.call(logging_of(text, **call)).status == "refused"
        )

    for text in texts:
        entries = Ledger(gateway).find(user=text, request_id=text)
        assert [(entry.user, entry.call_id) for entry in entries] == [(text, text)] * 3
        assert entries[-1].action == text.encode(errors="replace").decode()
        assert Ledger(gateway).find(decision_id=text) == Ledger(gateway).find(run_id=text) == []
        assert [secret for secret in (KEY, HOOK) if secret in ascii(entries)] == []
