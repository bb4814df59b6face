"""The fixture that installing this package gives to pytest."""

from collections.abc import Iterator

import pytest

from ._server import StubServer


@pytest.fixture
def algenta_stub() -> Iterator[StubServer]:
    """A new stub on a free port."""
    with StubServer() as stub:
        yield stub
