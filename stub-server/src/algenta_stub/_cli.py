"""The `algenta-stub` command."""

import argparse
import contextlib
import threading

from ._engine import Policy
from ._server import StubServer


def main() -> None:
    """Serve until Ctrl-C."""
    parser = _parser()
    options = vars(parser.parse_args())
    named = options.pop("dataset")
    if len(datasets := dict(named)) < len(named):
        parser.error("Two data sets have the same name.")
    try:
        policy = Policy(*map(options.pop, ("min_confidence", "risk_floor")))
        policy.allow_reexecution = options.pop("allow_reexecution")
        stub = StubServer(datasets=datasets, policy=policy, **options)
    except ValueError as error:
        parser.exit(2, f"{error}\n")
    try:
        stub.start()
    except (OSError, OverflowError) as error:
        parser.exit(
            1, f"Cannot listen on {stub.host}:{stub.port}: {error}. Choose another --host or --port.\n"
        )
    with stub, contextlib.suppress(KeyboardInterrupt):
        print(f"The Algenta stub is at {stub.url}", flush=True)
        threading.Event().wait()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="algenta-stub", description="A stand-in for the Algenta engine.")
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="default: %(default)s")
    add("--port", type=int, default=8000, help="default: %(default)s; 0 takes a free port")
    add(
        "--api-key",
        action="append",
        help="a key that calls must carry; repeat it for keys with separate records; default: none is needed",
    )
    add(
        "--dataset",
        action="append",
        type=_named_file,
        default=[],
        metavar="NAME=FILE",
        help="serve a CSV or Parquet file in place of the built-in 'sales'; can be repeated",
    )
    add(
        "--min-confidence",
        type=float,
        default=Policy.min_confidence,
        help="deny a decision whose confidence is lower; default: %(default)s",
    )
    add(
        "--risk-floor",
        type=float,
        default=Policy.risk_floor,
        help="deny a decision whose risk_p5 is a larger loss; default: %(default)s",
    )
    add("--allow-reexecution", action="store_true", help="turn the idempotency gate off")
    add("--seed", type=int, default=0, help="seeds the simulations")
    add("--uuids", action="store_true", help="give runs and decisions UUIDs, which algenta-sdk wants")
    add("--post-webhooks", action="store_true", help="really post each delivery; only to loopback")
    return parser


def _named_file(text: str) -> tuple[str, str]:
    name, _, file = text.partition("=")
    if not (name and file):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=FILE, such as orders=orders.csv")
    return name, file
