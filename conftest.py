"""Keeps every test on loopback and away from the developer's own settings."""

import atexit
import gc
import os
import sys
import tempfile

import pytest

os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"
os.environ["PYDANTIC_AI_NO_BANNER"] = "1"

# This process and the many that the tests start would each compile the frameworks again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

gc.disable()  # Until `pytest_runtestloop`.

# For what runs outside a test, and for a process whose environment was copied before one.
_state = tempfile.TemporaryDirectory()
atexit.register(_state.cleanup)
os.environ["XDG_STATE_HOME"] = _state.name

LONG_FILES = {
    *("test_durable", "test_examples", "test_ledger_stores", "test_order_model"),
    *("test_process", "test_services", "test_soak"),
}

_skipped = []


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    """Each test has a state folder of its own, and so a default ledger of its own."""
    for name in list(os.environ):
        if name.startswith(("ALGENTA_", "DE_API", "OPENAI_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    monkeypatch.setenv("XDG_STATE_HOME", state := tempfile.mkdtemp(dir=_state.name))
    if sys.platform != "linux":  # Elsewhere no variable moves the state folder.
        monkeypatch.setenv("ALGENTA_LEDGER_URL", f"sqlite:///{state}/ledger.db")


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch):
    """The vendor's server has one address for all tests, and few tests can wait 15 s for a lookup."""
    if "algenta_contract.adapter" in sys.modules:
        monkeypatch.setattr("algenta_contract.pipeline._dataset_cache._known", {})
        monkeypatch.setattr("algenta_contract.engine._lookup.PAUSES", (0, 0.01))
    yield
    if store := sys.modules.get("algenta_contract.ledger._store"):
        for opened in list(store._open.cache.values()):
            opened.close()
        store._open.cache_clear()


def pytest_collection_modifyitems(items):
    """Workers take files in this order, and a long file that starts last leaves the others idle."""
    items.sort(key=lambda item: item.path.stem not in LONG_FILES)


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop():
    """What the imports made lives to the end, so the garbage collector need not walk it again and again."""
    gc.freeze()
    gc.set_threshold(10_000)
    gc.enable()


def pytest_xdist_auto_num_workers(config):
    """One more than the cores, because tests often wait. Single files run here, where a debugger works."""
    return 0 if all(".py" in name for name in config.args) else min((os.cpu_count() or 1) + 1, 4)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail the run if any test is skipped")


def pytest_runtest_logreport(report):
    if report.skipped:
        _skipped.append(report.nodeid)


pytest_collectreport = pytest_runtest_logreport


def pytest_sessionfinish(session):
    if _skipped and session.config.getoption("--no-skips"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
