"""Reading a model's arguments with one of the application's own Pydantic models."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import PydanticSerializationError, to_json

from ..types._values import check_number, is_blank, parse_json_text

M = TypeVar("M", bound=BaseModel)

_MOST_PROBLEMS = 5
_LARGEST_EXPONENT = 308  # A float's. Beyond it, a short text such as 1e999999999 spells a gigabyte of digits.


def read_model(model: type[M], given: Any) -> M:
    """Validate arguments as JSON, which is what a model writes. Raises `ValueError` with what to correct.

    Only what Pydantic refuses is repaired, and only where it has one meaning: a blank for an argument
    that has a default, and a list or an object that was sent as text.
    """
    try:
        try:
            valid = model.model_validate_json(to_json(given), extra="forbid")
        except ValidationError as error:
            if not isinstance(given, Mapping):
                raise
            refused = {problem["loc"][0] for problem in error.errors() if problem["loc"]}
            kept = {k: v for k, v in given.items() if not (k in refused and is_blank(v))}
            given = {k: parse_json_text(v) if k in refused else v for k, v in kept.items()}
            valid = model.model_validate_json(to_json(given), extra="forbid")
    except ValidationError as error:
        problems = error.errors(include_url=False, include_input=False)[:_MOST_PROBLEMS]
        places = (".".join(map(str, problem["loc"]))[:80] or "The arguments" for problem in problems)
        raise ValueError(
            " ".join(f"{at}: {p['msg']}." for at, p in zip(places, problems, strict=True))
        ) from None
    except PydanticSerializationError as error:
        raise ValueError(f"The arguments cannot be written as JSON. {error}.") from None
    _check_numbers(given, valid.model_dump(by_alias=True), "")
    return valid


def _check_numbers(given: Any, valid: Any, place: str) -> None:
    """Refuse a value that Pydantic has read as a number, although it may have meant another or none."""
    if isinstance(given, Mapping) and isinstance(valid, dict):
        for name in given.keys() & valid.keys():
            _check_numbers(given[name], valid[name], f"{place}.{name}")
    elif isinstance(given, list) and isinstance(valid, list | tuple):
        for index, pair in enumerate(zip(given, valid, strict=False)):
            _check_numbers(*pair, f"{place}.{index}")
    elif type(valid) in (int, float, Decimal):
        try:
            check_number(given)
        except ValueError as error:
            raise ValueError(f"{place[1:]}: {error}.") from None
        if not Decimal(valid).is_finite() or abs(Decimal(valid).adjusted()) > _LARGEST_EXPONENT:
            raise ValueError(f"{place[1:]}: should be a finite number of ordinary size.")
