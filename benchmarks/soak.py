"""Many callers at once, with one call in ten hit by a fault. It exits with 1 if a promise breaks.

uv run python benchmarks/soak.py [--calls 10000] [--seed 0] [--adapter haystack|pydantic]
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

from support.script import call, execute_id, logged

CALLERS, WAVES, CALLS_PER_RUN, TIMEOUT = 32, 5, 4, 3
FAULTS = {
    "lose": lambda faults, **on: faults.lose_reply(**on),
    "cut": lambda faults, **on: faults.cut_reply(**on),
    "delay": lambda faults, **on: faults.delay_reply(seconds=TIMEOUT + 1, **on),
    "502 after acting": lambda faults, **on: faults.answer(status=502, after_acting=True, **on),
    "503": lambda faults, **on: faults.answer(status=503, **on),
    "429": lambda faults, **on: faults.answer(status=429, **on),
}


def token_of(arguments):
    """Each call names a decision of its own, and a true answer repeats that name."""
    return arguments.get("decision_id") or arguments.get("chosen_action")


@functools.cache
def driver_for(adapter, url):
    logging.disable(logging.ERROR)
    return importlib.import_module(f"support.{adapter}_driver").Driver(
        base_url=url, profile="full", timeout=TIMEOUT
    )


def wave(adapter, url, runs):
    """In a process that holds nothing but the adapter: what each run saw, and what the process then holds."""
    driver = driver_for(adapter, url)

    async def as_tasks():
        turn = asyncio.Semaphore(CALLERS)

        async def one(steps):
            async with turn:
                return await driver.run_async(*steps)

        return await asyncio.gather(*map(one, runs))

    if adapter == "haystack":
        with ThreadPoolExecutor(CALLERS) as pool:
            done = list(pool.map(lambda steps: driver.run(*steps), runs))
    else:
        done = asyncio.run(as_tasks())
    done = [(run.results, run.outcomes) for run in done]
    gc.collect()
    process = psutil.Process()
    return done, (process.num_threads(), len(process.net_connections()), process.memory_info().rss >> 20)


def plan(stub, count, rng):
    """The calls, and the fault for one in ten."""
    kinds = [
        execute_id,
        lambda t: call("log_decision", chosen_action=t),
        lambda t: call("get_decision", decision_id=t),
    ]
    calls = [rng.choice(kinds)(logged(stub)) for _ in range(count)]
    due = {token_of(c.arguments): rng.choice(list(FAULTS)) for c in rng.sample(calls, count // 10)}
    for name, order in FAULTS.items():

        def is_due(request, name=name):
            return due.get(token := token_of(request.arguments)) == name and bool(due.pop(token))

        order(stub.faults, on=is_due, times=math.inf)
    return calls, set(due)


def soak(adapter, count, seed):
    with StubServer() as stub, multiprocessing.get_context("spawn").Pool(1) as client:
        calls, hit = plan(stub, count, random.Random(seed))
        runs = [calls[start : start + CALLS_PER_RUN] for start in range(0, count, CALLS_PER_RUN)]
        seen, outcomes, held, started = {}, {}, [], time.monotonic()
        for part in (runs[index::WAVES] for index in range(WAVES)):
            done, resources = client.apply_async(wave, (adapter, stub.url, part)).get(timeout=600)
            held.append(resources)
            for steps, (results, ended) in zip(part, done, strict=True):
                seen.update(zip((token_of(step.arguments) for step in steps), results, strict=True))
                outcomes.update((outcome.decision_id, type(outcome)) for outcome in ended)

    writes = Counter(
        token_of(r.arguments) for r in stub.requests if r.tool in ("log_decision", "execute_decision")
    )
    (threads, _, memory), (last_threads, _, last_memory) = held[1], held[-1]
    broken = {
        "writes received twice": sum(times > 1 for times in writes.values()),
        "deliveries misreported": sum(
            outcomes.get(d.decision_id) not in (ExecutionReceipt, ExecutionUnknown)
            for d in stub.engine.deliveries
        ),
        "answers to the wrong caller": sum(
            s.signal == "ok" and f'"{t}"' not in s.text for t, s in seen.items()
        ),
        "failures without a fault": sum(
            s.signal != "ok" and t not in hit and "did not answer within" not in s.text
            for t, s in seen.items()
        ),
        "leaks": (last_threads > threads + 2)
        + (max(h[1] for h in held) > 2 * CALLERS)
        + (last_memory > memory + 25),
    }
    print(f"{adapter}: {len(seen)} calls, {len(hit)} faults, {time.monotonic() - started:.0f} s")
    print("  executions:", dict(Counter(kind.__name__ for kind in outcomes.values())))
    print("  threads, sockets and MiB after each fifth:", *held)
    print("".join(f"  {name}: {number}\n" for name, number in broken.items()), end="")
    return not any(broken.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--adapter", choices=["haystack", "pydantic"], action="append")
    options = parser.parse_args()
    os.environ.update(HAYSTACK_TELEMETRY_ENABLED="False", PYDANTIC_AI_NO_BANNER="1", no_proxy="127.0.0.1")
    passed = [
        soak(adapter, options.calls, options.seed) for adapter in options.adapter or ["haystack", "pydantic"]
    ]
    sys.exit(not all(passed))
