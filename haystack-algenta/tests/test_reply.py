"""`AlgentaReply`, from each way in which a run can end."""

import pytest
from haystack.components.agents import Agent
from haystack.dataclasses import ChatMessage

from algenta_stub import StubServer
from algenta_stub.scripted import HOOK, RISKY, SAFE, decide, execute_id, hide_records, logged
from algenta_stub.scripted.haystack import scripted
from haystack_algenta import (
    AlgentaReply,
    AlgentaToolDenied,
    AlgentaToolset,
    Guardrails,
    build_algenta_governance_hooks,
)


@pytest.fixture
def stub():
    with StubServer() as stub:
        yield stub


def toolset_on(stub, **guardrails):
    return AlgentaToolset(base_url=stub.url, profile="execute", guardrails=Guardrails(HOOK, **guardrails))


def run(toolset, *steps, history=(), hooks=None):
    agent = Agent(chat_generator=scripted(*steps), tools=toolset, hooks=build_algenta_governance_hooks(hooks))
    try:
        return agent.run(messages=[*history, ChatMessage.from_user("Go.")])
    except AlgentaToolDenied as denial:
        return denial


def test_a_reply_has_the_executions_of_its_own_turn(stub):
    toolset = toolset_on(stub)
    first = run(toolset, *decide())
    hide_records(stub)
    stub.faults.lose_reply("execute_decision")
    reply = AlgentaReply.of(run(toolset, *decide(SAFE[:1]), history=first["messages"]))

    assert [receipt.decision_id for receipt in AlgentaReply.of(first).receipts] == ["dec_0001"]
    assert (reply.text, reply.receipts, [u.decision_id for u in reply.unknowns]) == (
        "Done.",
        [],
        ["dec_0002"],
    )


def test_a_denial_keeps_the_deliveries_of_its_own_and_earlier_steps_once_each(stub):
    together = [execute_id(logged(stub)), execute_id(logged(stub, 0.1))]
    reply = AlgentaReply.of(run(toolset_on(stub), *decide(), together))

    assert [receipt.decision_id for receipt in reply.receipts] == ["dec_0003", "dec_0001"]
    assert [(denial.decision_id, denial.gate) for denial in reply.denials] == [("dec_0002", "confidence")]
    assert reply.text.startswith("The confidence gate denied")
    assert AlgentaReply.model_validate_json(text := reply.model_dump_json()).denials == reply.denials
    assert [secret for secret in (HOOK, "override_safety") if secret in text] == []


def test_a_hook_that_drops_the_results_hides_no_denial(stub):
    class Forget:
        def run(self, state):
            state.data["messages"] = state.data["messages"][:1]

    step = [execute_id(logged(stub)), execute_id(logged(stub, 0.1))]
    reply = AlgentaReply.of(run(toolset_on(stub), step, hooks={"after_tool": [Forget()]}))

    assert (len(reply.receipts), [denial.gate for denial in reply.denials]) == (1, ["confidence"])


def test_a_pending_value_goes_out_as_json_and_a_denial_after_approval_has_its_gate(stub):
    toolset = toolset_on(stub, require_approval=True)
    asked = AlgentaReply.of(run(toolset, *decide(RISKY)))
    answered = AlgentaReply.of(toolset.approve(asked.model_dump(mode="json")["pending"][0]))

    assert asked.text == str(asked.pending[0])
    assert ([denial.gate for denial in answered.denials], answered.pending) == (["confidence"], [])
