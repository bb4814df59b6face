"""One log record for each tool call."""

import logging

_logger = logging.getLogger("algenta.audit")
_LONGEST_TEXT = 128
_FORMAT = "tool=%s profile=%s outcome=%s gate=%s decision_id=%s scrubbed=%s duration_ms=%s"


def listening() -> bool:
    """Whether a record would go anywhere."""
    return _logger.isEnabledFor(logging.INFO)


def record(
    *,
    tool: str,
    profile: str,
    outcome: str,
    gate: str | None,
    decision_id: object,
    scrubbed: tuple[str, ...],
    seconds: float,
) -> None:
    """Log a call."""
    fields = {
        "tool": _one_word(tool),
        "profile": profile,
        "outcome": outcome,
        "gate": _one_word(gate),
        "decision_id": _one_word(decision_id),
        "scrubbed": scrubbed,
        "duration_ms": round(seconds * 1000, 3),
    }
    _logger.info(_FORMAT, *{**fields, "scrubbed": ",".join(scrubbed) or None}.values(), extra=fields)


def _one_word(value: object) -> str | None:
    """Escape the attribute itself, so that no formatter can be made to print a forged line or field."""
    if not isinstance(value, str):
        return None
    escaped = value[:_LONGEST_TEXT].encode("unicode_escape").decode()
    return escaped.translate({ord(char): f"\\x{ord(char):02x}" for char in " =\"'"})
