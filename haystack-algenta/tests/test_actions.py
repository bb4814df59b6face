"""Declared actions, in each way in which Haystack can call a tool."""

import asyncio
import copy
import dataclasses
import pickle

import pytest
from haystack import Pipeline, component
from haystack.tools.errors import ToolInvocationError
from haystack.utils import Secret

from algenta_stub.scripted import KEY, hide_records
from algenta_stub.scripted.haystack import seen_in
from haystack_algenta import (
    AlgentaDecisionExecutor,
    AlgentaReply,
    AlgentaToolDenied,
    Caller,
    ConfigurationError,
    ExecutionUnknown,
    Guardrails,
    Order,
)
from haystack_algenta import extract_execution_outcome_from_tool_result as outcome_of
from haystack_helpers import GO, agent, delegating, delivered, order, restock


def restock_of(tools):
    tools.warm_up()
    return next(tool for tool in tools if tool.name.endswith("restock"))


def test_invoke_gives_a_receipt_a_repeat_or_a_denial(shop, algenta_stub):
    tool = restock_of(shop())
    first = outcome_of(tool.invoke(sku="TEA", quantity="100"))
    again = outcome_of(asyncio.run(tool.invoke_async(sku="TEA", quantity=100)))

    assert (first.is_delivered(), again.duplicate, again.order_id) == (True, True, first.order_id)
    assert outcome_of(tool.invoke(sku="ICE", quantity=100)).gate in ("confidence", "recommendation")
    assert delivered(algenta_stub) == [100]


def test_invoke_raises_at_a_slip_a_refusal_a_bug_and_a_lost_answer(shop, algenta_stub):
    tool = restock_of(shop())
    with pytest.raises(ToolInvocationError, match="quantity"):
        tool.invoke(sku="TEA", quantity=0)
    with pytest.raises(ToolInvocationError, match="discontinued"):
        tool.invoke(sku="GONE", quantity=1)
    with pytest.raises(ConfigurationError) as bug:
        tool.invoke(sku="BUG", quantity=1)
    algenta_stub.faults.lose_reply("execute_decision")
    hide_records(algenta_stub)
    with pytest.raises(ToolInvocationError) as lost:
        tool.invoke(sku="TEA", quantity=1)

    assert isinstance(bug.value.__cause__, RuntimeError)
    assert isinstance(outcome_of(lost.value), ExecutionUnknown)


def test_invoke_leaves_an_order_pending(shop, algenta_stub):
    tools = shop(require_approval=True)
    raw = restock_of(tools).invoke(sku="TEA", quantity=100)

    [pending] = tools.orders.find(status="pending")
    assert (pending.id in raw, outcome_of(raw), delivered(algenta_stub)) == (True, None, [])


def test_the_state_gets_the_receipt_and_the_model_still_its_plain_lines(toolset):
    outputs = {"restock": {"order": {"source": "order_id"}, "receipt": {}}}
    tools = toolset(actions=[restock], prefix="eu", outputs_to_state=outputs)
    schema = {"order": {"type": str}, "receipt": {"type": dict}}
    result = agent(tools, order(100, tool="eu_restock"), state_schema=schema).run(GO)
    with pytest.raises(AlgentaToolDenied, match="denied restock") as denied:
        agent(tools, order(100, "ICE", "eu_restock"), state_schema=schema).run(GO)

    assert AlgentaReply.of(result).orders == {result["order"]: "delivered"}
    assert pickle.loads(pickle.dumps(result["receipt"]))["execution_status"] == "delivered"
    assert seen_in(result["messages"])[0].text.startswith("Ordered: ")
    assert outcome_of(denied.value.messages[-1]).gate == denied.value.gate


def test_outputs_to_string_cannot_rewrite_an_action(toolset):
    with pytest.raises(ValueError, match="cannot rewrite restock"):
        toolset(actions=[restock], outputs_to_string={"restock": {"handler": str}})


@pytest.mark.parametrize("hooks", [None, False], ids=["hooks", "no hooks"])
def test_the_text_of_an_actions_exception_reaches_no_outer_model(shop, run, hooks):
    result = run(delegating(agent(shop(), order(1, "BUG"), hooks=hooks), hooks=hooks), GO)

    [seen] = seen_in(result["messages"])
    assert (seen.signal, "RuntimeError" in seen.text, "hunter2" in str(result)) == ("error", True, False)


def test_a_pipeline_component_places_orders_and_a_denial_stops_no_other(shop, algenta_stub, run):
    orders = shop().orders

    @component
    class Restock:
        @component.output_types(orders=list[Order])
        def run(self, skus: list[str], caller: Caller):
            return {"orders": [orders.place(restock, {"sku": s, "quantity": 9}, caller=caller) for s in skus]}

    pipeline = Pipeline()
    pipeline.add_component("restock", Restock())
    placed = run(pipeline, {"skus": ["ICE", "TEA"], "caller": Caller(tenant="acme")})["restock"]["orders"]

    assert [(one.status, one.tenant) for one in placed] == [("blocked", "acme"), ("delivered", "acme")]
    assert delivered(algenta_stub) == [9]


COPIES = {
    "pickle": lambda tools: pickle.loads(pickle.dumps(tools)),
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "replace": lambda tools: dataclasses.replace(tools, invocation_timeout=20),
}


@pytest.mark.parametrize("how", COPIES)
def test_a_copy_keeps_the_key_the_actions_and_the_guardrails(toolset, algenta_stub, how):
    settings = {"api_key": KEY, "headers": {"X-Token": "t0ken"}, "guardrails": Guardrails(max_executions=1)}
    (tools := toolset(actions=[restock], base_url=f"{algenta_stub.url}?key=k", **settings)).warm_up()
    agent(COPIES[how](tools), order(1), order(2)).run(GO)

    assert delivered(algenta_stub) == [1]
    assert (algenta_stub.calls()[-1].key, algenta_stub.requests[-1].headers["x-token"]) == (KEY, "t0ken")


@pytest.mark.parametrize("wrap", [str, Secret.from_token])
def test_no_key_is_in_repr_vars_or_asdict(toolset, algenta_stub, tmp_path, wrap):
    secrets = {
        "api_key": wrap(KEY),
        "headers": {"X-Token": wrap(KEY), "X-Team": Secret.from_token(KEY)},
        "base_url": wrap(f"{algenta_stub.url}?key={KEY}"),
        "ledger_url": wrap(f"sqlite:///{tmp_path / KEY}"),
    }
    (tools := toolset(actions=[restock], **secrets)).warm_up()

    for one in (tools, AlgentaDecisionExecutor(**secrets)):
        assert KEY not in f"{one!r} {vars(one)} {dataclasses.asdict(one)}"
