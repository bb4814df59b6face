"""The record of every write: where it is kept, how a write goes through it, and how a lost one is settled."""

from ._ledger import LEDGER_VARIABLE, OUTCOMES, Ledger
from ._writing import Writer

__all__ = ["LEDGER_VARIABLE", "OUTCOMES", "Ledger", "Writer"]
