"""Saved Haystack snapshots name this module."""

from .types._pending import PendingExecution

__all__ = ["PendingExecution"]
