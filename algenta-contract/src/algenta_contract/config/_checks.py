"""Each kind of setting. A check gives the clean value, or raises an error that names the setting."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, Final
from uuid import UUID

import httpx2
from pydantic import BaseModel, TypeAdapter

from ..types._errors import ConfigurationError
from ._declaring import DECLARATION, ActionFunction

HOST: Final = r"(?:[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])"

_LONGEST_WEBHOOK_TIMEOUT = 60  # Then the MCP server stops waiting for the engine.
_LONGEST_DURATION = timedelta(days=36_500)


def name(value: object, setting: str) -> str | None:
    """An id as text."""
    if value is None:
        return None
    if not isinstance(value, str | int | UUID) or not str(value).strip():
        raise ConfigurationError(f"{setting} must be text, a number or a UUID, and not blank.")
    return str(value)


def names(value: Any, setting: str) -> tuple[str, ...]:
    """A name or a collection of names, in order."""
    single = isinstance(value, str | Mapping) or not isinstance(value, Iterable)
    given: list[Any] = [value] if single else list(value)
    if not all(isinstance(one, str) and one.strip() and "," not in one for one in given):
        raise ConfigurationError(f"{setting} must be a list of names, none of them blank or with a comma.")
    return tuple(sorted({one.strip() for one in given}))


def url(value: object, source: str) -> str:
    """A webhook's URL. No message quotes it."""
    if not isinstance(value, str | None):
        raise ConfigurationError(f"{source} must be a string. For a secret, use webhook_url_env.")
    text = (value or "").strip()
    with suppress(httpx2.InvalidURL, UnicodeError):
        if (parts := httpx2.URL(text)).scheme in ("http", "https") and parts.host:
            return text
    raise ConfigurationError(f"{source} must be set to the webhook's URL, starting with https:// or http://.")


def variable(value: object, setting: str) -> str:
    """The name of an environment variable."""
    if not (isinstance(value, str) and value.strip().isidentifier()):
        raise ConfigurationError(f"{setting} must be a variable's name, such as ORDERS_WEBHOOK_URL.")
    return value.strip()


def by_name(check: Callable[[object, str], str]) -> Callable[[Any, str], dict[str, str]]:
    """The check of a dict that has such a value for each destination."""

    def is_name(key: object) -> bool:
        return isinstance(key, str) and bool(re.fullmatch(r"\w([\w .-]*\w)?", key))

    def check_each(value: Any, setting: str) -> dict[str, str]:
        if not (isinstance(value, Mapping) and value and all(map(is_name, value))):
            raise ConfigurationError(f"{setting} must be a dict whose keys are names, such as 'orders'.")
        return {key: check(item, f"{setting}[{key!r}]") for key, item in value.items()}

    return check_each


def hosts(value: object, setting: str) -> tuple[str, ...]:
    """Exact hosts, in lower case."""
    given = tuple(host.lower() for host in names(value, setting))
    if not all(re.fullmatch(rf"{HOST}(:\d+)?", host) for host in given):
        raise ConfigurationError(
            f"{setting} takes exact ASCII hosts, such as hooks.example or hooks.example:8443, "
            "with no scheme, path or wildcard."
        )
    return given


def switch(value: object, setting: str) -> bool:
    """`True` or `False`, and not a text that spells one."""
    if not isinstance(value, bool):
        raise ConfigurationError(f"{setting} must be True or False, not {value!r}.")
    return value


def count(value: object, setting: str, least: int = 0) -> int:
    """A whole number, from `least` up."""
    if type(value) is not int or value < least:
        raise ConfigurationError(f"{setting} must be a whole number from {least} up, not {value!r}.")
    return value


def amount(value: object, setting: str) -> float:
    """A finite number, from zero up."""
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float | Decimal)
        or not 0 <= float(value) < math.inf
    ):
        raise ConfigurationError(f"{setting} must be a number from 0 up, not {value!r}.")
    return float(value)


def duration(value: object, setting: str, *, may_be_zero: bool = False) -> timedelta:
    """A length of time. A bare number is refused, because it could be seconds, hours or days."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = TypeAdapter(timedelta).validate_python(value)
    if not (
        isinstance(value, timedelta) and (value or may_be_zero) and timedelta() <= value < _LONGEST_DURATION
    ):
        raise ConfigurationError(
            f"{setting} must be a timedelta above zero, or in a file a duration such as PT1H or P7D."
        )
    return value


def webhook_timeout(value: object, setting: str) -> float:
    """Seconds, within what the MCP server waits."""
    seconds = amount(value.total_seconds() if isinstance(value, timedelta) else value, setting)
    if not 0 < seconds < _LONGEST_WEBHOOK_TIMEOUT:
        raise ConfigurationError(f"{setting} must be above 0 and under {_LONGEST_WEBHOOK_TIMEOUT} seconds.")
    return seconds


def schema(value: Any, setting: str) -> type[BaseModel] | dict[str, Any]:
    """A Pydantic model, or the JSON Schema of an object."""
    if isinstance(value, type) and issubclass(value, BaseModel):
        return value
    import jsonschema  # noqa: PLC0415  Slow to import, and most applications have no schema.

    try:
        jsonschema.Draft202012Validator.check_schema(value)
    except jsonschema.SchemaError as error:
        raise ConfigurationError(f"{setting} is not a valid JSON Schema: {error.message}.") from None
    if not isinstance(value, Mapping) or not (value.get("properties") or value.get("additionalProperties")):
        raise ConfigurationError(f'{setting} must describe an object, as in {{"properties": {{...}}}}.')
    return dict(value)


def moment(value: object, setting: str) -> datetime | None:
    """A time, or the start of a day. Without a zone it is in UTC, like every time that the ledger shows."""
    if isinstance(value, datetime):
        return value if value.tzinfo else value.replace(tzinfo=UTC)
    if isinstance(value, date):
        return datetime.combine(value, time(), UTC)
    if value is not None:
        raise ConfigurationError(f"{setting} must be a datetime or a date.")
    return None


def actions(value: Any, setting: str) -> tuple[ActionFunction, ...]:
    """A collection of functions that were decorated with `@action`."""
    given = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    for function in given:
        if not hasattr(function, DECLARATION):
            name = getattr(function, "__name__", repr(function))
            raise ConfigurationError(
                f"{setting} takes functions that are decorated with @action. {name} is not."
            )
    return given
