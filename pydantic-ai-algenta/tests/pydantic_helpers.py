"""What this package's tests share."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import time
from types import SimpleNamespace

import pytest
from pydantic_ai import ModelMessagesTypeAdapter

from algenta_stub._port import reserved_port
from algenta_stub.scripted.pydantic_ai import run_agent
from pydantic_ai_algenta import AlgentaToolset, Guardrails, Scenario, action, execution_outcomes

LOOSE = Guardrails(require_evidence=False, allowed_hosts=["hooks.example"])
"""Lets a script write the numbers and the URL, for tests of something other than the guardrails."""


@action
def restock(quantity: int) -> Scenario:
    """Order more tea."""
    return Scenario("revenue - cost", {"revenue": (900, 1000, 1100), "cost": quantity}, amount=quantity)


class Driver:
    """Runs a script with a new toolset."""

    def __init__(self, **options):
        self.toolset = AlgentaToolset(**options)

    def run(self, *steps):
        return SimpleNamespace(outcomes=execution_outcomes(run_agent(self.toolset, *steps).all_messages()))

    @staticmethod
    def stored(messages):
        return ModelMessagesTypeAdapter.validate_json(ModelMessagesTypeAdapter.dump_json(messages))


@contextlib.contextmanager
def running(command, **options):
    """Runs a durable engine's server with `--port N` added, and gives N once it listens."""
    options |= {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "start_new_session": True}
    with reserved_port() as port, subprocess.Popen([*command, "--port", str(port)], **options) as process:
        try:
            deadline = time.monotonic() + 120
            while not listens(port):
                assert process.poll() is None, f"{command} ended."
                assert time.monotonic() < deadline, f"{command} did not start listening."
                time.sleep(0.05)
            yield port
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def temporal_server():
    if not shutil.which("temporal"):
        pytest.skip("temporal is not on PATH. conda-forge has it as temporalio-cli.")
    with running(["temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1"]) as port:
        yield f"127.0.0.1:{port}"
