"""Saved Haystack snapshots name this module."""

from .config._caller import Caller

__all__ = ["Caller"]
