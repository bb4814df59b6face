"""What each operation accepts. Anything else is refused before the operation runs."""

import functools
import math
import re
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from ._distributions import PARAMETERS
from ._errors import Json, invalid
from ._tools import TOOLS, array_of, object_of

LARGEST_PAGE = 200
_DEEPEST = 64
_SURROGATE = re.compile("[\ud800-\udfff]")
_NUMBER, _STRING = {"type": "number"}, {"type": "string"}
_COUNT = {"type": "integer", "minimum": 1}
_RANGE = object_of("low", "high", low=_NUMBER, mode=_NUMBER, high=_NUMBER)
_RANGES = {"type": "object", "minProperties": 1, "additionalProperties": _RANGE}
_PARAMS = object_of(**dict.fromkeys(("low", "mode", "high", "mean", "std", "value"), _NUMBER))
_VARIABLE = object_of("name", "params", name=_STRING, distribution={"enum": list(PARAMETERS)}, params=_PARAMS)
_EXPERT = object_of(
    "variables",
    "objective_function",
    variables=array_of(_VARIABLE),
    objective_function=_STRING | {"maxLength": 1000},
)
_SIMULATION = object_of(
    mode={"enum": ["auto", "expert"]},
    runs=_COUNT,
    scenario=object_of("variables", variables=_RANGES),
    simulation=_EXPERT,
) | {
    "if": object_of("mode", mode={"const": "expert"}),
    "then": {"required": ["simulation"]},
    "else": {"required": ["scenario"]},
}
_ACTION = object_of("name", "request", name=_STRING, request=_SIMULATION)
# The other operations take their tool's arguments.
_OWN = {
    "simulate": _SIMULATION,
    "plan_decision": _SIMULATION,
    "recommend": object_of("actions", actions=array_of(_ACTION) | {"minItems": 2}),
}
_TIGHTER = {
    **dict.fromkeys(("page", "limit", "page_size"), _COUNT),
    "confidence": _NUMBER | {"minimum": 0, "maximum": 1},
    "timeout_seconds": _NUMBER | {"exclusiveMinimum": 0},
    "metric": object_of(role=_STRING, hint=_STRING),
    "queries": array_of(object_of("key", "request", key=_STRING, request={"type": "object"}))
    | {"minItems": 1, "maxItems": 100},
}


def checked(tool: str, arguments: Json) -> Json:
    """The arguments that the operation knows, without nulls."""
    _check_values(arguments, _DEEPEST)
    validator = _validator(tool)
    given = {name: value for name, value in arguments.items() if value is not None}
    if error := best_match(validator.iter_errors(given)):
        problem = (
            error.message
            if len(error.message) < 200
            else f"breaks {error.validator}: {error.validator_value}"
        )
        raise invalid(f"{error.json_path.removeprefix('$').removeprefix('.') or 'The request'}: {problem}.")
    return {name: value for name, value in given.items() if name in _schema(tool)["properties"]}


def page_of(rows: list[Json], request: Json, usual_size: int) -> tuple[list[Json], Json]:
    """The page that a request asks for, and the reply's keys that describe it."""
    page = int(request.get("page", 1))
    size = min(int(request.get("page_size") or request.get("limit", usual_size)), LARGEST_PAGE)
    paging = {"page": page, "limit": size, "pages": math.ceil(len(rows) / size)}
    return rows[(page - 1) * size : page * size], paging


@functools.cache
def _schema(tool: str) -> Json:
    if tool in _OWN:
        return _OWN[tool]
    [listed] = (listed.input_schema for listed in TOOLS if listed.name == tool)
    properties = {name: _TIGHTER.get(name, rule) for name, rule in listed["properties"].items()}
    return object_of(*listed.get("required", ()), **properties)


@functools.cache
def _validator(tool: str) -> Draft202012Validator:
    return Draft202012Validator(_schema(tool))


def _check_values(value: Any, depth: int) -> None:
    """Refuse what Python's parser reads, but arithmetic, a database or a reply cannot take."""
    if not depth:
        raise invalid(f"A request may be nested at most {_DEEPEST} deep.")
    match value:
        case dict():
            for item in (*value, *value.values()):
                _check_values(item, depth - 1)
        case list():
            for item in value:
                _check_values(item, depth - 1)
        case int() if not -(2**63) <= value < 2**63:
            raise invalid("An integer must fit in 64 bits.")
        case float() if not abs(value) <= 1e100:
            raise invalid("A number must be from -1e100 to 1e100.")
        case str() if _SURROGATE.search(value):
            raise invalid("Text must be valid Unicode.")
