"""What the wire knows of a call, for the call's span."""

from contextvars import ContextVar

wire_attributes: ContextVar[dict[str, str]] = ContextVar("algenta_wire_attributes")
"""The span sets a dict here, and the MCP client fills it. Neither has to import the other."""
