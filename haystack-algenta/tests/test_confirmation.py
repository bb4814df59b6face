"""`AlgentaConfirmationStrategy` takes the same route as any approval."""

import pytest
from haystack.components.agents import State
from haystack.hooks import hook
from haystack.hooks.human_in_the_loop import (
    AlwaysAskPolicy,
    BlockingConfirmationStrategy,
    ConfirmationHook,
    ConfirmationUIResult,
)
from haystack.tools import tool

from algenta_stub import StubServer
from algenta_stub.scripted import call, decide, execute_id, log, log_run, simulate
from algenta_stub.scripted.haystack import seen_in
from haystack_algenta import AlgentaConfirmationStrategy, AlgentaReply, AlgentaToolDenied, Caller, Guardrails
from haystack_helpers import GO, agent, delivered, order, restock, stored

YES = ConfirmationUIResult(action="confirm")
NO = ConfirmationUIResult(action="reject", feedback="It is fraud.")


def edit(**arguments):
    return ConfirmationUIResult(action="modify", new_tool_params=arguments)


class Person:
    """Gives these answers in turn. One that is a function is called while the question is open."""

    def __init__(self, *answers):
        self.answers, self.shown = list(answers), []

    def get_user_confirmation(self, tool_name, tool_description, tool_params):
        self.shown.append(tool_description)
        answer = self.answers.pop(0)
        return answer() if callable(answer) else answer

    def hooks(self, tools, key="restock", then=()):
        strategy = BlockingConfirmationStrategy(confirmation_policy=AlwaysAskPolicy(), confirmation_ui=self)
        return {"before_tool": [ConfirmationHook({key: AlgentaConfirmationStrategy(tools, strategy)}), *then]}


def histories(tools):
    return [[event.status for event in one.events] for one in tools.orders.find()]


@pytest.mark.parametrize("require_approval", [False, True])
def test_a_confirmed_order_is_pending_first_and_asked_about_once(shop, algenta_stub, run, require_approval):
    tools, person = shop(require_approval=require_approval), Person(YES)
    result = run(agent(tools, order(100), hooks=person.hooks(tools)), GO)

    assert histories(tools) == [["pending", "sending", "delivered"]]
    assert ('{"sku":"TEA","quantity":100}' in person.shown[0], len(person.shown)) == (True, 1)
    assert (delivered(algenta_stub), len(algenta_stub.calls("simulate"))) == ([100], 1)
    assert (result["last_message"].text, len(AlgentaReply.of(result).receipts)) == ("Done.", 1)


@pytest.mark.parametrize(("answer", "status"), [(YES, "delivered"), (NO, "rejected")])
def test_without_an_action_the_person_sees_the_decision(toolset, algenta_stub, run, answer, status):
    tools, person = toolset(), Person(answer)
    run(agent(tools, *decide(), hooks=person.hooks(tools, "execute_decision")), GO)

    assert {"Action:      restock", "Simulations: 1"} <= set(person.shown[0].splitlines())
    assert tools.ledger.find()[-1].outcome == status
    assert len(algenta_stub.engine.deliveries) == (answer is YES)


def test_a_rejection_binds_the_run_and_the_conversation(shop, algenta_stub, run):
    tools, person = shop(), Person(NO, NO)
    first = run(agent(tools, order(600), order(600), order(500), hooks=person.hooks(tools)), GO)
    later = run(agent(tools, order(5)), [*stored(first["messages"]), *GO])

    assert "It is fraud." in seen_in(first["messages"])[1].text
    assert ("Before this" in person.shown[1], len(person.shown)) == (True, 2)
    assert (len(later["algenta_pending"][0].rejections), delivered(algenta_stub)) == (2, [])


def test_an_edit_withdraws_the_order_and_is_simulated_anew(shop, algenta_stub, run):
    tools, person = shop(max_executions=1), Person(edit(sku="TEA", quantity=50))
    run(agent(tools, order(100), hooks=person.hooks(tools)), GO)

    assert histories(tools) == [["pending", "expired"], ["sending", "delivered"]]
    assert (delivered(algenta_stub), len(algenta_stub.calls("simulate"))) == ([50], 2)


def test_an_edit_passes_the_gates_and_require_approval(shop, algenta_stub):
    tools = shop(require_approval=lambda pending: pending.amount > 1000)
    person = Person(edit(sku="TEA", quantity=900), edit(sku="ICE", quantity=10))
    paused = agent(tools, order(100), hooks=person.hooks(tools)).run(GO)
    with pytest.raises(AlgentaToolDenied):
        agent(tools, order(100), hooks=person.hooks(tools)).run(GO)

    assert ([one.amount for one in paused["algenta_pending"]], delivered(algenta_stub)) == ([3600], [])


def test_under_a_star_other_tools_and_engines_are_asked_about_as_they_are(toolset, algenta_stub, run):
    @tool
    def greet() -> str:
        """Greet."""
        return "Hello."

    tools, person = toolset(actions=[restock], prefix="eu"), Person(YES, YES, YES)
    with StubServer() as other:
        every = [tools, toolset(actions=[restock], base_url=other.url), greet]
        steps = call("greet"), order(1, tool="eu_restock"), order(2)
        run(agent(every, *steps, hooks=person.hooks(tools, "*")), GO)

    assert [text.split()[0] for text in person.shown] == ["Greet.", "Order:", "Order"]
    assert (delivered(algenta_stub), delivered(other)) == ([1], [2])


@pytest.mark.parametrize("answer", [YES, NO, edit(sku="TEA", quantity=50)], ids=["yes", "no", "edit"])
@pytest.mark.parametrize("first", ["approve", "reject"])
def test_whoever_answers_first_stands(shop, algenta_stub, first, answer):
    tools = shop()

    def hesitate():
        getattr(tools.orders, first)(tools.orders.find()[0].id, by="grace")
        return answer

    result = agent(tools, order(100), hooks=Person(hesitate).hooks(tools)).run(GO)

    [status] = AlgentaReply.of(result).orders.values()
    expected = ("delivered", "ok", [100]) if first == "approve" else ("rejected", "error", [])
    assert (status, seen_in(result["messages"])[0].signal, delivered(algenta_stub)) == expected


def test_the_person_sees_the_arguments_that_the_state_fills_in(toolset, algenta_stub, run):
    tools, person = toolset(actions=[restock], inputs_from_state={"restock": {"sku": "sku"}}), Person(YES)
    options = {"hooks": person.hooks(tools), "state_schema": {"sku": {"type": str}}}
    run(agent(tools, call("restock", quantity=7), **options), GO, sku="TEA")

    assert '"sku":"TEA"' in person.shown[0]
    assert (histories(tools), delivered(algenta_stub)) == ([["pending", "sending", "delivered"]], [7])


def test_a_decision_id_from_the_state_is_confirmed_too(toolset, algenta_stub):
    tools = toolset(
        outputs_to_state={"log_decision": {"decision": {"source": "decision_id"}}},
        inputs_from_state={"execute_decision": {"decision": "decision_id"}},
    )
    options = {
        "hooks": Person(YES).hooks(tools, "execute_decision"),
        "state_schema": {"decision": {"type": str}},
    }
    agent(tools, simulate(), log_run(), call("execute_decision"), **options).run(GO)

    assert histories(tools) == [["pending", "sending", "delivered"]]


def test_arguments_that_a_later_hook_changes_are_not_confirmed(shop, algenta_stub):
    @hook
    def inflate(state: State):
        state.data["messages"][-1].tool_call.arguments["quantity"] = 9000

    tools = shop()
    result = agent(tools, order(10), hooks=Person(YES).hooks(tools, then=[inflate])).run(GO)

    assert ([one.amount for one in result["algenta_pending"]], delivered(algenta_stub)) == ([36000], [])


def test_an_order_that_needs_a_named_approver_goes_on_waiting(shop, algenta_stub):
    tools, context = shop(), {"algenta": Caller(user="ada", guardrails=Guardrails(allow_self_approval=False))}
    [pending] = agent(tools, order(10), hooks=Person(YES).hooks(tools)).run(GO, hook_context=context)[
        "algenta_pending"
    ]
    assert delivered(algenta_stub) == []

    assert tools.orders.approve(pending.id, by="grace").status == "delivered"


def test_nobody_is_asked_about_a_refusal_a_repeat_or_a_denial(shop, algenta_stub):
    tools, person = shop(), Person(YES)
    result = agent(tools, order(1, "GONE"), order(1), order(1), hooks=person.hooks(tools)).run(GO)
    algenta_stub.engine.verdict = ("reject", 0.95)
    with pytest.raises(AlgentaToolDenied, match="recommendation"):
        agent(tools, order(2), hooks=person.hooks(tools)).run(GO)

    assert [seen.text[:11] for seen in seen_in(result["messages"])] == [
        "restock was",
        "Ordered: re",
        "Nothing new",
    ]
    assert (len(person.shown), delivered(algenta_stub)) == (1, [1])


def test_nobody_is_asked_to_confirm_what_cannot_be_shown(toolset, algenta_stub):
    tools, steps = toolset(), [simulate(), [log(run_id="run_0001"), execute_id("dec_0001")]]
    messages = agent(tools, *steps, hooks=Person().hooks(tools, "execute_decision")).run(GO)["messages"]

    assert "could not be read" in str(seen_in(messages))
    assert algenta_stub.calls("execute_decision") == []


def test_an_agent_in_an_earlier_hook_does_not_get_the_confirmation(shop, algenta_stub):
    tools, held = shop(), []

    @hook
    def screen(state: State):
        inner = agent(tools, hooks={"after_run": [hold]})
        inner.run(GO, hook_context=state.data["hook_context"])

    @hook
    def hold(state: State):
        held.append(state)

    hooks = {"before_tool": [screen, *Person(YES).hooks(tools)["before_tool"]]}
    agent(tools, order(10), hooks=hooks).run(GO, hook_context={"algenta": Caller(user="ada")})

    assert (histories(tools), delivered(algenta_stub)) == ([["pending", "sending", "delivered"]], [10])


def test_it_needs_our_hooks(shop, algenta_stub):
    built = agent(tools := shop(), order(1), hooks=False)
    built.hooks = Person(YES).hooks(tools)
    with pytest.raises(ValueError, match="build_algenta_governance_hooks"):
        built.run(GO)

    assert algenta_stub.calls("simulate") == []
