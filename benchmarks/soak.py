"""Many agents at once on default guardrails, with one request in ten hit by a fault.

Each model places one order after another, and starts an order again after any failure. This exits with 1
if a promise breaks.

uv run python benchmarks/soak.py [--calls 10000] [--seed 0] [--timeout 15] [--adapter haystack|pydantic]
"""

import argparse
import asyncio
import functools
import gc
import importlib
import logging
import math
import multiprocessing
import os
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from algenta_contract import ExecutionReceipt, ExecutionUnknown
from algenta_stub import StubServer

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.script import HOOK, call, simulate

CALLERS, CALLS_PER_RUN, RUNS_PER_WAVE = 32, 10, 200
LEDGER_KIB_PER_CALL = 4
FAULTS = {
    "lose": lambda faults, seconds, **on: faults.lose_reply(**on),
    "cut": lambda faults, seconds, **on: faults.cut_reply(**on),
    "delay": lambda faults, seconds, **on: faults.delay_reply(seconds=seconds + 1, **on),
    "502 after acting": lambda faults, seconds, **on: faults.answer(status=502, after_acting=True, **on),
    "503": lambda faults, seconds, **on: faults.answer(status=503, **on),
    "429": lambda faults, seconds, **on: faults.answer(status=429, **on),
}


def order_of(run, results):
    """The name of the order that a run is placing, after these results."""
    return f"order_{run}_{sum(r.tool == 'execute_decision' and r.signal == 'ok' for r in results)}"


def next_call(run, results):
    order, last = order_of(run, results), results[-1] if results else None
    if last is None or last.signal != "ok" or last.tool == "execute_decision":
        return simulate([{"name": order, "low": 900, "high": 1500}])
    if last.tool == "simulate":
        return call("log_decision", chosen_action=order, run_id=last.json["run_id"])
    return call("execute_decision", decision_id=last.json["decision_id"])


@functools.cache
def driver_for(adapter, url, timeout):
    logging.disable(logging.ERROR)
    return importlib.import_module(f"support.{adapter}_driver").Driver(
        base_url=url, profile="execute", timeout=timeout
    )


def wave(adapter, url, timeout, runs):
    """In a process that holds nothing but the adapter: what each run saw, and what the process then holds."""
    driver = driver_for(adapter, url, timeout)
    scripts = [[functools.partial(next_call, run)] * CALLS_PER_RUN for run in runs]

    async def as_tasks():
        turn = asyncio.Semaphore(CALLERS)

        async def one(steps):
            async with turn:
                return await driver.run_async(*steps)

        return await asyncio.gather(*map(one, scripts))

    if adapter == "haystack":
        with ThreadPoolExecutor(CALLERS) as pool:
            done = list(pool.map(lambda steps: driver.run(*steps), scripts))
    else:
        done = asyncio.run(as_tasks())
    done = [(run.results, run.outcomes) for run in done]
    found = (e for word in ("delivered", "unknown") for e in driver.toolset.ledger.find(outcome=word))
    recorded = {entry.decision_id for entry in found}
    gc.collect()
    process = psutil.Process()
    held = process.num_threads(), len(process.net_connections()), process.memory_info().rss >> 20
    return done, recorded, held


def order_faults(stub, seed, timeout):
    """Lookups are hit as often as the model's calls. Gives the list of the requests hit, with their names."""
    hit, counts, due = [], Counter(), {}

    def draw(request):
        arguments, decisions = request.arguments, stub.engine.decisions
        named = decisions.get(arguments.get("decision_id"), arguments)
        order = named.get("chosen_action") or arguments.get("variables", [{}])[0].get("name")
        counts[key := (request.tool, order)] += 1
        rng = random.Random(f"{seed} {key} {counts[key]}")
        due["next"] = request.tool and rng.random() < 0.1 and rng.choice(list(FAULTS))
        hit.extend([(request, order)] if due["next"] else [])
        return False

    stub.faults.lose_reply(draw)  # Never due. It is asked first about each request.
    for name, order in FAULTS.items():
        order(stub.faults, timeout, on=lambda request, name=name: due["next"] == name, times=math.inf)
    return hit


def misfits(stub, seen, hit):
    """Counts the results that their own call and its fault do not explain."""
    faulted, found = {(request.tool, order) for request, order in hit}, Counter()
    executed = {r.arguments["decision_id"] for r in stub.requests if r.tool == "execute_decision"}
    for run, results in seen.items():
        unknown = False
        for step, result in enumerate(results):
            order, made = order_of(run, results[:step]), next_call(run, results[:step])
            stopped = unknown and result.tool == "execute_decision"
            found["executions after an unknown"] += stopped and made.arguments["decision_id"] in executed
            if result.signal != "ok":
                explained = stopped or (result.tool, order) in faulted or "not answer within" in result.text
                found["failures without a fault"] += not explained
                unknown |= result.tool == "execute_decision" and "outcome unknown" in result.text
            elif result.tool != "simulate":
                decision = stub.engine.decisions[result.json["decision_id"]]
                found["answers to the wrong caller"] += decision["chosen_action"] != order
    return found


def soak(adapter, count, seed, timeout):
    runs = range(math.ceil(count / CALLS_PER_RUN))
    seen, outcomes, recorded, held, started = {}, {}, set(), [], time.monotonic()
    with StubServer() as stub, multiprocessing.get_context("spawn").Pool(1) as client:
        hit = order_faults(stub, seed, timeout)
        for part in (runs[start : start + RUNS_PER_WAVE] for start in runs[::RUNS_PER_WAVE]):
            done, entries, resources = client.apply_async(wave, (adapter, stub.url, timeout, part)).get(600)
            held.append(resources)
            recorded |= entries
            for run, (results, ended) in zip(part, done, strict=True):
                seen[run] = results
                outcomes.update((outcome.decision_id, type(outcome)) for outcome in ended)

    subjects = {"log_decision": "run_id", "execute_decision": "decision_id"}
    writes = Counter(r.arguments[subjects[r.tool]] for r in stub.requests if r.tool in subjects)
    delivered = [delivery.decision_id for delivery in stub.engine.deliveries]
    orders = Counter(stub.engine.decisions[one]["chosen_action"] for one in delivered)
    lost = {r.arguments["decision_id"] for r, _ in hit if r.tool == "execute_decision"}.intersection(
        delivered
    )
    receipts = sum(outcomes.get(one) is ExecutionReceipt for one in lost)
    (threads, _, memory), (last_threads, _, last_memory) = held[:2][-1], held[-1]
    broken = {
        "writes received twice": sum(times > 1 for times in writes.values()),
        "orders delivered twice": sum(times > 1 for times in orders.values()),
        "deliveries misreported": sum(
            outcomes.get(one) not in (ExecutionReceipt, ExecutionUnknown) for one in delivered
        ),
        "receipts without a delivery": sum(
            kind is ExecutionReceipt for one, kind in outcomes.items() if one not in delivered
        ),
        "deliveries without an entry": len(set(delivered) - recorded),
        **misfits(stub, seen, hit),
        "receipts short of 99%": max(0, math.ceil(0.99 * len(lost)) - receipts),
        "leaks": (last_threads > threads + 2)
        + (max(h[1] for h in held) > 2 * CALLERS)
        + (last_memory > memory + 10 + min(count, 10_000) * LEDGER_KIB_PER_CALL / 1024),
    }
    calls = sum(map(len, seen.values()))
    print(f"{adapter}: {calls} calls, {len(hit)} faults, {time.monotonic() - started:.0f} s")
    print("  executions:", dict(Counter(kind.__name__ for kind in outcomes.values())))
    print(f"  delivered with the reply lost: {len(lost)}, of which {receipts} ended as receipts")
    print("  threads, sockets and MiB after each wave:", *held)
    print("".join(f"  {name}: {number}\n" for name, number in broken.items()), end="")
    return not any(broken.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--timeout", type=float, default=15, help="seconds for one call")
    parser.add_argument("--adapter", choices=["haystack", "pydantic"], action="append")
    options = parser.parse_args()
    os.environ.update(HAYSTACK_TELEMETRY_ENABLED="False", PYDANTIC_AI_NO_BANNER="1", no_proxy="127.0.0.1")
    os.environ.update(ALGENTA_WEBHOOK_URL=HOOK, ALGENTA_LEDGER_URL="")
    adapters = options.adapter or ["haystack", "pydantic"]
    passed = [soak(adapter, options.calls, options.seed, options.timeout) for adapter in adapters]
    sys.exit(not all(passed))
