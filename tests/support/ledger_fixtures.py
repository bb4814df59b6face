"""A pytest plugin that gives a test an empty ledger in each database."""

import pytest

from support.postgres import in_new_schema, pgbouncer_for, postgres_server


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
