"""Many agents at once, on default guardrails and a SQLite ledger, whose model and client retry all they can.

uv run python benchmarks/soak.py [--calls 10000] [--seed 0] [--timeout 15] [--adapter haystack|pydantic]

Half of the requests use an action, and half the three calls. One request to the engine in ten is hit by a
fault, some webhooks fail or time out, and for some orders neither a reply nor a lookup gets through. The
engine's own idempotency gate is off. The stub's deliveries are the judge, and a broken promise exits with 1.
"""

import argparse
import itertools
import math
import multiprocessing
import os
import random
import re
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

from algenta_stub import StubServer

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from soak_client import CALLERS, DELIVERED, WAYS, client_of, loses_money, read_orders, run_wave, way_of

from support.script import HOOK

REQUESTS_PER_WAVE, CALLS_PER_REQUEST = 64, 15
FAULTS = {
    "lose": lambda faults, seconds, **on: faults.lose_reply(**on),
    "cut": lambda faults, seconds, **on: faults.cut_reply(**on),
    "delay": lambda faults, seconds, **on: faults.delay_reply(seconds=seconds + 1, **on),
    "502 after acting": lambda faults, seconds, **on: faults.answer(status=502, after_acting=True, **on),
    "503": lambda faults, seconds, **on: faults.answer(status=503, **on),
    "429": lambda faults, seconds, **on: faults.answer(status=429, **on),
}
FATES = {200: 82, 504: 5, None: 5, 400: 3, "dark": 5}
"""What the webhook answers, in percent. `None` is a timeout. Of a dark order, no word gets back."""


def request_of(order):
    return int(order.split("_")[1])


def order_named(engine, arguments):
    """The order that a call or a delivery is about, however the model worded it."""
    found = re.search(
        r"order_\d+_\d+", str(engine.decisions.get(arguments.get("decision_id"), arguments)).lower()
    )
    return found and found[0]


def fate_of(order, seed):
    return random.Random(f"{seed} {order}").choices(list(FATES), list(FATES.values()))[0]


def break_webhooks(engine, seed):
    handle, lock = engine.handle, threading.Lock()

    def handle_with_fate(tool, arguments, key):
        fate = fate_of(order_named(engine, arguments), seed)
        with lock:
            engine.webhook_status = 200 if fate == "dark" else fate
            return handle(tool, arguments, key)

    engine.handle = handle_with_fate


def order_faults(stub, seed, timeout):
    """Lookups are hit as often as the model's calls. Gives the list of the tools and orders that are hit."""
    hit, counts, due = [], Counter(), {}

    def draw(request):
        order = order_named(stub.engine, request.arguments)
        counts[key := (request.tool, order)] += 1
        rng = random.Random(f"{seed} {key} {counts[key]}")
        due["next"] = request.tool and rng.random() < 0.1 and rng.choice(list(FAULTS))
        if request.tool in ("execute_decision", "get_decision") and fate_of(order, seed) == "dark":
            due["next"] = "lose"
        hit.extend([key] if due["next"] else [])
        return False

    stub.faults.lose_reply(draw)  # Never due. It is asked first about each request.
    for name, order in FAULTS.items():
        order(stub.faults, timeout, on=lambda request, name=name: due["next"] == name, times=math.inf)
    return hit


def check_deliveries(stub, sent, records, settled):
    """What the webhook got, against what was meant and what the ledger says."""
    logged = Counter(decision["run_id"] for decision in stub.engine.decisions.values())
    truth = {
        (one.decision_id, "delivered" if one.response_code == 200 else "failed", f"user_{request_of(order)}")
        for order, one in sent
    }
    in_doubt = {(decision, user) for decision, status, user in records if status in ("sending", "unknown")}
    return {
        "orders sent twice": [order for order, n in Counter(order for order, _ in sent).items() if n > 1],
        "orders sent at a loss": [order for order, _ in sent if loses_money(order)],
        "simulations logged twice": [run_id for run_id, n in logged.items() if n > 1],
        "deliveries not on record": [one for one in truth - set(records) if (one[0], one[2]) not in in_doubt],
        "deliveries not settled": list(truth - set(settled)),
        "records without a delivery": [
            r for r in settled if r[1] in ("delivered", "failed") and r not in truth
        ],
    }


def check_results(conversations, sent, hit):
    """What the model was told, against what the webhook got."""
    codes = {order: one.response_code for order, one in sent}
    troubled = {order for _, order in hit if order} | {order for order, code in codes.items() if code != 200}
    troubled_requests = set(map(request_of, troubled))
    seen = [(order, result) for conversation in conversations for order, result in conversation.seen]
    return {
        "runs that raised": [conversation.error for conversation in conversations if conversation.error],
        "told of a delivery that was none": [
            (order, result)
            for order, result in seen
            if DELIVERED.search(result.text) and codes.get(order) != 200
        ],
        "told of no order, but it was sent": [
            (order, result)
            for order, result in seen
            if "Not ordered:" in result.text and codes.get(order, 400) != 400
        ],
        "failures without a fault": [
            (order, result)
            for order, result in seen
            if result.signal == "error"
            and request_of(order) not in troubled_requests
            and client_of(request_of(order)) != "gives up and asks again"
            and "already backs" not in result.text  # The model logged one simulation twice at once.
            and not re.search("not answer within|organisation could not be read", result.text)
        ],
    }


def check_resources(held):
    """The first waves fill the caches, so growth counts from the third.

    A pool gains a thread at each new peak of work, however late. So pools are held to the number of runs.
    """
    (threads, _, _, memory), (last_threads, pooled, _, last_memory) = held[:3][-1], held[-1]
    leaks = {
        "threads": last_threads > threads + 2,
        "pooled threads": pooled > 2 * CALLERS,
        "sockets": max(sockets for _, _, sockets, _ in held) > 4 * CALLERS,
        "memory": last_memory > memory + 20,
    }
    return {"leaks": [name for name, leaked in leaks.items() if leaked]}


def describe(way, conversations, sent):
    seen = [pair for one in conversations if way_of(one.request) == way for pair in one.seen]
    asks = Counter(order for order, result in seen if result.tool in ("restock", "execute_decision"))
    codes = Counter(one.response_code or "timeout" for order, one in sent if way_of(request_of(order)) == way)
    return (
        f"{way}: {len(seen)} calls, {asks.total()} of them to send {len(asks)} orders. "
        f"{codes.total()} webhook calls, answered {dict(codes)}"
    )


def soak(adapter, count, seed, timeout, minutes):
    conversations, held, started, numbers = [], [], time.monotonic(), itertools.count()
    with StubServer() as stub, multiprocessing.get_context("spawn").Pool(1) as client:
        stub.engine.policy.allow_reexecution = True
        break_webhooks(stub.engine, seed)
        hit, where = order_faults(stub, seed, timeout), (adapter, stub.url, timeout)
        while (calls := sum(len(one.seen) for one in conversations)) < count:
            if time.monotonic() > started + 60 * minutes:
                break
            size = min(REQUESTS_PER_WAVE, math.ceil((count - calls) / CALLS_PER_REQUEST))
            requests = list(itertools.islice(numbers, size))
            done, resources = client.apply_async(run_wave, (*where, seed, requests)).get(600)
            conversations += done
            held.append(resources)
            if not any(one.seen for one in done):
                raise SystemExit(f"No call was answered: {done[0].error}")
        time.sleep(timeout)  # An order goes on after its client has given up.
        records = client.apply(read_orders, where, {"settle": False})
        stub.faults.clear()
        settled = client.apply(read_orders, where, {"settle": True})

    sent = [(order_named(stub.engine, vars(one)), one) for one in stub.engine.deliveries]
    faults = check_deliveries(stub, sent, records, settled) | check_results(conversations, sent, hit)
    faults |= check_resources(held)
    unanswered = {
        order for tool, order in hit if tool == "execute_decision" and fate_of(order, seed) != "dark"
    }
    lost = {one.decision_id for order, one in sent if order in unanswered}
    found = lost & {decision for decision, status, _ in records if status in ("delivered", "failed")}
    seconds = time.monotonic() - started
    print(f"{adapter}: {calls} calls in {len(conversations)} runs, {len(hit)} faults, {seconds:.0f} s")
    for way in WAYS:
        print(f"  {describe(way, conversations, sent)}")
    print("  orders on record:", dict(Counter(status for _, status, _ in records)))
    print("  after settling:", dict(Counter(status for _, status, _ in settled)))
    print(f"  sent and hit by a fault: {len(lost)}, of which {len(found)} needed no settling")
    print("  threads, pooled threads, sockets and MiB after each wave:", *held)
    for name, cases in faults.items():
        print(f"  {name}: {len(cases)}", *cases[:5], sep="\n    ", flush=True)
    return not any(faults.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--calls", type=int, default=10_000, help="at least, for each adapter")
    parser.add_argument("--minutes", type=float, default=math.inf, help="after these, no new wave starts")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--timeout", type=float, default=15, help="seconds for one call")
    parser.add_argument("--adapter", choices=["haystack", "pydantic"], action="append")
    options = parser.parse_args()
    os.environ.update(HAYSTACK_TELEMETRY_ENABLED="False", PYDANTIC_AI_NO_BANNER="1", no_proxy="127.0.0.1")
    passed = []
    for adapter in options.adapter or ["haystack", "pydantic"]:
        with tempfile.TemporaryDirectory() as folder:
            os.environ.update(ALGENTA_WEBHOOK_URL=HOOK, ALGENTA_LEDGER_URL=f"sqlite:///{folder}/ledger.db")
            passed.append(soak(adapter, options.calls, options.seed, options.timeout, options.minutes))
    sys.exit(not all(passed))
