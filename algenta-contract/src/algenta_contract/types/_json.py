"""JSON text, in and out."""

import hashlib
import json
import re
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from typing import Any

import msgspec
from pydantic_core import from_json, to_jsonable_python

MAX_DEPTH = 200  # pydantic-core's own limit

_ESCAPE = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)
_STRICT = json.JSONEncoder(allow_nan=False, ensure_ascii=False, default=to_jsonable_python)
_KEEPING_NUMBERS = msgspec.json.Decoder(float_hook=msgspec.Raw)


class TooDeep(ValueError):
    """The text nests deeper than `MAX_DEPTH`."""


def parse(text: str | bytes) -> Any:
    """Parse JSON. Half of a surrogate pair, which a cut string can end in, reads as U+FFFD."""
    try:
        return from_json(text, cache_strings="keys")
    except ValueError as error:
        if "recursion limit" in str(error):
            raise TooDeep(f"nested more than {MAX_DEPTH} levels deep") from None
        raw = text.encode() if isinstance(text, str) else text
        repaired = _ESCAPE.sub(lambda escape: escape[1] or rb"\ufffd", raw)
        if repaired == raw:
            raise
    return parse(repaired)


def parse_or_text(text: str) -> Any:
    """The value of a JSON text; any other text is its own value."""
    try:
        return parse(text)
    except TooDeep:
        raise
    except ValueError:
        return text


def dump(value: Any) -> str:
    """Compact JSON, with non-ASCII text as it is."""
    return msgspec.json.encode(value).decode()


def copy_as_json(value: Any) -> Any:
    """A copy that has only JSON values. Raises `TypeError` or `ValueError` for what JSON cannot hold."""
    return from_json(_STRICT.encode(value).encode())


def prepend(text: str, key: str, value: Any) -> str | None:
    """The text of a JSON object with this field first, or `None` if the text is no object."""
    try:
        fields = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return None
    fields.pop(key, None)
    return dump({key: value, **fields})


def digest(*parts: Any) -> str:
    """A short name for some values, from which they cannot be read."""
    try:
        text = msgspec.json.encode(parts, order="sorted")
    except UnicodeEncodeError:  # Half of a surrogate pair, in a user's name or an id.
        text = ascii(parts).encode()
    return hashlib.sha256(text).hexdigest()[:32]


def canonical(value: Any) -> Any:
    """One spelling for equal values, as JSON: 100 and 100.0, a set in any order, a moment in any zone."""
    match value:
        case bool() | None:
            return value
        case Enum():
            return canonical(value.value)
        case int() | float() | Decimal():
            digits = f"{Decimal(str(value)):f}"
            return digits.rstrip("0").removesuffix(".") if "." in digits else digits
        case dict():
            return {str(key): canonical(item) for key, item in value.items()}
        case list() | tuple():
            return [canonical(item) for item in value]
        case set() | frozenset():
            return sorted(map(canonical, value), key=digest)
        case datetime() if value.tzinfo:
            value = value.astimezone(UTC)
    return to_jsonable_python(value, fallback=str)


def compact(text: str) -> str:
    """The same JSON without indentation or needless escapes, each number spelt as it was."""
    try:
        # With nothing to unescape, no value need be built. One character is much quicker to find than two.
        if "\\" not in text or "\\u" not in text:
            return msgspec.json.format(text, indent=-1)
        return dump(_KEEPING_NUMBERS.decode(text))
    except msgspec.DecodeError:
        return text
