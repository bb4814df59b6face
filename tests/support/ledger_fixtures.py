"""A pytest plugin that gives a test an empty ledger in each database, or an old one."""

from pathlib import Path

import pytest

from support.postgres import connected, in_new_schema, pgbouncer_for, postgres_server

FORMAT_1 = Path(__file__).parents[2] / "algenta-contract" / "tests" / "saved" / "ledger-1.sql"


@pytest.fixture(scope="session")
def postgresql():
    with postgres_server() as url:
        yield url


@pytest.fixture(scope="session")
def pgbouncer(postgresql):
    with pgbouncer_for(postgresql) as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql", "pgbouncer"])
def ledger_url(request, tmp_path):
    if request.param in ("memory", "sqlite"):
        return "memory" if request.param == "memory" else f"sqlite:///{tmp_path}/ledger.db"
    return in_new_schema(request.getfixturevalue(request.param))


@pytest.fixture
def format_1_url(tmp_path):
    """A SQLite ledger as an earlier release left it."""
    with connected(url := f"sqlite:///{tmp_path}/old.db") as old:
        old.executescript(FORMAT_1.read_text(encoding="utf-8"))
    return url
