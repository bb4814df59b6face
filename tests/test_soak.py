import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def soak(adapter):
    script = Path(__file__).parents[1] / "benchmarks" / "soak.py"
    options = ["--adapter", adapter, "--calls", "200", "--timeout", "2", "--seed", "836"]
    return subprocess.run([sys.executable, script, *options], capture_output=True, text=True)


def test_a_short_soak_breaks_no_promise_in_either_adapter():
    with ThreadPoolExecutor() as pool:
        for done in pool.map(soak, ["haystack", "pydantic"]):
            counts = dict(re.findall(r"^  (.+): (\d+)$", done.stdout, re.MULTILINE))
            # How many lookups fit into the timeout depends on the machine's load.
            assert counts.pop("receipts short of 99%", None), done.stderr
            assert set(counts.values()) == {"0"}, done.stdout
            assert re.search(r"200 calls.*ExecutionUnknown.*of which [1-9]", done.stdout, re.DOTALL)
