"""The ledger in memory, in SQLite and in a real PostgreSQL, through the contract's Gateway."""

import asyncio
import contextlib
import itertools
import logging
import multiprocessing
import threading
import traceback
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sql

from algenta_contract import Caller, ConfigurationError, Ledger, LedgerError
from algenta_contract.adapter import Request, Run
from algenta_stub._port import reserved_port
from pydantic_ai_algenta import AlgentaToolset
from support import racer
from support.postgres import PASSWORD, postgres_server
from support.racer import gateway_to
from support.script import HOOK, KEY, hide_records, logged, simulate

IN_EACH_STORE = pytest.mark.parametrize("url", ["memory", "sqlite", "postgresql"], indirect=True)
ON_POSTGRES = pytest.mark.parametrize("url", ["postgresql"], indirect=True)


@pytest.fixture(scope="module")
def postgres():
    with postgres_server() as origin:
        with connected(origin + "postgres") as connection:
            connection.exec_driver_sql("CREATE DATABASE tests")
        yield origin + "tests"


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "memory":
        yield None
        return
    url = f"sqlite:///{tmp_path}/ledger.db"
    if request.param == "postgresql":
        schema, database = f"s{uuid.uuid4().hex}", request.getfixturevalue("postgres")
        with connected(database) as connection:
            connection.exec_driver_sql(f"CREATE SCHEMA {schema}")
        url = f"{database}?options=-csearch_path%3D{schema}"
    yield url
    Ledger(url).store.close()


@contextlib.contextmanager
def connected(url):
    with sql.create_engine(url, poolclass=sql.NullPool, isolation_level="AUTOCOMMIT").connect() as connection:
        yield connection


def alter(url, statement):
    with connected(url) as connection:
        connection.exec_driver_sql(statement)


@contextlib.contextmanager
def locked(url):
    """Another program keeps everyone else from writing."""
    with connected(url) as connection:
        lock = "BEGIN IMMEDIATE" if "sqlite" in url else "BEGIN; LOCK algenta_ledger_entries IN SHARE MODE"
        connection.exec_driver_sql(lock)
        yield
        connection.exec_driver_sql("ROLLBACK")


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


def test_eight_processes_race_while_some_are_killed(url, stub):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["pytest", "algenta_contract.adapter", "algenta_contract.ledger._sql", "psycopg", "httpcore2"]
    )
    barrier, own = context.Barrier(8, timeout=120), [logged(stub) for _ in range(8)]
    processes = [
        context.Process(target=racer.race, args=(number, stub.url, url, own[number], barrier), daemon=True)
        for number in range(8)
    ]
    fatal = [("log_decision", 3, []), ("execute_decision", racer.LIMIT + 6, []), ("log_decision", 14, [])]
    held = [stub.faults.delay_reply(nth(*call), seconds=600) for call in fatal]
    for process in processes:
        process.start()
    try:
        for fault, (_, _, seen) in zip(held, fatal, strict=True):
            assert fault.reached.wait(120)
            decision = stub.engine.decisions.get(seen[0].get("decision_id"), seen[0])
            processes[int(decision["chosen_action"])].kill()
        for process in processes:
            process.join(120)
    finally:
        for process in processes:
            process.kill()

    assert Counter(process.exitcode for process in processes) == {0: 5, -9: 3}
    delivered = [delivery.decision_id for delivery in stub.engine.deliveries]
    assert len(set(own).intersection(delivered)) == racer.LIMIT
    spent = Counter(call.arguments.get("run_id") for call in stub.calls("log_decision")[len(own) :])
    assert list(spent.values()) == [1] * 8 * racer.SIMULATIONS_EACH

    toolset = AlgentaToolset(base_url=stub.url, api_key=KEY, ledger_url=url)
    unknown = toolset.ledger.find(outcome="unknown")
    assert sorted(entry.tool for entry in unknown) == sorted(tool for tool, _, _ in fatal)
    settled = asyncio.run(toolset.settle())
    assert [entry.id for entry in settled] == [entry.id for entry in unknown]
    assert sorted(entry.outcome for entry in settled) == ["delivered", "ok", "ok"]
    assert sorted(entry.decision_id for entry in toolset.ledger.find(outcome="delivered")) == sorted(
        delivered
    )
    decisions = {entry.decision_id for entry in toolset.ledger.find(outcome="ok") if entry.decision_id}
    assert decisions == stub.engine.decisions.keys() - own


def test_nothing_is_sent_if_the_entry_cannot_be_made(url, stub, monkeypatch):
    monkeypatch.setattr("algenta_contract.ledger._sql._WAIT_SECONDS", 0.2)
    gateway = gateway_to(stub.url, url)
    gateway.ledger.find()
    with locked(url):
        outcome = gateway.call(request := execution(logged(stub)))

    assert (outcome.word, outcome.fixer) == ("error", "developer")
    assert "The ledger's database failed" in outcome.text
    assert (stub.calls("execute_decision"), gateway.ledger.find()) == ([], [])
    assert gateway.call(request).word == "delivered"


def test_a_database_that_fails_after_the_send_still_gives_the_receipt(url, stub, caplog):
    gateway, held = gateway_to(stub.url, url), stub.faults.delay_reply("execute_decision", seconds=60)
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(gateway.call, execution(logged(stub)))
        assert held.reached.wait(60)
        alter(url, "ALTER TABLE algenta_ledger_claims RENAME TO gone")
        held.release.set()

    assert outcome.result().execution.is_delivered()
    assert "stays unknown, though it ended as delivered" in caplog.text
    assert [entry.outcome for entry in gateway.ledger.find()] == ["unknown"]
    alter(url, "ALTER TABLE gone RENAME TO algenta_ledger_claims")
    assert [entry.outcome for entry in asyncio.run(gateway.settle())] == ["delivered"]


@IN_EACH_STORE
def test_a_lost_decision_is_settled_even_after_it_has_been_executed(url, stub):
    gateway = gateway_to(stub.url, url)
    stub.faults.lose_reply("log_decision")
    hide_records(stub)
    assert gateway.call(logging_of(gateway.call(simulation()).entry.run_id)).word == "unknown"
    stub.faults.clear()
    assert gateway.call(execution("dec_0001")).word == "delivered"

    assert [(e.outcome, e.decision_id) for e in asyncio.run(gateway.settle())] == [("ok", "dec_0001")]


def test_a_lookup_that_stalls_does_not_keep_an_execution_unknown(stub, monkeypatch):
    monkeypatch.setattr("algenta_contract.engine._lookup._STALLED_AFTER", 0.01)
    gateway = gateway_to(stub.url, None)
    decision = gateway.call(logging_of(gateway.call(simulation()).entry.run_id))
    stub.faults.lose_reply("execute_decision")
    stub.faults.delay_reply("get_decision", seconds=60)

    assert gateway.call(execution(decision.entry.decision_id)).execution.read_back


def test_a_waiting_database_blocks_neither_the_io_thread_nor_the_callers_loop(url, stub):
    gateway, waiting = gateway_to(stub.url, url), threading.Event()
    gateway.ledger.find()

    def notice(connection, cursor, statement, *rest):
        if statement.startswith("INSERT"):
            waiting.set()

    async def main():
        with locked(url):
            write = asyncio.ensure_future(gateway.call_async(simulation()))
            assert await asyncio.to_thread(waiting.wait, 60)
            assert (await gateway.call_async(Request("get_contract", {}))).word == "ok"
            assert await gateway.ledger.find_async() == []
            assert not write.done()
        return await write

    sql.event.listen(sql.Engine, "before_cursor_execute", notice)
    try:
        assert asyncio.run(main()).word == "ok"
    finally:
        sql.event.remove(sql.Engine, "before_cursor_execute", notice)


@ON_POSTGRES
def test_a_database_that_has_dropped_its_connections_is_connected_to_again(url, stub):
    gateway = gateway_to(stub.url, url)
    run_id = gateway.call(simulation()).entry.run_id
    others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    alter(url, f"SELECT pg_terminate_backend(pid) FROM {others}")

    assert gateway.call(logging_of(run_id)).word == "ok"


def test_tables_of_a_newer_version_are_refused(url, stub):
    alter(url, "CREATE TABLE algenta_ledger_version (version INTEGER)")
    alter(url, "INSERT INTO algenta_ledger_version VALUES (2)")
    gateway = gateway_to(stub.url, url)

    with pytest.raises(LedgerError, match="version 2, but this release reads 1"):
        gateway.ledger.find()
    assert "version 2" in gateway.call(simulation()).text
    assert stub.calls() == []


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ("postgresql://ledger:SECRET@HOST/tests", "password authentication failed"),
        ("postgres://ledger@HOST/tests?password=SECRET", "password authentication failed"),
        ("postgresql://ledger:SECRET@CLOSED/tests", "refused"),
        ("postgresql://ledger:SECRET@HOST/tests?colour=SECRET", "colour"),
        ("postgresql://ledger:1@SECRET@HOST/tests", "%40"),
        ("postgresql://ledger:SECRET/tests", "must look like"),
        ("mysql://ledger:SECRET@HOST/tests", "must look like"),
        ("host=127.0.0.1 password=SECRET", "must look like"),
        ("sqlite:///no/such/folder/ledger.db", "unable to open"),
        ("sqlite:///ledger.db?timeout=SECRET", "must look like"),
        ("sqlite://", "must look like"),
    ],
)
def test_a_wrong_url_names_its_cause_and_never_its_password(postgres, stub, caplog, form, cause):
    caplog.set_level(logging.DEBUG, "algenta")
    secret, texts = f"not-{PASSWORD}", []
    with reserved_port() as closed:
        url = form.replace("SECRET", secret).replace("CLOSED", f"127.0.0.1:{closed}")
        url = url.replace("HOST", f"127.0.0.1:{sql.make_url(postgres).port}")

        def use():
            gateway = gateway_to(stub.url, url)
            texts.extend(map(repr, [gateway.settings, gateway.ledger, gateway.call(simulation())]))
            texts.append(repr(AlgentaToolset(base_url=stub.url, ledger_url=url)))
            gateway.ledger.find()

        with pytest.raises((ConfigurationError, LedgerError), match=cause) as raised:
            use()

    assert PASSWORD not in "".join([*texts, caplog.text, *traceback.format_exception(raised.value)])
    assert stub.calls() == []


def test_a_url_that_names_another_driver_works(url, stub):
    other = url.replace("sqlite:", "sqlite+aiosqlite:").replace("postgresql:", "postgresql+asyncpg:")
    gateway = gateway_to(stub.url, other)
    entry = gateway.call(simulation()).entry
    gateway.ledger.store.close()

    assert Ledger(url).find() == [entry]


@IN_EACH_STORE
def test_odd_text_is_kept_whole_and_found_again(url, stub):
    long = "".join(uuid.UUID(int=n**9).hex for n in range(300))
    texts = ["a\0b", "a", long, long + "x", "'; DROP TABLE x; -- %s :name", "Zoë 🙂\n", "\ud800", "\\ud800"]
    gateway = gateway_to(stub.url, url)
    for text in texts:
        own = gateway.acting_for(Caller(user=text, request_id=text))
        call = {"call_id": text, "step": 1, "run": Run(text)}
        run_id = own.call(simulation(**call)).entry.run_id
        action = text.encode(errors="replace").decode()
        decision_id = own.call(logging_of(run_id, action, **call)).entry.decision_id
        assert own.call(execution(decision_id, **call)).word == "delivered"
        assert own.call(execution(text, **call)).word == own.call(logging_of(text, **call)).word == "refused"

    for text in texts:
        entries = gateway.ledger.find(user=text, request_id=text)
        assert [(entry.user, entry.call_id) for entry in entries] == [(text, text)] * 3
        assert entries[-1].action == text.encode(errors="replace").decode()
        assert gateway.ledger.find(decision_id=text) == gateway.ledger.find(run_id=text) == []
        assert [secret for secret in (KEY, HOOK) if secret in ascii(entries)] == []


def test_the_ledger_in_memory_is_bounded_and_refuses_a_simulation_that_it_has_forgotten(stub, monkeypatch):
    monkeypatch.setattr("algenta_contract.ledger._memory.MAX_ENTRIES", 4)
    gateway = gateway_to(stub.url, None)
    unused, spent = (gateway.call(simulation()).entry.run_id for _ in range(2))
    assert gateway.call(logging_of(spent)).word == "ok"
    for _ in range(5):
        newest = gateway.call(simulation()).entry
        assert gateway.call(logging_of(spent)).word == "refused"

    assert len(entries := gateway.ledger.find()) == 4
    assert set().union(*gateway.ledger.store._index.values()) == {entry.id for entry in entries}
    assert "names no simulation that is on record" in gateway.call(logging_of(unused)).text
    assert gateway.call(logging_of(newest.run_id)).word == "ok"
    assert len(stub.calls("log_decision")) == 2
