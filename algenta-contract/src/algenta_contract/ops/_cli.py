"""The command's arguments, its output and its exit status."""

import argparse
import io
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime

from .. import __version__
from ..ledger._entries import OUTCOMES
from ..types._errors import AlgentaError
from ..types._profiles import DEFAULT_PROFILE, TOOL_PROFILES
from . import _commands
from ._text import format_json, wrap

_MOST_ENTRIES = 1_000_000
_EPILOG = """\
environment:
  ALGENTA_LEDGER_URL      the application's ledger, if it is not the default one
  ALGENTA_BASE_URL        the engine, for check, approve, retry and settle
  ALGENTA_API_KEY         its key
  ALGENTA_WEBHOOK_URL     the webhook, for check, approve and retry
  ALGENTA_WEBHOOK_SECRET  signs what approve and retry send

A TIME is 2027-01-15 (that day's start) or 2027-01-15T09:30. All are in UTC.

exit status:
  0  all is well
  1  a check failed, nothing was found, or an order did not end as asked
  2  the command could not run
"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and give its exit status."""
    options = vars(_build_parser().parse_args(arguments))
    command = options.pop("command")
    as_json = options.pop("json")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if command is _commands.history and not (as_json or options["csv"]):
        options["limit"] = options["limit"] or 50
    try:
        result: _commands.Result = command(**options)
        with suppress(BrokenPipeError):
            for text in format_json(result.data) if as_json else result.lines:
                print(text)
            sys.stdout.flush()
    except AlgentaError as error:
        print(wrap(f"algenta-ops: {error}"), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0 if result.ok else 1


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="algenta-ops",
        description="Check the Algenta adapters' settings, and read or answer their orders.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(function: Callable[..., _commands.Result], summary: str) -> Callable[..., object]:
        own = commands.add_parser(function.__name__, help=summary, description=summary, epilog=_EPILOG)
        own.formatter_class = parser.formatter_class
        own.set_defaults(command=function)
        formats = own.add_mutually_exclusive_group()
        formats.add_argument("--json", action="store_true", help="print JSON")
        if function is _commands.history:
            formats.add_argument("--csv", action="store_true", help="print CSV")
        if function in (_commands.approve, _commands.reject, _commands.retry, _commands.close):
            own.add_argument("id", type=_read_name, metavar="ID", help="the order's id")
            own.add_argument("--by", type=_read_name, required=True, metavar="NAME", help="your name")
        if function in (_commands.check, _commands.approve, _commands.retry):
            own.add_argument("--webhook-env", metavar="NAME", help="in place of ALGENTA_WEBHOOK_URL")
        if function in (_commands.pending, _commands.pause, _commands.resume, _commands.history):
            own.add_argument("--tenant", type=_read_name, help="only this tenant")
        return own.add_argument

    add = command(_commands.check, "say whether the settings work, and print the gates' thresholds")
    add("--profile", type=str.lower, choices=TOOL_PROFILES, default=DEFAULT_PROFILE, help="default: observe")

    command(_commands.pending, "list the orders that wait for approval")
    command(_commands.approve, "send a pending order")
    add = command(_commands.reject, "close a pending order for good")
    add("--reason", help="why; the model may read it")

    command(_commands.settle, "ask the engine what became of this key's unknown writes")
    command(_commands.retry, "send an unknown or failed order again")
    add = command(_commands.close, "record what became of an unknown or failed order")
    add("--as", dest="status", type=str.lower, choices=("delivered", "cancelled"), required=True)
    add("--reason", help="how you know")

    command(_commands.pause, "stop every worker on this ledger from sending orders")
    command(_commands.resume, "end every pause, or one tenant's")

    add = command(_commands.history, "list or export the ledger's entries, of every key")
    add("--user", type=_read_name, dest="user_id", metavar="USER", help="only what this user asked for")
    add("--request", type=_read_name, dest="request_id", metavar="ID", help="only this request")
    add("--outcome", type=str.lower, choices=OUTCOMES, dest="status", metavar="WORD", help="%(choices)s")
    add("--since", type=_read_time, metavar="TIME", help="only from this time on")
    add("--until", type=_read_time, metavar="TIME", help="only before this time")
    add("--limit", type=_read_count, metavar="N", help="only the newest; default: 50, or all in an export")

    add = command(_commands.show, "tell an order's story, from its evidence to its outcome")
    add("id", type=_read_name, metavar="ID", help="the id of an order or of a decision")

    add = command(_commands.prune, "delete old entries, or one user's")
    add("--before", type=_read_time, metavar="TIME", help="those before this time")
    add("--user", type=_read_name, help="those that this user asked for")
    return parser


def _read_name(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("it is blank")
    return text


def _read_count(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) <= _MOST_ENTRIES):
        raise argparse.ArgumentTypeError(f"give a whole number from 1 to {_MOST_ENTRIES}")
    return int(text)


def _read_time(text: str) -> datetime:
    """It also reads a time as this command prints it."""
    try:
        return datetime.fromisoformat(text.strip().removesuffix(" UTC"))
    except ValueError:
        raise argparse.ArgumentTypeError("write it as 2027-01-15 or 2027-01-15T09:30") from None
