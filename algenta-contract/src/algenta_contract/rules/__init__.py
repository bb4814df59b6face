"""Every rule, each in a module of its own. `Policy` lists them in order. No I/O."""

from ._evidence import has_gated_numbers
from ._policy import Policy
from ._rule import Facts
from ._webhook import NO_WEBHOOK

__all__ = ["NO_WEBHOOK", "Facts", "Policy", "has_gated_numbers"]
