"""What only a whole process shows: Ctrl-C, a clean exit, a fork, gevent and a limit on open files."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.script import KEY
from support.wire import wire_server

pytestmark = pytest.mark.processes

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(__file__).parent)}


def python(adapter, stub, code, first=""):
    prelude = f"""{first}
import gc, os
gc.disable()  # Walking the frameworks, as they are imported and at the exit, takes longer than the test.
from {adapter.__module__} import Driver
from support.script import simulate
gc.freeze()
gc.enable()
driver = Driver(base_url="{stub.url}", api_key="{KEY}", profile="govern")
"""
    return subprocess.Popen(
        [sys.executable, "-X", "dev", "-W", "error::ResourceWarning", "-c", prelude + code],
        env=ENVIRONMENT,
        stderr=subprocess.PIPE,
        text=True,
    )


def complaints(process):
    """Development mode also reports each slow callback, which is no fault."""
    lines = process.communicate(timeout=60)[1].splitlines()
    return [line for line in lines if not line.startswith("Executing <")]


def test_a_process_that_closes_nothing_exits_silently(adapter, stub):
    with python(adapter, stub, "driver.run(simulate()); driver.run(simulate())") as process:
        assert (complaints(process), process.returncode) == ([], 0)
    assert len(stub.calls()) == 2


def test_ctrl_c_ends_a_call_whose_reply_is_still_held(adapter, stub):
    held = stub.faults.delay_reply(seconds=600)
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); driver.run(simulate())"
    with python(adapter, stub, code) as process:
        assert held.reached.wait(60)
        process.send_signal(signal.SIGINT)

        assert complaints(process)[-1] == "KeyboardInterrupt"
    assert len(stub.calls()) == 1


def test_a_forked_child_and_its_parent_both_work(adapter, stub):
    code = """
driver.run(simulate())
child = os.fork()
worked = driver.run(simulate()).signals == ["ok"]
assert worked and (not child or os.waitpid(child, 0)[1] == 0)
"""
    with python(adapter, stub, code) as process:
        errors = [
            line for line in complaints(process) if "fork()" not in line
        ]  # Python 3.12 warns of threads.
        assert (errors, process.returncode) == ([], 0)
    assert len(stub.calls()) == 3


def test_under_gevent_a_call_works_and_leaves_asyncio_usable(adapter, stub, tmp_path, monkeypatch):
    monkeypatch.setenv("ALGENTA_LEDGER_URL", f"sqlite:///{tmp_path}/ledger.db")
    code = """
import asyncio, gevent
from algenta_contract.engine._loop import run
for _ in range(2):
    assert gevent.spawn(driver.run, simulate()).get().signals == ["ok"]
    asyncio.run(asyncio.sleep(0))
finders = [gevent.spawn(driver.toolset.ledger.find) for _ in range(50)]
assert {len(finder.get()) for finder in finders} == {2}
greenlets = [gevent.spawn(run, asyncio.to_thread(int, n)) for n in range(500)]
assert [greenlet.get() for greenlet in greenlets] == list(range(500))
"""
    with python(adapter, stub, code, first="from gevent import monkey; monkey.patch_all()") as process:
        errors = complaints(process)
        assert process.returncode == 0, errors
    assert len(stub.calls()) == 2


def test_more_calls_at_once_than_the_process_has_files():
    code = """
import asyncio, resource, sys
from algenta_contract.engine._loop import run
from support.wire import Client

async def together(calls):
    return await asyncio.gather(*calls, return_exceptions=True)

client = Client(sys.argv[1], max_connections=4)
client.tools()
for files in (20, 3):
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))
    results = run(together([client.start("log_decision") for _ in range(40 if files > 3 else 1)]))
    print(*{result if isinstance(result, Exception) else "done" for result in results})
"""
    with wire_server() as wire:
        said = subprocess.check_output(
            [sys.executable, "-c", code, wire.url], env=ENVIRONMENT, text=True, timeout=60
        )

    assert said.startswith("done\nThis process has too many open files")


def test_a_process_deletes_its_session_when_it_exits():
    code = "import sys; from support.wire import Client; Client(sys.argv[1]).call('query_data')"
    with wire_server() as wire:
        wire.on["listen"] = [lambda request: (request.stream(), request.rfile.read(1))]
        command = [sys.executable, "-X", "dev", "-c", code, wire.url]
        with subprocess.Popen(command, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True) as process:
            assert complaints(process) == []

    assert [request.headers["mcp-session-id"] for request in wire.of("DELETE")] == ["session-1"]
