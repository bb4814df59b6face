"""Gives plain tasks to a real model, and prints the results.

    uv run python benchmarks/models.py ENDPOINT MODEL [--tasks tuning] [--retries N] [--log FILE]
    uv run python benchmarks/models.py ENDPOINT MODEL --orders [--minutes N] [--log FILE]

ENDPOINT is the base URL of any OpenAI-compatible API. Put its key, if it needs one, in MODEL_API_KEY.
small_model_server.py serves a model that runs on two cores.

A Pydantic AI Agent with the `execute` profile calls the vendor's real MCP server, in front of the stub.

The first form compares the published 0.1.4's tools with ours. A task is judged by what the engine received,
and ends as soon as that is right. The second compares whole orders, with an action and with the three calls.
A task is judged by what the webhook got. The set `scripted` is the cost of one order without a slip.
"""

import argparse
import json
import math
import os
import subprocess
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import model_orders
from model_tasks import HOOK, TASKS
from run import HERE, environment, vendor_server

from algenta_stub import StubServer

REQUIREMENTS = {
    "0.1.4": ["pydantic-ai-algenta==0.1.4"],
    "ours": [HERE.parent / "algenta-contract", HERE.parent / "pydantic-ai-algenta"],
}
COLUMNS = {
    "tasks": "Tasks",
    "first": "First call right",
    "done": "Completed",
    "retries": "Retries",
    "turns": "Model requests",
    "input": "Input tokens",
    "output": "Output tokens",
}


def attempt(task, agent, engine, options):
    """The counts and the turns of one task. A retry is a turn after one that met no further step."""
    counts, turns, met, stalled = Counter(tasks=1), [], [], False
    start = len(engine.calls)
    print(json.dumps(task.request), file=agent.stdin, flush=True)
    while True:
        if not (line := agent.stdout.readline()):
            raise SystemExit("The Agent failed. Its error is above.")
        if "calls" in (turn := json.loads(line)):
            turns.append(turn)
            before = sum(met)
            met = [any(step(call, engine) for call in engine.calls[start:]) for step in task.steps]
            counts.update(turns=1, retries=int(stalled), input=turn["input"], output=turn["output"])
            counts.update(first=int(len(turns) == 1 and met[0]))
            counts["done"], stalled = int(all(met)), sum(met) == before
        if turn.get("ended"):
            return counts, turns
        over = counts["done"] or options.first_only or (stalled and counts["retries"] >= options.retries)
        print("stop" if over else "go", file=agent.stdin, flush=True)


def measure(variant, options):
    """Gives each task with its set, its counts and its turns."""
    tasks = [task for task in TASKS if options.tasks in ("all", task.group)][:: options.every]
    with (
        tempfile.TemporaryDirectory() as folder,
        StubServer() as stub,
        vendor_server("1.0.41", stub.port) as url,
    ):
        python = environment(Path(folder), *REQUIREMENTS[variant], "pydantic-ai-slim[openai]")
        settings = [url, HOOK, options.endpoint, options.model, str(options.max_tokens)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([python, HERE / "model_agent.py", *settings], **pipes) as agent:
            for task in tasks:
                # Each task gets the same ids from the engine, whichever tasks ran before it.
                stub.engine.__init__()
                yield task, task.group, *attempt(task, agent, stub.engine, options)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("endpoint")
    parser.add_argument("model")
    parser.add_argument("--tasks", choices=["all", "tuning", "held-out"], default="all")
    parser.add_argument("--orders", action="store_true", help="measure whole orders")
    parser.add_argument("--max-requests", type=int, default=6, help="to the model, for each whole order")
    parser.add_argument("--minutes", type=float, default=math.inf, help="for each variant's whole orders")
    parser.add_argument("--only", choices=[*REQUIREMENTS, *model_orders.WAYS], help="run one variant")
    parser.add_argument("--retries", type=int, default=1, help="for each task")
    parser.add_argument("--first-only", action="store_true", help="end each task after its first call")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth task")
    parser.add_argument("--max-tokens", type=int, default=300, help="for each reply; raise it for reasoning")
    parser.add_argument("--log", type=Path, default=os.devnull, help="write each task's turns as JSON lines")
    options = parser.parse_args()
    os.environ.update(PYDANTIC_AI_NO_BANNER="1", ALGENTA_WEBHOOK_URL=HOOK)
    os.environ["no_proxy"] = f"127.0.0.1,{os.environ.get('no_proxy', '')}"

    if options.orders:
        variants, columns, measure_variant = model_orders.WAYS, model_orders.COLUMNS, model_orders.measure
    else:
        variants, columns, measure_variant = REQUIREMENTS, COLUMNS, measure
    if options.only not in (None, *variants):
        parser.error(f"--only must be {' or '.join(variants)} here")
    print(f"| Tools | Set | {' | '.join(columns.values())} |\n|---|---|{'--:|' * len(columns)}")
    with options.log.open("w") as log:
        for variant in [options.only] if options.only else variants:
            totals = defaultdict(Counter)
            for task, group, counts, turns in measure_variant(variant, options):
                totals[group].update(counts)
                if group != "scripted":
                    totals["all"].update(counts)
                entry = {"tools": variant, "set": group, "request": task.request, **counts, "log": turns}
                print(json.dumps(entry), file=log, flush=True)
            for group, counts in sorted(totals.items(), reverse=True):
                cells = " | ".join(f"{counts[name]:,}" for name in columns)
                print(f"| {variant} | {group} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
