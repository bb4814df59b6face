"""What both workers share. They run in environments that hold one adapter and nothing else of ours.

A worker is called with a variant (`0.1.4`, `ours` or `floor`), a URL and the names of its cases, and
prints each case's samples as JSON.
"""

import json
import os
import random
import re
import subprocess
import sys
import time
import urllib.parse
import urllib.request

VARIANT, URL, *CASES = sys.argv[1:]
HEADERS = {"Authorization": "Bearer de_test_benchmark"}


def query(rows, columns=1):
    return {
        "dataset_id": "sales",
        "group_by": ["order_id", "region", "product", "month"][:columns],
        "limit": rows,
    }


HOOK = os.environ["ALGENTA_WEBHOOK_URL"] = "https://hooks.example/orders"


def next_in_a_decision(results):
    """The call that follows these results' texts: simulate, then log, then execute."""

    def last(name):
        return re.search(rf"{name}\W+(\w+)", results[-1])[1]

    if not results:  # The same inputs again would be a repeat, which is not sent.
        return "simulate", {
            "variables": [{"name": "revenue", "low": 900, "high": random.uniform(1000, 2000)}]
        }
    if len(results) == 1:
        return "log_decision", {"chosen_action": VARIANT, "run_id": last("run_id"), "confidence": 1}
    if len(results) == 2:
        return "execute_decision", {"decision_id": last("decision_id"), "webhook_url": HOOK}
    assert "delivered" in results[-1], results
    return None


def next_with_action(results):
    """The one call that places an order by the action `restock`."""
    if not results:
        return "restock", {"quantity": random.randrange(10**9)}
    assert results[-1].startswith("Ordered"), results
    return None


def declared(adapter):
    """The toolset's options that declare `restock`."""

    def restock(quantity: int):
        """Order more tea."""
        return adapter.Scenario("revenue - cost", {"revenue": (900, 1500), "cost": 400}, amount=quantity)

    return {"actions": [adapter.action(restock)]}


def requests_in(work):
    """How many requests the replaying server gets for some work, after the first time."""

    def count():
        with urllib.request.urlopen(urllib.parse.urljoin(URL, "/count")) as reply:
            return int(reply.read())

    work()
    before = count()
    work()
    return [count() - before]


def local_rows(limit):
    """What the floor's local function returns."""
    return {"result": [{"order_id": f"o-{n:04}", "value": n * 1.25} for n in range(limit)]}


def timed(work, seconds=1.0):
    """Milliseconds for each repeat. The first warms up, and counts only if the work takes over 5 s."""
    samples, total = [], 0
    while not samples or total < min(samples[0] + seconds * 1000, 5000):
        start = time.perf_counter()
        work()
        samples.append((time.perf_counter() - start) * 1000)
        total += samples[-1]
    return samples[1:] or samples


def in_new_process(case):
    """Milliseconds for a whole process that runs one case."""
    return timed(
        lambda: subprocess.run(
            [sys.executable, sys.argv[0], VARIANT, URL, case], check=True, capture_output=True
        )
    )


def main(cases):
    print(
        json.dumps({case: cases[case.split(":")[0]](*map(int, case.split(":")[1:])) for case in CASES}),
        flush=True,
    )
    os._exit(0)  # Closing is not timed, and 0.1.4 can take seconds over it.
