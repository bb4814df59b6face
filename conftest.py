"""Keeps every test on loopback and away from the developer's own settings."""

import os
import sys

import pytest

os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"
os.environ["PYDANTIC_AI_NO_BANNER"] = "1"

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Many tests start a Python that imports a framework.

_skipped = []


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ALGENTA_", "DE_API", "OPENAI_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch):
    """The vendor's server has one address for all tests, and few tests can wait 15 s for a lookup."""
    if "algenta_contract.adapter" in sys.modules:
        sys.modules["algenta_contract.ledger._ledger"]._opened.cache_clear()
        monkeypatch.setattr("algenta_contract.tools._dataset_cache._known", {})
        monkeypatch.setattr("algenta_contract.engine._lookup.PAUSES", (0, 0.01))


def pytest_xdist_auto_num_workers(config):
    """Single files and tests run in this process, where a debugger works."""
    return 0 if all(".py" in name for name in config.args) else min(os.cpu_count() or 1, 4)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail the run if any test is skipped")


def pytest_runtest_logreport(report):
    if report.skipped:
        _skipped.append(report.nodeid)


pytest_collectreport = pytest_runtest_logreport


def pytest_sessionfinish(session):
    if _skipped and session.config.getoption("--no-skips"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
