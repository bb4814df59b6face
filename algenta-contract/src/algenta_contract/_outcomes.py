"""Saved Haystack snapshots name this module."""

from .types._outcomes import ExecutionBlocked, ExecutionReceipt, ExecutionUnknown

__all__ = ["ExecutionBlocked", "ExecutionReceipt", "ExecutionUnknown"]
