"""Keeping a port while no server listens on it."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def reserved_port() -> Iterator[int]:
    """A free port that the system hands to nobody else.

    A bound socket that does not listen accepts nothing, and lets a server with `SO_REUSEADDR` bind
    beside it. BSD allows that only if their addresses differ, hence the wildcard.
    """
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("", 0))
        yield holder.getsockname()[1]
