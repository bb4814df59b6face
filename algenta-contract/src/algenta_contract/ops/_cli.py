"""The command's arguments, its output and its exit status."""

import argparse
import io
import json
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

from ..ledger import OUTCOMES
from ..types._errors import AlgentaError
from ..types._pending import printable
from ..types._profiles import DEFAULT_PROFILE, TOOL_PROFILES
from . import _commands

_EPILOG = """\
environment:
  ALGENTA_BASE_URL     the engine's address, for check and settle
  ALGENTA_API_KEY      its key, for check and settle
  ALGENTA_WEBHOOK_URL  the webhook, for check
  ALGENTA_LEDGER_URL   the ledger's database, such as sqlite:///ledger.db

exit status:
  0  all is well
  1  a check failed, no entry was found, or unknowns remain
  2  the command could not run
"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and give its exit status."""
    options = vars(_parser().parse_args(arguments))
    command, as_json = options.pop("command"), options.pop("json")
    try:
        result: _commands.Result = command(**options)
    except AlgentaError as error:
        print(f"algenta-ops: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # The JSON is printable ASCII: every other character is an escape.
    text = json.dumps(result.data, indent=2) if as_json else "\n".join(map(printable, result.lines))
    with suppress(BrokenPipeError):
        print(text, flush=True)
    return 0 if result.ok else 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="algenta-ops",
        description="Check the Algenta adapters' settings, and read or settle their ledger.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(title="commands", required=True)

    def command(function: Callable[..., _commands.Result], summary: str) -> Callable[..., object]:
        own = commands.add_parser(
            function.__name__,
            help=summary,
            description=summary,
            epilog=_EPILOG,
            formatter_class=parser.formatter_class,
        )
        own.set_defaults(command=function)
        own.add_argument("--json", action="store_true", help="print JSON")
        return own.add_argument

    add = command(_commands.check, "say whether the address, key, profile, webhook and ledger work")
    add(
        "--profile",
        type=str.lower,
        choices=TOOL_PROFILES,
        default=DEFAULT_PROFILE,
        help="default: %(default)s",
    )
    add("--webhook-env", metavar="NAME", help="the webhook's variable, in place of ALGENTA_WEBHOOK_URL")

    add = command(_commands.history, "list the ledger's newest entries, of every key")
    add("--user", type=_name, help="only those that this user asked for")
    add("--request", type=_name, dest="request_id", metavar="ID", help="only those of this request")
    add("--outcome", type=str.lower, choices=OUTCOMES, help="only those that ended so")
    add("--limit", type=_count, default=50, metavar="N", help="the most to list; default: %(default)s")

    add = command(_commands.show, "tell one decision's story, from its evidence to its outcome")
    add("decision_id", type=_name, metavar="DECISION", help="the decision's id")

    command(_commands.settle, "ask the engine what became of each unknown write of this key")
    return parser


def _name(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("it is blank")
    return text


def _count(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) <= _commands.MOST_ENTRIES):
        raise argparse.ArgumentTypeError(f"give a whole number from 1 to {_commands.MOST_ENTRIES}")
    return int(text)
