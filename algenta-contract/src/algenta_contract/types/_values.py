"""Reading one value as a model or the engine may have written it."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from pydantic_core import from_json

_GROUPED_DIGITS = re.compile(r"[+-]?[1-9]\d{0,2}([.,]\d{3})+")


def is_blank(value: Any) -> bool:
    """Whether a value is null or empty text, which is how models leave an argument out."""
    return value is None or (isinstance(value, str) and not value.strip())


def parse_json_text(value: Any) -> Any:
    """The object or list that a text spells in JSON. Any other value is returned as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return from_json(value, allow_inf_nan=False)
    return value


def check_number(value: Any) -> Any:
    """Return a value that is about to be read as a number, or raise `ValueError` if it could be misread.

    Pydantic takes `true` for 1, and the text "1.200" for 1.2, which in half of the world is twelve hundred.
    """
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    if isinstance(value, str) and _GROUPED_DIGITS.fullmatch(value.strip()):
        raise ValueError(
            "could mean two numbers. Write it without quotes, and without separators of thousands"
        )
    return value


def put(target: dict[str, Any], name: str, value: Any) -> None:
    """Set an argument that a call can spell in several ways, unless two spellings disagree."""
    if is_blank(target.get(name)):
        target[name] = value
    elif not is_blank(value) and target[name] != value:
        raise ValueError(f"{name} is given twice, with different values")


def read_time(stamp: object) -> float | None:
    """An ISO 8601 time of the engine's as Unix time. One without a zone is in UTC."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(str(stamp))
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return None
