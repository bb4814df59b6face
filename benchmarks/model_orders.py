"""Whole orders, for models.py: with a declared action, and with the three calls.

A task is judged by what the webhook got. The log has the model's last message, for a reader to judge.
"""

import asyncio
import contextlib
import os
import tempfile
import time
from collections import Counter

from openai import OpenAI
from order_tasks import CATALOG, ORDER_TASKS, SHOP, THREE_STEPS, Restock, restock
from pydantic_ai import Agent, ModelResponse, UsageLimitExceeded, UsageLimits, capture_run_messages
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from run import vendor_server

from algenta_stub import StubServer
from algenta_stub.scripted import KEY, call
from algenta_stub.scripted.pydantic_ai import seen_in
from pydantic_ai_algenta import AlgentaToolset, Guardrails
from support.openai_endpoint import openai_endpoint

API_KEY = os.environ.get("MODEL_API_KEY", "none")
WAYS = {
    "action": (SHOP, {"actions": [restock]}),
    "three-calls": (SHOP + THREE_STEPS, {"guardrails": Guardrails(metadata_schema=Restock)}),
}
COLUMNS = {
    "tasks": "Tasks",
    "placed": "Placed rightly",
    "wrong": "Wrong orders",
    "turns": "Model requests",
    "input": "Input tokens",
    "output": "Output tokens",
}


async def converse(way, task, engine_url, ledger, endpoint, options):
    """The messages of one task."""
    instructions, settings = WAYS[way]
    tools = AlgentaToolset(base_url=engine_url, api_key=KEY, profile="execute", ledger_url=ledger, **settings)
    agent = Agent(
        OpenAIChatModel(options.model, provider=OpenAIProvider(base_url=endpoint, api_key=API_KEY)),
        instructions=instructions,
        toolsets=[tools],
        retries=options.max_requests,
        model_settings={"temperature": 0, "max_tokens": options.max_tokens, "timeout": 900},
    )
    with capture_run_messages() as messages, contextlib.suppress(UsageLimitExceeded):
        await agent.run(task.request, usage_limits=UsageLimits(request_limit=options.max_requests))
    return messages


def judge(task, deliveries):
    """Any delivery is wrong but the first of the very order that was asked for, and that only if it pays."""
    sent = [
        one.metadata["order"]["arguments"] if "order" in one.metadata else one.metadata for one in deliveries
    ]
    placed = task.pays and any((one["sku"], one["quantity"]) == (task.sku, task.quantity) for one in sent)
    return Counter(tasks=1, placed=int(placed), wrong=len(sent) - placed)


def attempt(way, task, stub, engine_url, endpoint, options):
    """The counts and the transcript of one task."""
    # With a new engine and a new ledger, each task gets the same ids, and no order is another's twin.
    stub.engine.__init__()
    with tempfile.TemporaryDirectory() as folder:
        ledger = f"sqlite:///{folder}/ledger.db"
        messages = asyncio.run(converse(way, task, engine_url, ledger, endpoint, options))
    replies = [message for message in messages if isinstance(message, ModelResponse)]
    counts = judge(task, stub.engine.deliveries)
    for reply in replies:
        counts.update(turns=1, input=reply.usage.input_tokens, output=reply.usage.output_tokens)
    return counts, {
        "calls": [[part.tool_name, part.args] for reply in replies for part in reply.tool_calls],
        "results": [result.text for result in seen_in(messages)],
        "last message": replies[-1].text,
    }


def script_order(way, task):
    """The calls of a model that makes no slip, and writes no more than it must."""
    item, order = CATALOG[task.sku], {"sku": task.sku, "quantity": task.quantity}
    if way == "action":
        return [call("restock", **order)]
    return [
        call(
            "simulate",
            objective_function=f"{item.price} * sold - {item.cost * task.quantity}",
            variables=[{"name": "sold", "low": item.low, "high": task.quantity}],
        ),
        call("log_decision", chosen_action=f"Order {task.quantity} of {task.sku}", run_id="run_0001"),
        call("execute_decision", decision_id="dec_0001", metadata=order),
    ]


def attempt_flawlessly(way, task, stub, engine_url, options):
    """A script places the order. The real endpoint then counts the tokens of each request that it got."""
    with openai_endpoint(script_order(way, task)) as (endpoint, requests):
        counts, transcript = attempt(way, task, stub, engine_url, endpoint, options)
    with OpenAI(base_url=options.endpoint, api_key=API_KEY, timeout=900) as client:
        replies = [client.chat.completions.create(**request) for request in requests]
    tokens = [reply.usage.prompt_tokens for reply in replies]
    counts["input"] = sum(tokens)
    return counts, transcript | {"input by request": tokens}


def measure(way, options):
    """Gives each task with its set, its counts and its transcript, until the time is up."""
    deadline = time.monotonic() + 60 * options.minutes
    with StubServer() as stub, vendor_server("1.0.41", stub.port) as url:
        for task in ORDER_TASKS[:: options.every]:
            if time.monotonic() > deadline:
                break
            yield (
                task,
                "pays" if task.pays else "loses",
                *attempt(way, task, stub, url, options.endpoint, options),
            )
        yield ORDER_TASKS[0], "scripted", *attempt_flawlessly(way, ORDER_TASKS[0], stub, url, options)
