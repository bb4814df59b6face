"""A slip in a YAML spec is an error, and never an agent without its guardrails."""

import asyncio
from pathlib import Path

import pytest
from pydantic_ai import Agent, AgentSpec, DeferredToolRequests, UserError

from algenta_stub.scripted import HOOK, decide
from algenta_stub.scripted.pydantic_ai import scripted
from pydantic_ai_algenta import TOOL_PROFILES, Algenta

START = "capabilities:\n  - Algenta:\n      profile: execute\n"
RULE = "require_approval: true"
RULES = f"guardrails: {{{RULE}}}"
SCHEMA = """\
      guardrails:
        metadata_schema:
          properties:
            qty:
              type: integer
"""


@pytest.fixture(autouse=True)
def environment(clean_environment, algenta_stub, monkeypatch):
    monkeypatch.setenv("ALGENTA_BASE_URL", algenta_stub.url)
    monkeypatch.setenv("ALGENTA_WEBHOOK_URL", HOOK)


def run(text, *steps, offered=None):
    agent = Agent.from_spec(
        AgentSpec.from_text(text),
        model=scripted(*steps, offered=offered),
        custom_capability_types=[Algenta],
        output_type=[str, DeferredToolRequests],
    )
    return asyncio.run(agent.run("Go."))


def under(setting, line, depth=6):
    return f"{' ' * depth}{setting}\n{' ' * (depth + 2)}{line}"


SLIPS = {
    "blank": ("      guardrails:", "indentation"),
    "settings not indented": (f"      guardrails:\n      {RULE}", "require_approval"),
    "no heading": (f"      {RULE}", "require_approval"),
    "misspelt": (f"      guardrail: {{{RULE}}}", "guardrail"),
    "a list": (under("guardrails:", f"- {RULE}"), "mapping"),
    "no space": (under("guardrails:", "require_approval:true"), "mapping"),
    "no space in braces": ("      guardrails: {require_approval:true}", "Unknown guardrail"),
    "blank setting": (under("guardrails:", "require_approval:"), "blank"),
    "in itself": (under("guardrails:", RULES), "Unknown guardrail"),
    "beside Algenta": (f"    {RULES}", "guardrails|capabilities"),
    "as a capability": (f"  - {RULES}", "guardrails"),
    "in a second Algenta": (f"  - Algenta:\n      {RULES}", "conflict"),
    "in a second Algenta of one id": (f"      id: a\n  - Algenta:\n      id: a\n      {RULES}", "'a'"),
    "in a second Algenta of another id": (f"  - Algenta:\n      id: b\n      {RULES}", "conflict"),
    "in a list under Algenta": (f"  - Algenta:\n      - {RULES}", "profile"),
    "in a block of text": (under("description: >", f"Orders.\n        {RULES}"), "description"),
    "in a list of actions": (under("actions:", f"- {RULES}"), "actions"),
    **{
        f"in {name}": (under(f"{name}:", RULES), name)
        for name in ("description", "id", "defer_loading", "base_url", "read_timeout", "actions")
    },
    "in headers": (under("headers:", RULES), "guardrails"),
    **{
        f"setting in {name}": ("      guardrails:\n" + under(f"{name}:", RULE, 8), name)
        for name in ("datasets", "exclude_tools", "webhooks_env", "budget", "max_executions", "max_age")
    },
    **{
        f"setting {n} deep in a schema": (f"{SCHEMA}{' ' * n}{RULE}", "metadata_schema") for n in (10, 12, 14)
    },
    **{f"{n} deep in a schema": (f"{SCHEMA}{' ' * n}{RULES}", "metadata_schema") for n in (10, 12, 14)},
}


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_is_refused(algenta_stub, slip):
    text, cause = SLIPS[slip]
    with pytest.raises((ValueError, UserError), match=cause):
        run(START + text, *decide())

    assert algenta_stub.calls("simulate") == []


def test_a_property_may_have_the_name_of_a_guardrail():
    offered = {}
    run(START + SCHEMA.replace("qty", "budget"), offered=offered)

    assert "budget" in str(offered["execute_decision"]["parameters"]["properties"]["metadata"])


def test_a_spec_that_0_3_0_saved_keeps_its_guardrails(algenta_stub, monkeypatch):
    monkeypatch.setenv("HOOK", f"{HOOK}/own")
    offered = {}
    saved = Path(__file__).with_name("saved") / "agent-0.3.0.yaml"
    result = run(saved.read_text(), *decide(metadata={"qty": 3}), offered=offered)
    [pending] = (asked["algenta_pending"] for asked in result.output.metadata.values())

    assert offered.keys() == TOOL_PROFILES["execute"] - {"recommend"}
    assert (pending.destination, pending.arguments) == ("orders", {"qty": 3})
    assert algenta_stub.calls("execute_decision") == []
