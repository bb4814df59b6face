"""The fixtures that run one scenario for each adapter, against each server."""

import contextlib
import functools
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pytest
from pydantic_ai import models

from algenta_contract import Guardrails
from algenta_contract.ledger._store import Store
from algenta_stub import StubServer
from algenta_stub._port import reserved_port
from support import haystack_driver, pydantic_driver
from support.script import HOOK, KEY, LOOSE
from support.vendor import Unavailable, vendor_server

models.ALLOW_MODEL_REQUESTS = False


@dataclass
class Server:
    name: str
    url: str
    stub: StubServer


@pytest.fixture(scope="session")
def vendor():
    """Gives a release's URL, and the port on which it expects the engine."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def start(version):
            port = stack.enter_context(reserved_port())
            try:
                return stack.enter_context(vendor_server(version, port)), port
            except Unavailable as reason:
                return None, reason

        def get(version):
            url, port_or_reason = start(version)
            return (url, port_or_reason) if url else pytest.skip(str(port_or_reason))

        yield get


@pytest.fixture(params=["stub", "1.0.41", pytest.param("1.0.17", marks=pytest.mark.slow)])
def server(request, vendor):
    url, port = (None, 0) if request.param == "stub" else vendor(request.param)
    with StubServer(api_key=KEY, port=port) as stub:
        yield Server(request.param, url or stub.url, stub)


@pytest.fixture(params=[haystack_driver.Driver, pydantic_driver.Driver], ids=["haystack", "pydantic-ai"])
def adapter(request):
    return request.param


@pytest.fixture
def connect(adapter, server):
    """Each adapter on each server, with loose guardrails."""
    return functools.partial(adapter, base_url=server.url, api_key=KEY, profile="execute", guardrails=LOOSE)


@pytest.fixture
def stub():
    with StubServer(api_key=KEY) as stub:
        yield stub


@pytest.fixture
def clock(stub, monkeypatch):
    """The time of every ledger and of the stub, which a test can move on."""

    class Clock:
        ahead = timedelta()

        def now(self):
            return datetime.now(UTC) + self.ahead

        def advance(self, **span):
            self.ahead += timedelta(**span)

    clock = Clock()
    monkeypatch.setattr(Store, "now", lambda store: clock.now())
    stub.engine.clock = lambda: clock.now().timestamp()
    return clock


@pytest.fixture
def on_stub(adapter, stub):
    """Each adapter on the stub alone, for what only it can play."""
    return functools.partial(adapter, base_url=stub.url, api_key=KEY, profile="execute", guardrails=LOOSE)


@pytest.fixture
def by_default(adapter, server, monkeypatch):
    """Each adapter on each server, with default settings and a webhook in the environment."""
    monkeypatch.setenv("ALGENTA_WEBHOOK_URL", HOOK)
    return functools.partial(adapter, base_url=server.url, api_key=KEY, profile="execute")


@pytest.fixture
def guarded(adapter, stub, monkeypatch):
    """The same on the stub alone. Keyword arguments that name a guardrail set it."""
    monkeypatch.setenv("ALGENTA_WEBHOOK_URL", HOOK)

    def build(**options):
        own = {name: options.pop(name) for name in options.keys() & Guardrails.__dataclass_fields__.keys()}
        settings = {"base_url": stub.url, "api_key": KEY, "profile": "execute"}
        return adapter(**settings | options, guardrails=Guardrails(**own) if own else None)

    return build
