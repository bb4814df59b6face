"""The `algenta-ops` command. No other module imports this package."""

from ._cli import main

__all__ = ["main"]
