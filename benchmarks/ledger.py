"""What the ledger costs: a write, and `find` among a thousand entries and among a million.

uv run python benchmarks/ledger.py [--rows 1000000] [--postgres]

A write is its whole way through the ledger and the default rules, to an engine that answers at once.
"""

import argparse
import asyncio
import json
import random
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import sqlalchemy as sql
from msgspec.structs import replace

from algenta_contract import Guardrails, Ledger
from algenta_contract.ledger import Writer
from algenta_contract.ledger._memory import MAX_ENTRIES
from algenta_contract.rules import Policy
from algenta_contract.types._calls import Data, Executed, Request, Run

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.postgres import postgres_server
from support.script import HOOK, simulate

OWNER, REPEATS = "benchmark", 200
NUMBERS = {"confidence": 0.9, "expected_value": 600.0, "probability_of_loss": 0.0, "p5_downside": 300.0}
FINDS = {
    "decision_id": lambda n: {"decision_id": f"dec_{n}"},
    "run_id": lambda n: {"run_id": f"run_{n}"},
    "request_id": lambda n: {"request_id": f"request_{n}"},
    "user, limit=10": lambda n: {"user": f"user_{n % 20}", "limit": 10},
    "decision_id, outcome": lambda n: {"decision_id": f"dec_{n}", "outcome": "delivered"},
    "outcome=unknown": lambda n: {"outcome": "unknown"},
    "limit=10": lambda n: {"limit": 10},
}
# Three rows for each order, each with the text of a real entry. Ten of them are unknown.
FILL = """
INSERT INTO algenta_ledger_entries (id, time, scope, owner, tool, decision_id, run_id,
    request_id, agent_run, call_id, "user", outcome, entry)
WITH RECURSIVE numbers(n) AS
    (SELECT CAST(:start AS INTEGER) UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :stop)
SELECT 'id_' || n, n, :owner, :owner, 'execute_decision', 'dec_' || (n / 3), 'run_' || (n / 3),
    'request_' || (n / 3), 'agent_' || (n / 3), 'call_' || n, 'user_' || (n / 3 % 20),
    CASE WHEN n < 10 THEN 'unknown' WHEN n % 3 = 2 THEN 'delivered' ELSE 'ok' END, :entry
FROM numbers
"""


async def time_writes(ledger, orders):
    """The median milliseconds of the last orders' writes, by tool."""
    policy = Policy("execute", Guardrails(), {"default": HOOK})
    writer, samples = Writer(ledger, OWNER, policy, None), defaultdict(list)
    for n in range(orders):
        run, ids = Run(), {"run_id": f"r{n}", "decision_id": f"d{n}"}
        receipt = {"decision_id": f"d{n}", "execution_status": "delivered", "webhook_url": HOOK}
        for tool, arguments, answer in [
            ("simulate", simulate().arguments, Data(json.dumps({"run_id": f"r{n}", **NUMBERS}))),
            ("log_decision", {"chosen_action": "restock", "run_id": f"r{n}"}, Data(json.dumps(ids))),
            ("execute_decision", {"decision_id": f"d{n}"}, Executed(receipt)),
        ]:

            async def send(request, answer=answer):
                return answer

            request, start = Request(tool, arguments, f"c{n}", run=run, step=1), time.perf_counter()
            outcome = await writer.write(request, send, 60, lambda: False)
            samples[tool].append(time.perf_counter() - start)
            assert outcome.word == answer.word, outcome
            run.saw(outcome)
    return {tool: statistics.median(times[-1000:]) * 1000 for tool, times in samples.items()}


def print_writes(name, ledger, orders):
    medians = asyncio.run(time_writes(ledger, orders))
    print(f"{name}, ms a write:", ", ".join(f"{tool} {ms:.3f}" for tool, ms in medians.items()))


def time_storing(ledger):
    """The store's own part of a write: its entry is put once before the send and once after."""
    samples = []
    for entry in ledger.find(limit=3000):
        done = replace(entry, id=f"new {entry.id}", claims=tuple(f"new {claim}" for claim in entry.claims))
        sent, start = replace(done, outcome="unknown"), time.perf_counter()
        assert ledger.store.put(sent, ())
        assert ledger.store.put(done, ["unknown"])
        samples.append(time.perf_counter() - start)
    return statistics.median(samples) * 1000


def time_find(ledger, wanted, rows):
    rng, samples = random.Random(0), []
    for _ in range(REPEATS):
        where, start = wanted(rng.randrange(4, rows // 3)), time.perf_counter()
        assert ledger.find(**where)
        samples.append(time.perf_counter() - start)
    return statistics.median(samples) * 1000


def in_database(url, rows):
    ledger, engine = Ledger(url, OWNER), sql.create_engine(url, poolclass=sql.NullPool)
    print_writes(engine.name, ledger, 100)
    with engine.begin() as connection:
        entry = connection.scalar(sql.text("SELECT entry FROM algenta_ledger_entries ORDER BY time DESC"))
        connection.execute(sql.text("DELETE FROM algenta_ledger_entries"))
    medians = defaultdict(list)
    for start, stop in [(0, 1000), (1000, rows)]:
        with engine.begin() as connection:
            if engine.name == "sqlite":
                connection.exec_driver_sql("PRAGMA cache_size=-500000")
            connection.execute(sql.text(FILL), {"start": start, "stop": stop, "owner": OWNER, "entry": entry})
            if engine.name == "postgresql":  # As autovacuum would, within a minute.
                connection.exec_driver_sql("ANALYZE")
        for name, wanted in FINDS.items():
            medians[name].append(time_find(ledger, wanted, stop))
    for name, (few, many) in medians.items():
        print(f"  find({name}): {few:.2f} ms among 1,000, {many:.2f} ms among {rows:,}")
    ledger.store.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--postgres", action="store_true", help="use a temporary PostgreSQL, not SQLite")
    options = parser.parse_args()
    if (memory := Ledger(owner=OWNER)).in_database:
        sys.exit("Unset ALGENTA_LEDGER_URL, so that nothing is written to that ledger.")
    print_writes("memory, when full", memory, MAX_ENTRIES // 3 + 1000)
    print(f"  of which storing the entry twice: {time_storing(memory):.3f}")
    with postgres_server() if options.postgres else tempfile.TemporaryDirectory() as place:
        in_database(f"{place}postgres" if options.postgres else f"sqlite:///{place}/ledger.db", options.rows)
