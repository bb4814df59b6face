"""Governed Algenta tools for Haystack agents and pipelines.

It also exports each public name of `algenta_contract`, such as `action`, `Caller` and `Guardrails`.
"""

import algenta_contract
from algenta_contract import *  # noqa: F403

from ._reply import AlgentaReply
from ._results import extract_execution_outcome_from_tool_result

# Saved pipelines name these four modules.
from .components import AlgentaDecisionExecutor, AlgentaToolCaller
from .confirmation import AlgentaConfirmationStrategy
from .hooks import AlgentaCallerHook, AlgentaGovernanceHook, AlgentaToolDenied, build_algenta_governance_hooks
from .toolset import AlgentaToolset, create_algenta_tools

__all__ = [
    "AlgentaCallerHook",
    "AlgentaConfirmationStrategy",
    "AlgentaDecisionExecutor",
    "AlgentaGovernanceHook",
    "AlgentaReply",
    "AlgentaToolCaller",
    "AlgentaToolDenied",
    "AlgentaToolset",
    "build_algenta_governance_hooks",
    "create_algenta_tools",
    "extract_execution_outcome_from_tool_result",
]
__all__ += algenta_contract.__all__
