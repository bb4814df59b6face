"""The `algenta-stub` command."""

import argparse
import contextlib
import threading

from ._server import StubServer


def main() -> None:
    """Serve until Ctrl-C."""
    parser = argparse.ArgumentParser(prog="algenta-stub", description="A stand-in for the Algenta engine.")
    parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    parser.add_argument("--port", type=int, default=8000, help="default: %(default)s; 0 takes a free port")
    parser.add_argument("--api-key", help="the key that calls must carry; default: none is needed")
    parser.add_argument("--seed", type=int, default=0, help="seeds the simulations")
    stub = StubServer(**vars(parser.parse_args()))
    try:
        stub.start()
    except (OSError, OverflowError) as error:
        parser.exit(
            1, f"Cannot listen on {stub.host}:{stub.port}: {error}. Choose another --host or --port.\n"
        )
    with stub, contextlib.suppress(KeyboardInterrupt):
        print(f"The Algenta stub is at {stub.url}", flush=True)
        threading.Event().wait()
