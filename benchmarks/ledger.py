"""What the ledger costs, on SQLite and on a temporary PostgreSQL. It prints a Markdown table.

uv run python benchmarks/ledger.py [--orders 1000000] [--only sqlite]

Unless a row names another, the engine is an object that answers at once. So a figure is all of our own work
for a call: its rules, its audit record and its transactions, each order's with a real fsync.
Short times are medians. It needs about 8 GB of temporary disk space.
"""

import argparse
import asyncio
import contextlib
import itertools
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
import uuid
from collections import defaultdict
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

from pydantic_ai import Agent, UsageLimits

from algenta_contract import Budget, Caller, Guardrails, Orders
from algenta_contract.adapter import Gateway, Request, Run, Sender, Settings
from algenta_contract.ledger._index import key
from algenta_contract.ledger._tables import CALLS, INDEX, ORDERS
from algenta_stub import StubServer
from algenta_stub.scripted.pydantic_ai import scripted
from pydantic_ai_algenta import AlgentaToolset
from pydantic_ai_algenta._engine import EngineToolset
from pydantic_ai_algenta._units import units

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.postgres import connected, in_new_schema, postgres_server, run_sql
from support.racer import orders_at, restock
from support.script import HOOK, KEY, simulate, text_result

REPEATS, LINES, SIMULATIONS, LONG_REQUEST = 60, 200, 300, 100_000
WORKERS, ORDERS_EACH = 4, 100
SIMULATION = {
    "confidence": 0.9,
    "expected_value": 600.0,
    "p5_downside": 300.0,
    "recommended_action": "proceed",
}
WITH_BUDGET = Guardrails(budget=Budget(1e12, per=timedelta(days=1)))
ASKING = Caller(guardrails=Guardrails(require_approval=True))
SERIAL = "(n + 100000000)"  # Of one length, so that the copies are made in the order of their keys.
DATABASES = {"sqlite": "SQLite (the default)", "postgresql": "PostgreSQL"}
FINDS = {
    'status="pending"': {"status": "pending"},
    'status="unknown"': {"status": "unknown"},
    "request_id=": {"request_id": "request7"},
    "user=, limit=10": {"user": "user7", "limit": 10},
    'user=, status="pending"': {"user": "user7", "status": "pending"},
    'tenant=, status="delivered", limit=10': {"tenant": "tenant7", "status": "delivered", "limit": 10},
    'tenant=, status="failed"': {"tenant": "tenant7", "status": "failed"},
    "limit=10": {"limit": 10},
}


class InstantEngine(Sender):
    def __init__(self, tools, latency):
        super().__init__("benchmark", 60)
        self._tools, self._latency, self._decisions = tools, latency, {}

    async def list_tools(self, *, refresh):
        return self._tools

    async def call_tool(self, tool, arguments, meta, timeout):
        new_id, decision_id = str(uuid.uuid4()), arguments.get("decision_id")
        if tool.name == "log_decision":
            self._decisions[new_id] = arguments
        replies = {
            "get_me": {"org": {"id": "org"}},
            "simulate": {"run_id": new_id, **SIMULATION},
            "log_decision": {"decision_id": new_id},
            "get_decision": self._decisions.get(decision_id),
            "execute_decision": {"decision_id": decision_id, "execution_status": "delivered"},
        }
        await asyncio.sleep(self._latency)
        return text_result(replies[tool.name])


def instant_gateway(tools, ledger_url, actions=(restock,), latency=0):
    rules = Guardrails(webhook_url=HOOK)
    settings = Settings(profile="execute", actions=actions, guardrails=rules, ledger_url=ledger_url)
    return Gateway(settings, InstantEngine(tools, latency))


async def place(orders, caller=None, status="delivered"):
    order = await orders.place_async("restock", {"sku": uuid.uuid4().hex}, caller=caller)
    assert (order.status, order.duplicate) == (status, False), order
    return order


async def decide(gateway):
    """The three calls of a model."""
    run = Run()

    async def call(tool, **arguments):
        return await gateway.call_async(Request(tool, arguments, tool, run, uuid.uuid4().hex))

    run_id = (await call("simulate", **simulate().arguments)).entry.run_id
    decision_id = (await call("log_decision", chosen_action=run_id, run_id=run_id)).entry.decision_id
    assert (await call("execute_decision", decision_id=decision_id)).status == "delivered"


async def median_ms(work, clock=time.perf_counter, repeats=REPEATS):
    samples = []
    for _ in range(repeats):
        start = clock()
        await work()
        samples.append(clock() - start)
    return statistics.median(samples) * 1000


async def peak_kb(work):
    samples = []
    for _ in range(5):
        tracemalloc.start()
        await work()
        samples.append(tracemalloc.get_traced_memory()[1] / 1000)
        tracemalloc.stop()
    return statistics.median(samples)


def multiply(url, first, second, count, *, one_request):
    """Add copies of a delivered order, of the last day. The second order shows which keys orders share.

    The copies under one request id come with their calls. The others have 1,000 users in 100 tenants.
    """
    numbers = f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})"
    own = {name: f"{name} || {SERIAL}" for name in ("id", "decision_id", "run_id", "agent_run", "call_key")}
    own |= {"time": f"time - 1 - ({count} - n) * {24 * 3600 / count}"}
    if not one_request:
        own |= {
            "request_id": "'request' || n",
            "user_id": "'user' || (n % 1000)",
            "tenant": "'tenant' || (n % 100)",
        }
    shared = f"SELECT key FROM {INDEX} WHERE order_id = '{second.id}'"
    listed = {"key": f"CASE WHEN key IN ({shared}) THEN key ELSE key || {SERIAL} END"}
    listed |= {"order_id": f"order_id || {SERIAL}", "time": own["time"]}
    copies = [
        (ORDERS, own, f"id = '{first.id}'"),
        (INDEX, listed, f"order_id = '{first.id}'"),
    ]
    copies += [(CALLS, own, f"run_id = '{first.evidence.run_id}'")] * one_request
    with connected(url) as db:
        if url.startswith("sqlite"):
            db.executescript("PRAGMA cache_size = -1000000; PRAGMA synchronous = OFF; BEGIN")
            indexes = "SELECT name, sql FROM sqlite_master WHERE type = 'index' AND sql IS NOT NULL"
        else:
            db.execute("SET LOCAL maintenance_work_mem = '1GB'")
            indexes = "SELECT indexname, indexdef FROM pg_indexes WHERE schemaname = current_schema"
            indexes += " AND indexname NOT LIKE '%pkey'"
        indexes = db.execute(indexes).fetchall()
        for name, _ in indexes:  # Making them again is quicker than keeping them up.
            db.execute(f"DROP INDEX {name}")
        for table, changed, where in copies:
            names = [column[0] for column in db.execute(f"SELECT * FROM {table} LIMIT 0").description]
            columns = ", ".join(changed.get(name, name) for name in names)
            db.execute(f"CREATE TEMPORARY TABLE one AS SELECT * FROM {table} WHERE {where}")
            db.execute(f"INSERT INTO {table} {numbers} SELECT {columns} FROM one CROSS JOIN numbers")
            db.execute("DROP TABLE one")
        quarter = "CAST(time / 900 AS INTEGER) * 900.0"
        totals = f"'org', '{key(None, 'total')}', {quarter}, 'copies', CAST(NULL AS REAL), sum(amount)"
        spent = f"organization = 'org' AND key = '{key(None, 'spent')}'"
        db.execute(f"INSERT INTO {INDEX} SELECT {totals} FROM {INDEX} WHERE {spent} GROUP BY {quarter}")
        for _, statement in indexes:
            db.execute(statement)
        if url.startswith("postgresql"):  # As autovacuum would.
            db.execute(f"ANALYZE {CALLS}, {ORDERS}, {INDEX}")
        db.commit()
        # So that writing the copies out does not slow what is measured.
        db.execute("CHECKPOINT" if url.startswith("postgresql") else "PRAGMA wal_checkpoint(TRUNCATE)")
    os.sync()


async def measure_decisions(tools, url):
    gateway, orders = instant_gateway(tools, url, ()), Orders(instant_gateway(tools, url).acting_for)
    yield "A whole decision: simulate, log and execute", f"{await median_ms(lambda: decide(gateway)):.1f} ms"
    yield "A whole order of a declared action", f"{await median_ms(lambda: place(orders)):.1f} ms"


async def measure_long_request(tools, new_url):
    """Both ledgers are measured in turns, so that a busy machine slows both."""
    full_url = new_url()
    empty, full = (Orders(instant_gateway(tools, url).acting_for) for url in (new_url(), full_url))
    callers = {
        "": Caller(request_id="long"),
        ", all in a budget": Caller(request_id="long", guardrails=WITH_BUDGET),
    }
    multiply(
        full_url,
        await place(full, callers[""]),
        await place(full, callers[""]),
        LONG_REQUEST,
        one_request=True,
    )
    for name, caller in callers.items():
        works = [lambda orders=orders, caller=caller: place(orders, caller) for orders in (empty, full)]
        label = f"An order after none, and after {LONG_REQUEST:,} of its request{name}"
        for what, clock in (("CPU of this process", time.process_time), ("time", time.perf_counter)):
            turns = [[await median_ms(work, clock, 1) for work in works] for _ in range(REPEATS)]
            none, many = map(statistics.median, zip(*turns, strict=True))
            yield f"{label}: {what}", f"{none:.1f}, {many:.1f} ms ({many / none:.2f}x)"
        none, many = [await peak_kb(work) for work in works]
        yield f"{label}: peak memory", f"{none:.0f}, {many:.0f} KB ({many / none:.2f}x)"


async def measure_operator(tools, url, size):
    orders = Orders(instant_gateway(tools, url).acting_for)
    first, second = [await place(orders, Caller(request_id=name)) for name in "ab"]
    multiply(url, first, second, size, one_request=False)
    pending = [await place(orders, ASKING, "pending") for _ in range(10)]
    for name, where in FINDS.items():
        yield (
            f"`orders.find({name})`",
            await median_ms(lambda where=where: orders.find_async(**where), repeats=15),
        )

    async def command():
        program = Path(sys.executable).with_name("algenta-ops")
        environment = os.environ | {"ALGENTA_LEDGER_URL": url}
        await asyncio.to_thread(
            subprocess.run, [program, "pending"], env=environment, check=True, capture_output=True
        )

    async def approve():
        assert (await orders.approve_async(pending.pop().id, by="grace")).status == "delivered"

    yield "`algenta-ops pending`, from its start", await median_ms(command, repeats=3)
    pending += [await place(orders, ASKING, "pending") for _ in range(20)]
    yield "`orders.approve()`", await median_ms(approve, repeats=len(pending))
    yield "`orders.place()`", await median_ms(lambda: place(orders))


async def measure_sizes(tools, new_url, most):
    few, many = [
        {name: ms async for name, ms in measure_operator(tools, new_url(), size)} for size in (1000, most)
    ]
    for name in few:
        yield f"{name}: among 1,000 orders, and {most:,}", f"{few[name]:.1f}, {many[name]:.1f} ms"


async def measure_lines(engine, orders):
    await place(orders)
    start = time.perf_counter()
    for _ in range(LINES):
        await place(orders)
    in_turn, start = time.perf_counter() - start, time.perf_counter()
    await asyncio.gather(*(place(orders) for _ in range(LINES)))
    at_once = time.perf_counter() - start
    yield (
        f"{LINES} lines through `orders.place()` to {engine}: in turn, at once",
        f"{in_turn:.1f}, {at_once:.1f} s",
    )


def work(tools, url, barrier):
    async def main():
        orders = Orders(instant_gateway(tools, url).acting_for)
        await place(orders)
        barrier.wait()
        for _ in range(ORDERS_EACH):
            await place(orders)
        barrier.wait()

    asyncio.run(main())


async def measure_workers(tools, url):
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(WORKERS + 1, timeout=120)
    workers = [context.Process(target=work, args=(tools, url, barrier)) for _ in range(WORKERS)]
    for worker in workers:
        worker.start()
    barrier.wait()
    start = time.perf_counter()
    barrier.wait()
    rate = WORKERS * ORDERS_EACH / (time.perf_counter() - start)
    for worker in workers:
        worker.join()
    assert run_sql(url, f"SELECT count(*) FROM {ORDERS}") == [(WORKERS * (ORDERS_EACH + 1),)]
    yield f"{WORKERS} worker processes of one organisation", f"{rate:.0f} orders a second"


async def measure_durable_run(stub, url):
    """A durable engine stores what the outer toolset asks of the inner one. That is the same without one."""
    toolset = AlgentaToolset(base_url=stub.url, api_key=KEY, ledger_url=url)
    agent = Agent(scripted(*[simulate()] * SIMULATIONS), toolsets=[toolset])
    with patch.object(
        EngineToolset, "run_unit", autospec=True, side_effect=EngineToolset.run_unit
    ) as run_unit:
        await agent.run("Go.", usage_limits=UsageLimits(request_limit=None))
    sizes = [len(units().dump_json(call.args[1])) / 1000 for call in run_unit.call_args_list]
    assert len(sizes) == SIMULATIONS
    name = f"What a durable run carries to its first simulation, to its last, and to all {SIMULATIONS}"
    yield name, f"{sizes[0]:.1f}, {sizes[-1]:.1f}, {sum(sizes):.0f} KB"


@contextlib.contextmanager
def ledgers_in(database):
    """Gives the URL of a first ledger, and a function that gives more. SQLite's first is the default one."""
    if database == "postgresql":
        with postgres_server(fsync=True) as url:
            yield url, lambda: in_new_schema(url)
        return
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"], count = folder, itertools.count()
        is_moved = sys.platform == "linux"  # Elsewhere the default ledger would be the user's own.
        yield None if is_moved else f"sqlite:///{folder}/0", lambda: f"sqlite:///{folder}/{next(count)}.db"


async def main(databases, most):
    table = defaultdict(list)
    with StubServer(api_key=KEY) as stub:
        sender = Gateway(Settings(base_url=stub.url, api_key=KEY, ledger_url="memory")).sender
        tools = await sender.run(sender.list_tools(refresh=True))
        for database in databases:
            with ledgers_in(database) as (url, new_url):
                for rows in (
                    measure_decisions(tools, url),
                    measure_lines("the stub, in this process", orders_at(stub.url, new_url())),
                    measure_lines(
                        "an engine that takes 10 ms",
                        Orders(instant_gateway(tools, new_url(), latency=0.01).acting_for),
                    ),
                    measure_durable_run(stub, new_url()),
                    measure_workers(tools, new_url()),
                    measure_long_request(tools, new_url),
                    measure_sizes(tools, new_url, most),
                ):
                    async for name, figure in rows:
                        table[name].append(figure)
                    print(f"{database}: {rows.__name__} is done.", file=sys.stderr)
    print("| Work |", " | ".join(DATABASES[name] for name in databases), "|")
    print("|---" * (1 + len(databases)) + "|")
    for name, figures in table.items():
        print("|", " | ".join([name, *figures]), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--orders", type=int, default=1_000_000, help="the size of the large ledger")
    parser.add_argument("--only", choices=DATABASES)
    options = parser.parse_args()
    for variable in [name for name in os.environ if name.startswith("ALGENTA_")]:
        del os.environ[variable]
    os.environ["PYDANTIC_AI_NO_BANNER"] = "1"
    asyncio.run(main([options.only] if options.only else [*DATABASES], options.orders))
