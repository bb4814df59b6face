"""The soak's model and client, which both retry whatever they can. They run in a process of their own.

A request is a number. It fixes the orders that are meant, and how the model and the client behave.
"""

import asyncio
import contextlib
import functools
import gc
import importlib
import itertools
import logging
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import psutil

from algenta_contract import Caller, Scenario, action
from support.script import call, simulate

CALLERS, STEPS_PER_RUN, TRIES = 32, 10, 3
WAYS = ("action", "three calls")
CLIENTS = ("asks once", "asks again", "asks twice at once", "gives up and asks again")
DELIVERED = re.compile(r'^Ordered:|"execution_status":"delivered"', re.MULTILINE)
_POOLS = ("algenta-function", "algenta-ledger")
_WEBHOOK_IN_DOUBT = re.compile(r'"response_code":(504|null)')


@dataclass
class Conversation:
    """One run of an agent: each result with the order that it is about, and the exception that ended it."""

    request: int
    seen: list = field(default_factory=list)
    error: str | None = None


def way_of(request):
    return WAYS[request % 2]


def client_of(request):
    return CLIENTS[request // 2 % 4]


def caller_of(request):
    return Caller(user=f"user_{request}", request_id=f"request_{request}" if request // 8 % 2 else None)


def loses_money(order):
    return random.Random(order).random() < 0.1


def range_of(order):
    return (-900, 100) if loses_money(order) else (900, 1500)


@action
def restock(order: str) -> Scenario:
    """Place an order."""
    return Scenario(order, {order: range_of(order)})


def insist(step, rng):
    """Make a call, at times twice at once, and often again if it brought nothing. Gives the last result."""
    is_order = step.tool in ("restock", "execute_decision")
    while True:
        result = yield [step] * (2 if rng.random() < 0.1 else 1)
        succeeded = DELIVERED.search(result.text) if is_order else result.signal == "ok"
        if succeeded or rng.random() < 0.5:
            return result


def make_three_calls(order, words, rng):
    low, high = range_of(order)
    result = yield from insist(simulate([{"name": order, "low": low, "high": high}]), rng)
    if result.signal == "ok":
        result = yield from insist(
            call("log_decision", chosen_action=words, run_id=result.json["run_id"]), rng
        )
    if result.signal == "ok":
        result = yield from insist(call("execute_decision", decision_id=result.json["decision_id"]), rng)
    return result


def place(request, order, rng):
    """Start the order again after anything but a delivery, and at times after that too.

    The model uses other words only while the order is in doubt, since nothing else can tell that they mean
    the same order. A run beside this one may end the doubt of a lost reply, but not that of a webhook.
    """
    words = order
    for attempt in range(TRIES):
        if way_of(request) == "action":
            result = yield from insist(call("restock", order=order), rng)
        else:
            result = yield from make_three_calls(order, words, rng)
        if DELIVERED.search(result.text) and rng.random() < 0.8:
            return
        is_lost = result.tool == "execute_decision" and "outcome unknown" in result.text
        if _WEBHOOK_IN_DOUBT.search(result.text) or (is_lost and client_of(request) == "asks once"):
            words = f"{order}, try {attempt}"
        else:
            words = rng.choice([order, f" {order.upper()}"])


def script(conversation, rng):
    """The steps of a model that places the request's orders in turn, and notes what it is told."""

    def converse():
        for number in itertools.count():
            order = f"order_{conversation.request}_{number}"
            placing = place(conversation.request, order, rng)
            with contextlib.suppress(StopIteration):
                calls = next(placing)
                while True:
                    results = (yield calls)[-len(calls) :]
                    conversation.seen += [(order, result) for result in results]
                    calls = placing.send(results[-1])

    model = converse()
    return [lambda results: model.send(results or None)] * STEPS_PER_RUN


@functools.cache
def driver_for(adapter, way, url, timeout):
    logging.disable(logging.ERROR)
    actions = [restock] if way == "action" else []
    return importlib.import_module(f"support.{adapter}_driver").Driver(
        base_url=url, profile="execute", timeout=timeout, actions=actions
    )


def run_wave(adapter, url, timeout, seed, requests):
    """Gives each conversation, and what the process then holds: threads, pooled threads, sockets and MiB."""
    drivers = {way: driver_for(adapter, way, url, timeout) for way in WAYS}
    conversations = []

    async def ask(request, attempt, pool, *, gives_up=False):
        conversations.append(conversation := Conversation(request))
        rng = random.Random(f"{seed} {request} {attempt}")
        driver, caller, steps = drivers[way_of(request)], caller_of(request), script(conversation, rng)
        try:
            if gives_up:
                run = await asyncio.wait_for(driver.run_async(*steps, caller=caller), rng.uniform(0, 3))
            elif adapter == "haystack":  # Its Agent is mostly run in threads.
                run = await asyncio.wrap_future(pool.submit(driver.run, *steps, caller=caller))
            else:
                run = await driver.run_async(*steps, caller=caller)
            steps[0](run.results)  # So that the last result is noted too.
        except Exception as error:
            if not (gives_up and isinstance(error, TimeoutError)):
                conversation.error = repr(error)[:300]

    async def serve(request, turn, pool):
        async with turn:
            client = client_of(request)
            first = ask(request, 0, pool, gives_up=client == "gives up and asks again")
            if client == "asks twice at once":
                await asyncio.gather(first, ask(request, 1, pool))
                return
            await first
            if client != "asks once":
                await ask(request, 1, pool)

    async def serve_all():
        turn = asyncio.Semaphore(CALLERS)
        with ThreadPoolExecutor(2 * CALLERS) as pool:
            await asyncio.gather(*(serve(request, turn, pool) for request in requests))

    asyncio.run(serve_all())
    gc.collect()
    process = psutil.Process()
    pooled = sum(thread.name.startswith(_POOLS) for thread in threading.enumerate())
    sockets, memory = len(process.net_connections()), process.memory_info().rss >> 20
    return conversations, (process.num_threads() - pooled, pooled, sockets, memory)


def read_orders(adapter, url, timeout, *, settle):
    """Each order's decision, state and asker."""
    driver = driver_for(adapter, WAYS[0], url, timeout)
    if settle:
        driver.settle()
    return [(order.decision_id, order.status, order.user) for order in driver.toolset.orders.find()]
