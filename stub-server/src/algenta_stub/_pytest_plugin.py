"""The fixture that installing this package gives to pytest."""

from collections.abc import Iterator

import pytest

from ._server import StubServer


@pytest.fixture
def algenta_stub(
    tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> Iterator[StubServer]:
    """A new stub on a free port, and a new default ledger, so that a test never writes to the user's own."""
    # Beside `tmp_path`, not in it: that folder is the test's, which may expect it to be empty.
    ledger = tmp_path_factory.mktemp("algenta") / "ledger.db"
    monkeypatch.setenv("ALGENTA_LEDGER_URL", f"sqlite:///{ledger}")
    with StubServer() as stub:
        yield stub
