import asyncio
import json

import pytest
from haystack.components.agents import Agent
from haystack.dataclasses import ChatMessage
from haystack.hooks.human_in_the_loop import (
    AlwaysAskPolicy,
    BlockingConfirmationStrategy,
    ConfirmationHook,
    ConfirmationUIResult,
)
from haystack.tools import SearchableToolset, tool
from haystack.tools.errors import ToolInvocationError

from algenta_stub.scripted import call, execute, execute_id, hide_records, log, logged, simulate, text_result
from algenta_stub.scripted.haystack import scripted, seen_in
from haystack_algenta import (
    PROFILE_TOOLS,
    AlgentaToolDenied,
    AlgentaToolset,
    Guardrails,
    build_algenta_governance_hooks,
)
from haystack_helpers import LOOSE

GO = [ChatMessage.from_user("Go.")]


@pytest.fixture
def agent(algenta_stub):
    def build(*steps, toolset=None, offered=None, **options):
        settings = {
            "base_url": algenta_stub.url,
            "profile": "execute",
            "guardrails": LOOSE,
            **(toolset or {}),
        }
        options.setdefault("tools", AlgentaToolset(**settings))
        options.setdefault("hooks", build_algenta_governance_hooks())
        return Agent(chat_generator=scripted(*steps, offered=offered), **options)

    return build


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("raising", [False, True])
def test_a_denial_raises_with_the_messages_and_the_receipts_beside_it(
    agent, algenta_stub, asynchronous, raising
):
    earlier, denied, beside = logged(algenta_stub), logged(algenta_stub, 0.1), logged(algenta_stub)
    steps = execute_id(earlier), [execute_id(denied), execute_id(beside)], simulate()
    built = agent(*steps, raise_on_tool_invocation_failure=raising)
    with pytest.raises(AlgentaToolDenied, match="confidence") as raised:
        asyncio.run(built.run_async(messages=GO)) if asynchronous else built.run(messages=GO)

    assert raised.value.gate == raised.value.blocked.gate == "confidence"
    assert [receipt.decision_id for receipt in raised.value.receipts] == [beside]
    assert (raised.value.messages[0], len(seen_in(raised.value.messages))) == (GO[0], 3)
    assert algenta_stub.calls("simulate") == []


def test_an_old_denial_stops_nothing(agent):
    with pytest.raises(AlgentaToolDenied) as raised:
        agent(log(0.1), execute()).run(messages=GO)

    assert agent(simulate()).run(messages=raised.value.messages)["last_message"].text == "Done."


def test_a_lost_answer_beside_a_denial_is_carried_too(agent, algenta_stub):
    denied, lost = logged(algenta_stub, 0.1), logged(algenta_stub)
    algenta_stub.faults.lose_reply(lambda r: r.tool == "execute_decision" and lost in r.arguments.values())
    hide_records(algenta_stub)
    with pytest.raises(AlgentaToolDenied) as raised:
        agent([execute_id(denied), execute_id(lost)]).run(messages=GO)

    assert [unknown.decision_id for unknown in raised.value.unknowns] == [lost]


def test_other_failures_raise_when_the_agent_is_told_to(agent):
    with pytest.raises(ToolInvocationError, match="decision_not_found"):
        agent(execute_id("dec_missing"), raise_on_tool_invocation_failure=True).run(messages=GO)


def test_the_model_reads_the_compact_payload(agent, algenta_stub):
    algenta_stub.faults.answer_result(result=text_result('{\n  "name": "Caf\\u00e9",\n  "price": 1.10\n}'))
    step = call("get_run", run_id="r", self="a name that Python methods use")
    messages = agent(step, toolset={"profile": "full"}).run(messages=GO)["messages"]

    assert seen_in(messages)[0].text == '{"name":"Café","price":1.10}'


def test_a_neighbours_result_is_no_denial(agent, algenta_stub):
    @tool
    def quote() -> str:
        """Quote a denial."""
        return json.dumps({"error": {"code": "execution_blocked_confidence", "gate": "confidence"}})

    tools = [AlgentaToolset(base_url=algenta_stub.url), quote]
    messages = agent([call("quote"), simulate()], tools=tools).run(messages=GO)["messages"]

    assert [seen.signal for seen in seen_in(messages)] == ["ok", "ok"]


def test_state_flows_between_tools_and_a_denial_still_raises(agent, algenta_stub):
    toolset = {
        "outputs_to_state": {
            "simulate": {"run": {"source": "run_id"}},
            "log_decision": {"decision": {"source": "decision_id"}},
            "execute_decision": {"status": {"source": "execution_status"}},
        },
        "inputs_from_state": {
            "log_decision": {"run": "run_id"},
            "execute_decision": {"decision": "decision_id"},
        },
        "guardrails": Guardrails(require_evidence=True, webhook_url="https://hooks.example/x"),
    }
    options = {
        "toolset": toolset,
        "state_schema": {name: {"type": str} for name in ("run", "decision", "status")},
    }
    steps = simulate(), log(), log(), call("execute_decision")

    assert agent(*steps, **options).run(messages=GO)["status"] == "delivered"
    assert [received.arguments["run_id"] for received in algenta_stub.calls("log_decision")] == ["run_0001"]
    with pytest.raises(AlgentaToolDenied, match="idempotency") as raised:
        agent(call("execute_decision"), **options).run(messages=GO, decision="dec_0001")
    assert "force" not in seen_in(raised.value.messages)[-1].text


@pytest.mark.parametrize("mapping", ["outputs_to_state", "outputs_to_string"])
def test_a_mapping_for_a_tool_outside_the_profile_is_an_error(agent, mapping):
    with pytest.raises(ValueError, match="'simulat'"):
        agent(toolset={mapping: {"simulat": {"run": {}}}}).run(messages=GO)


def test_outputs_to_string_shapes_what_the_model_reads_and_a_denial_still_raises(agent):
    texts = {
        "get_contract": {"handler": lambda envelope: json.loads(envelope)["content"][0]["type"]},
        "simulate": {"source": "run_id", "handler": str.upper},
        "log_decision": {"id": {"source": "decision_id"}},
    }
    steps = call("get_contract"), simulate(), log(confidence=0.1), execute_id("dec_0001")
    with pytest.raises(AlgentaToolDenied, match="confidence") as raised:
        agent(*steps, toolset={"outputs_to_string": texts}).run(messages=GO)

    assert [seen.text for seen in seen_in(raised.value.messages)[:3]] == [
        "text",
        "RUN_0001",
        '{"id": "dec_0001"}',
    ]


def test_outputs_to_string_cannot_hide_an_outcome():
    with pytest.raises(ValueError, match="cannot rewrite execute_decision"):
        AlgentaToolset(outputs_to_string={"execute_decision": {"handler": str}})


def test_outputs_to_string_names_the_form_that_it_needs():
    with pytest.raises(ValueError, match="needs a dict for get_contract"):
        AlgentaToolset(outputs_to_string={"get_contract": str})


def confirming(answer):
    class Approver:
        def get_user_confirmation(self, tool_name, tool_description, tool_params):
            return answer(tool_params)

    strategy = BlockingConfirmationStrategy(confirmation_policy=AlwaysAskPolicy(), confirmation_ui=Approver())
    confirmation = ConfirmationHook(confirmation_strategies={"execute_decision": strategy})
    return build_algenta_governance_hooks({"before_tool": [confirmation]})


def test_a_rejection_reaches_no_engine(agent, algenta_stub):
    agent(log(), execute(), hooks=confirming(lambda _: ConfirmationUIResult(action="reject"))).run(
        messages=GO
    )

    assert [received.tool for received in algenta_stub.calls()] == ["log_decision"]


def test_an_approvers_edits_pass_the_same_rules(agent, algenta_stub):
    def edit(arguments):
        edits = {"override_safety": True, "metadata": {"by": "ada"}}
        return ConfirmationUIResult(action="modify", new_tool_params=arguments | edits)

    with pytest.raises(AlgentaToolDenied):
        agent(log(0.1), execute(), hooks=confirming(edit)).run(messages=GO)

    assert algenta_stub.calls("execute_decision")[0].arguments.keys() == {"decision_id", "webhook_url"}


@pytest.mark.parametrize("asynchronous", [False, True])
def test_tool_search_keeps_the_seven_in_view_and_denials_raise(agent, algenta_stub, asynchronous):
    rest = AlgentaToolset(
        base_url=algenta_stub.url, profile="full", guardrails=Guardrails(exclude_tools=PROFILE_TOOLS)
    )
    tools = [
        AlgentaToolset(base_url=algenta_stub.url, profile="execute", guardrails=LOOSE),
        SearchableToolset(rest, search_threshold=1),
    ]
    offered = {}
    steps = (
        call("search_tools", tool_keywords="fetch thresholds"),
        call("get_execution_policy"),
        log(0.1),
        execute(),
    )
    built = agent(*steps, tools=tools, offered=offered)
    with pytest.raises(AlgentaToolDenied):
        asyncio.run(built.run_async(messages=GO)) if asynchronous else built.run(messages=GO)

    assert offered.keys() == PROFILE_TOOLS | {"search_tools"}
    assert len(algenta_stub.calls("get_execution_policy")) == 1


def test_a_refused_call_leaves_its_run_to_the_next_call_of_the_step(agent, algenta_stub):
    both = [call("log_decision", run_id="run_0001"), log(run_id="run_0001")]
    agent(simulate(), both, toolset={"guardrails": Guardrails(require_evidence=True)}).run(messages=GO)

    assert len(algenta_stub.calls("log_decision")) == 1
