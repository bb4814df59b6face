"""One log record for each tool call, and for each answer that a person gives to an order."""

import logging
from collections.abc import Mapping

from ..types._calls import Blocked, Outcome, Request
from ..types._profiles import NEVER_MODEL_FACING_FIELDS
from ..types._secrets import Redactor
from . import _tracing

_logger = logging.getLogger("algenta.audit")
_LONGEST_TEXT = 128
_ALWAYS_PRINTED = ("tool", "profile", "outcome", "gate", "decision_id", "scrubbed", "duration_ms")


def write_record(
    request: Request, outcome: Outcome, known: Mapping[str, str | None], seconds: float, redact: Redactor
) -> None:
    """Log a call.

    Args:
        known: The profile, the word for the outcome, and the caller's user, tenant and request id.
    """
    if not _logger.isEnabledFor(logging.INFO):
        return
    entry, order = outcome.entry, outcome.order
    texts = {
        "tool": request.tool,
        "profile": known["profile"],
        "outcome": known["outcome"],
        "gate": outcome.execution.gate if isinstance(outcome, Blocked) else None,
        "order_id": order and order.id,
        "decision_id": (entry and entry.decision_id) or request.arguments.get("decision_id"),
        "run_id": (entry and entry.run_id) or request.arguments.get("run_id"),
        "tenant": (entry and entry.tenant) or known["tenant"],
        "user": (entry and entry.user) or known["user"] or request.run.user,
        "request_id": known["request_id"] or request.run.conversation_id,
        "approved_by": order and order.approved_by,
        "rejected_by": order and order.rejected_by,
        "trace_id": _tracing.trace_id(),
    }
    if order and not order.duplicate:  # An approver's own request is not the order's.
        texts["request_id"] = order.request_id or order.conversation_id
    fields = {
        **{name: _one_word(redact.data(value)) for name, value in texts.items()},
        "duplicate": bool(order and order.duplicate),
        "scrubbed": tuple(name for name in request.dropped if name in NEVER_MODEL_FACING_FIELDS),
        "dropped": request.dropped,
        "duration_ms": round(seconds * 1000, 3),
    }
    printed = {}
    for name in (*_ALWAYS_PRINTED, *fields):
        if (value := fields[name]) or name in _ALWAYS_PRINTED:
            printed[name] = (",".join(value) or None) if isinstance(value, tuple) else value
    _logger.info(" ".join(f"{name}=%s" for name in printed), *printed.values(), extra=fields)


def _one_word(value: object) -> str | None:
    """Escape the attribute itself, so that no formatter can be made to print a forged line or field."""
    if not isinstance(value, str):
        return None
    escaped = value[:_LONGEST_TEXT].encode("unicode_escape").decode()
    return escaped.translate({ord(char): f"\\x{ord(char):02x}" for char in " =\"'"})
