import re
import subprocess
import sys
from pathlib import Path

import pytest

SOAK = Path(__file__).parents[1] / "benchmarks" / "soak.py"


@pytest.mark.slow
@pytest.mark.parametrize("adapter", ["haystack", "pydantic"])
def test_a_short_soak_with_retries_breaks_no_promise(adapter):
    options = ["--adapter", adapter, "--calls", "240", "--timeout", "2", "--seed", "1023"]
    done = subprocess.run([sys.executable, SOAK, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "orders sent twice: 0" in done.stdout
    for way in ("action", "three calls"):
        asks, orders, answers = re.search(
            rf"{way}: .* (\d+) of them to send (\d+) (.*)", done.stdout
        ).groups()
        assert int(asks) > int(orders)
        assert "200: " in answers
        assert re.search("504: |'timeout': ", answers)
