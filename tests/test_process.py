"""What only a whole process shows: Ctrl-C, a clean exit, and a fork."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from support.script import KEY


def python(adapter, stub, code):
    prelude = f"""
import os
from {adapter.__module__} import Driver
from support.script import log
driver = Driver(base_url="{stub.url}", api_key="{KEY}", profile="govern")
"""
    return subprocess.Popen(
        [sys.executable, "-X", "dev", "-W", "error::ResourceWarning", "-c", prelude + code],
        env={**os.environ, "PYTHONPATH": str(Path(__file__).parent)},
        stderr=subprocess.PIPE,
        text=True,
    )


def complaints(process):
    """Development mode also reports each slow callback, which is no fault."""
    lines = process.communicate(timeout=60)[1].splitlines()
    return [line for line in lines if not line.startswith("Executing <")]


def test_a_process_that_closes_nothing_exits_silently(adapter, stub):
    with python(adapter, stub, "driver.run(log()); driver.run(log())") as process:
        assert (complaints(process), process.returncode) == ([], 0)
    assert len(stub.calls()) == 2


def test_ctrl_c_ends_a_call_whose_reply_is_still_held(adapter, stub):
    held = stub.faults.delay_reply(seconds=600)
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); driver.run(log())"
    with python(adapter, stub, code) as process:
        assert held.reached.wait(60)
        process.send_signal(signal.SIGINT)

        assert complaints(process)[-1] == "KeyboardInterrupt"
    assert len(stub.calls()) == 1


def test_a_forked_child_and_its_parent_both_work(adapter, stub):
    code = """
driver.run(log())
child = os.fork()
worked = driver.run(log()).signals == ["ok"]
if not child:
    os._exit(not worked)
assert worked and os.waitpid(child, 0)[1] == 0
"""
    with python(adapter, stub, code) as process:
        errors = complaints(process)
        assert process.returncode == 0, errors
    assert len(stub.calls()) == 3
