"""Governed Algenta tools for Pydantic AI agents.

It also exports each public name of `algenta_contract`, such as `action`, `Caller` and `Guardrails`.
"""

import algenta_contract
from algenta_contract import *  # noqa: F403

from ._capability import Algenta
from ._history import execution_outcomes
from ._operator import operator_client
from ._toolset import AlgentaToolset

__all__ = ["Algenta", "AlgentaToolset", "execution_outcomes", "operator_client"]
__all__ += algenta_contract.__all__
