"""Temporal's real development server."""

import contextlib
import shutil

import pytest

from support.servers import running


@contextlib.contextmanager
def temporal_server():
    if not shutil.which("temporal"):
        pytest.skip("temporal is not on PATH. conda-forge has it as temporalio-cli.")
    with running(["temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1"]) as port:
        yield f"127.0.0.1:{port}"
