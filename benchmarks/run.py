"""Times our adapters beside the published 0.1.4, and prints medians and ratios as Markdown.

uv run python benchmarks/run.py [--wide] [--rounds N] [--only TEXT]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from algenta_stub import StubServer

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "tests"))

from support.servers import running  # noqa: E402
from support.vendor import CUT_OFF, newer_python, vendor_server  # noqa: E402

PACKAGES = {"haystack": "haystack-algenta", "pydantic": "pydantic-ai-algenta"}
WITH_FLOOR = {"steps", "steps_async", "at_once", "invoke", "import", "first"}
TIMES = [
    ("pydantic", "steps:1:5", "Pydantic AI, a run with one call (ms)"),
    ("pydantic", "at_once:32", "Pydantic AI, 32 such runs at once (ms)"),
    ("haystack", "steps:40:500", "Haystack, 40 steps of 500 rows, with the hook (ms)"),
    ("haystack", "invoke:5", "Haystack, one `Tool.invoke` (ms)"),
    ("haystack", "open:0", "Haystack, open and close one more toolset (ms)"),
]
# A played-back order would repeat the first, and not be sent. So these need the live server.
ORDERS = [
    (framework, case, f"{name}, {work} (ms)")
    for framework, name in [("pydantic", "Pydantic AI"), ("haystack", "Haystack")]
    for case, work in {
        "order:1:500": "a whole order by an action, with a model that takes 500 ms",
        "order:1:0": "a whole order by an action",
        "order:0:0": "a whole order by simulate, log and execute",
    }.items()
]
COUNTS = [
    ("pydantic", "requests", "Pydantic AI, requests in a run after the first"),
    ("haystack", "characters:1", "Haystack, characters read for 500 rows of 2 columns"),
    ("haystack", "characters:4", "Haystack, characters read for 500 rows of 5 columns"),
    ("haystack", "schemas", "Haystack, schema characters for `full`, ours with search"),
    ("pydantic", "schemas", "Pydantic AI, schema characters for `full`, ours with search"),
]
WIDE = [
    (framework, case, f"{name}, {work} (ms)")
    for framework, name, own in [
        (
            "pydantic",
            "Pydantic AI",
            {
                "full": "a run with `full`",
                "key:20": "a key per run, 20 users",
                "key:0": "a new key in each run",
            },
        ),
        (
            "haystack",
            "Haystack",
            {
                "open:1": "open and close `full`",
                "steps:1000:5": "1,000 steps of 5 rows",
                "steps_async:40:500": "`run_async`, 40 steps of 500 rows",
            },
        ),
    ]
    for case, work in {
        "import": "start Python and import",
        "first": "start Python, import and run once",
        **own,
        **{
            f"steps:1:{rows}": f"a run with a {size} reply"
            for rows, size in [(6, "1 KB"), (1500, "100 KB"), (15_000, "1 MB"), (150_000, "10 MB")]
        },
        **{f"steps:{count}:5": f"{count:,} steps of 5 rows" for count in (10, 100)},
    }.items()
]


def environment(folder, *requirements):
    """All variants get the same Python. 0.1.4 needs 3.12."""
    subprocess.run(["uv", "venv", "--quiet", "--no-project", "--python", newer_python(), folder], check=True)
    install = ["uv", "pip", "install", "--quiet", "--no-config", "--no-sources", "--compile-bytecode"]
    subprocess.run(
        [*install, "--exclude-newer", CUT_OFF, "--python", folder, *requirements], check=True, cwd=folder
    )
    return folder / "bin" / "python"


def table(title, url, rows, pythons, rounds):
    samples = defaultdict(list)
    for _ in range(rounds):
        for (framework, variant), python in pythons.items():
            cases = [
                c
                for f, c, _ in rows
                if f == framework and (variant != "floor" or c.split(":")[0] in WITH_FLOOR)
            ]
            if cases:
                command = [python, HERE / f"{framework}_work.py", variant, url, *cases]
                for case, values in json.loads(subprocess.check_output(command).splitlines()[-1]).items():
                    samples[framework, variant, case] += values
    print(f"\n### {title}\n\n| Work | 0.1.4 | Ours | Ratio | Floor |\n|---|--:|--:|--:|--:|")
    for framework, case, work in rows:
        old, new, floor = (
            statistics.median(samples[framework, v, case] or [0]) for v in ("0.1.4", "ours", "floor")
        )
        print(f"| {work} | {shown(old)} | {shown(new)} | {old / new:.2f}x | {shown(floor)} |", flush=True)


def shown(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--wide", action="store_true", help="also time start-up, large replies and long histories"
    )
    parser.add_argument("--rounds", type=int, default=3, help="how often the variants take turns")
    parser.add_argument("--only", default="", help="run only the rows whose table or name has this text")
    options = parser.parse_args()
    os.environ.update(HAYSTACK_TELEMETRY_ENABLED="False", PYDANTIC_AI_NO_BANNER="1", no_proxy="127.0.0.1")

    with (
        tempfile.TemporaryDirectory() as folder,
        StubServer() as stub,
        vendor_server("1.0.41", stub.port) as live,
        running([sys.executable, HERE / "replay.py", live]) as port,
    ):
        os.environ.update(LIVE_URL=live, ALGENTA_LEDGER_URL=f"sqlite:///{folder}/ledger.db")
        pythons = {}
        for framework, package in PACKAGES.items():
            pythons[framework, "0.1.4"] = environment(Path(folder, f"old-{package}"), f"{package}==0.1.4")
            ours = environment(Path(folder, package), HERE.parent / "algenta-contract", HERE.parent / package)
            pythons[framework, "ours"] = pythons[framework, "floor"] = ours
        replay = f"http://127.0.0.1:{port}"
        tables = [
            ("Replies played back at once", f"{replay}/mcp", TIMES + COUNTS),
            ("With 20 ms added to each request", f"{replay}/wait/20/mcp", TIMES),
            ("Against the live server", live, TIMES + ORDERS),
            ("Other work, played back at once", f"{replay}/mcp", WIDE if options.wide else []),
        ]
        for title, url, rows in tables:
            if rows := [row for row in rows if options.only in title or options.only in row[2]]:
                table(title, url, rows, pythons, options.rounds)


if __name__ == "__main__":
    main()
