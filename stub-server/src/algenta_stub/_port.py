"""Choosing a port, and keeping it while no server listens on it."""

import socket
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

_TRIES = 100
# Clients remember an address's session and tools, so a new server should not get an earlier one's.
_recent: deque[int] = deque(maxlen=2048)


@contextmanager
def reserved_port() -> Iterator[int]:
    """A free port that this process has not had lately, and that the system hands to nobody else.

    A bound socket that does not listen accepts nothing, and lets a server with `SO_REUSEADDR` bind
    beside it. BSD allows that only if their addresses differ, hence the wildcard.
    """
    for tries_left in reversed(range(_TRIES)):
        with socket.socket() as holder:
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("", 0))
            port = holder.getsockname()[1]
            if port not in _recent or not tries_left:
                _recent.append(port)
                yield port
                return
