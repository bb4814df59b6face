"""Nobody lifts a gate through a tool."""

import re

from mcp.types import Tool

from ..types._outcomes import without_flags
from ..types._profiles import NEVER_MODEL_FACING_FIELDS
from ._rule import Rule, reshape

_FLAGS = {flag.replace("_", ""): flag for flag in NEVER_MODEL_FACING_FIELDS}
_PUNCTUATION = re.compile(r"[\W_]")


def flag_named(argument: object) -> str | None:
    """The override flag that an argument's name spells, in any case or style."""
    return _FLAGS.get(_PUNCTUATION.sub("", str(argument)).lower())


class NoFlags(Rule):
    """Takes the override flags out of every tool. `Policy.strip` takes them out of every call."""

    def offer(self, tool: Tool) -> Tool:
        if NEVER_MODEL_FACING_FIELDS.isdisjoint(tool.input_schema.get("properties", ())):
            return tool
        described = tool.model_copy(update={"description": without_flags(tool.description or "")})
        return reshape(described, without=NEVER_MODEL_FACING_FIELDS)
