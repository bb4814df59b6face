import asyncio

import pytest

from algenta_stub.scripted import HOOK
from haystack_algenta import AlgentaToolset, Guardrails
from haystack_helpers import restock


@pytest.fixture
def toolset(algenta_stub, monkeypatch):
    """Builds a toolset with the profile `execute`, on the stub."""
    monkeypatch.setenv("ALGENTA_WEBHOOK_URL", HOOK)
    return lambda **options: AlgentaToolset(**{"base_url": algenta_stub.url, "profile": "execute", **options})


@pytest.fixture
def shop(toolset):
    """Builds a toolset with the action `restock`, from the settings of its guardrails."""
    return lambda **guardrails: toolset(actions=[restock], guardrails=Guardrails(**guardrails))


@pytest.fixture(params=["run", "run_async"])
def run(request):
    """Runs an Agent, a Pipeline or a component, in each of the two ways."""

    def run(runnable, *arguments, **named):
        result = getattr(runnable, request.param)(*arguments, **named)
        return asyncio.run(result) if asyncio.iscoroutine(result) else result

    return run
