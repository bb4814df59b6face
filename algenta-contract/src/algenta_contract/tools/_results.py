"""A result as a model reads it."""

from .. import _json

DEFAULT_MAX_RESULT_CHARS = 25_000


def render(tool: str, text: str, max_chars: int) -> str:
    """What a model reads of a successful result's text."""
    return _json.compact(text)
