import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["haystack", "pydantic"])
def test_a_short_soak_breaks_no_promise(name):
    soak = Path(__file__).parents[1] / "benchmarks" / "soak.py"
    done = subprocess.run(
        [sys.executable, soak, "--adapter", name, "--calls", "640"], capture_output=True, text=True
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert "640 calls, 64 faults" in done.stdout
