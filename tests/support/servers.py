"""Starting a server on loopback, in a thread or in another process."""

import contextlib
import socket
import subprocess
import threading
import time
from http.server import ThreadingHTTPServer

import psutil

from algenta_stub._port import reserved_port


@contextlib.contextmanager
def serving(handler):
    """Serves a `socketserver` request handler from a thread, and gives its origin."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def wait_for_port(port, process):
    """Another process gives no sign but its socket, so this polls."""
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
            return
        time.sleep(0.05)
    raise RuntimeError(f"{process.args} did not start listening.")


@contextlib.contextmanager
def running(command, **options):
    """Runs a command with `--port N` added, and gives N once it listens. Its children end with it."""
    with (
        reserved_port() as port,
        subprocess.Popen(
            [*command, "--port", str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
        ) as process,
    ):
        try:
            wait_for_port(port, process)
            yield port
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                for child in psutil.Process(process.pid).children(recursive=True):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        child.kill()
            process.kill()
