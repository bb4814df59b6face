"""One log record for each tool call."""

import logging
import time

from ..types._calls import Blocked, Failed, Outcome, Request, Send
from ..types._profiles import NEVER_MODEL_FACING_FIELDS
from ..types._secrets import Redactor
from . import _tracing

_logger = logging.getLogger("algenta.audit")
_LONGEST_TEXT = 128
_ALWAYS_PRINTED = ("tool", "profile", "outcome", "gate", "decision_id", "scrubbed", "duration_ms")


def audited(send: Send, profile: str, redact: Redactor) -> Send:
    """A layer that records each call, however it ends."""

    async def layer(request: Request) -> Outcome:
        started, outcome = time.perf_counter(), None
        try:
            outcome = await send(request)
            return outcome
        finally:
            record(request, outcome or Failed(""), profile, redact, time.perf_counter() - started)

    return layer


def record(
    request: Request, outcome: Outcome, profile: str, redact: Redactor, seconds: float = 0, word: str = ""
) -> None:
    """Log a call. With `word`, log a person's answer to it."""
    if not _logger.isEnabledFor(logging.INFO):
        return
    entry = outcome.entry
    texts = {
        "tool": request.tool,
        "profile": profile,
        "outcome": word or outcome.word,
        "gate": outcome.execution.gate if isinstance(outcome, Blocked) else None,
        "decision_id": (entry and entry.decision_id) or request.arguments.get("decision_id"),
        "run_id": (entry and entry.run_id) or request.arguments.get("run_id"),
        "user": (entry and entry.user) or request.user,
        "request_id": request.request_id,
        "approved_by": (entry and entry.approved_by) or request.approved_by,
        "rejected_by": entry and entry.rejected_by,
        "trace_id": _tracing.trace_id(),
    }
    fields = {
        **{name: _one_word(redact.data(value)) for name, value in texts.items()},
        "scrubbed": tuple(name for name in request.dropped if name in NEVER_MODEL_FACING_FIELDS),
        "dropped": request.dropped,
        "duration_ms": round(seconds * 1000, 3),
    }
    printed = {
        name: ",".join(value) or None if isinstance(value, tuple) else value
        for name in (*_ALWAYS_PRINTED, *fields)
        if (value := fields[name]) or name in _ALWAYS_PRINTED
    }
    _logger.info(" ".join(f"{name}=%s" for name in printed), *printed.values(), extra=fields)


def _one_word(value: object) -> str | None:
    """Escape the attribute itself, so that no formatter can be made to print a forged line or field."""
    if not isinstance(value, str):
        return None
    escaped = value[:_LONGEST_TEXT].encode("unicode_escape").decode()
    return escaped.translate({ord(char): f"\\x{ord(char):02x}" for char in " =\"'"})
