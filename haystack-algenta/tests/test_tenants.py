"""For whom a run acts, and what its model may see."""

import asyncio
import contextlib
import contextvars
import gc
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from haystack import component
from haystack.components.agents import State
from haystack.hooks import hook
from haystack.tools import AgentTool, ComponentTool, SearchableToolset, Tool, tool
from haystack.tools.errors import ToolInvocationError

from algenta_stub import StubServer
from algenta_stub.scripted import KEY, call
from algenta_stub.scripted.haystack import seen_in
from haystack_algenta import (
    AlgentaToolDenied,
    Caller,
    ConfigurationError,
    Guardrails,
    Scenario,
    action,
    build_algenta_governance_hooks,
)
from haystack_helpers import DELEGATE, GO, agent, delegating, order, restock

BOB = {"algenta": Caller(api_key="bobs", tenant="bob")}
READ = call("get_contract")
FORMS = {"toolset": lambda tools: tools, "list": list, "search": SearchableToolset}


def keys(stub):
    return [received.key for received in stub.calls() if received.tool in ("get_contract", "simulate")]


@pytest.fixture
def tools(toolset):
    (tools := toolset(api_key=KEY, actions=[restock])).warm_up()
    return tools


@pytest.mark.parametrize("hooks", [None, False], ids=["hooks", "no hooks"])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("own", [["acme_sales"], None])
def test_a_model_sees_no_other_tenants_data_sets(toolset, tmp_path, form, hooks, own):
    (rows := tmp_path / "rows.csv").write_text("region,value\nNorth,1\n")
    with StubServer(datasets={"acme_sales": rows, "globex_secrets": rows}) as stub:
        tools, by_service, offered = toolset(base_url=stub.url), {}, {}
        agent(tools, offered=by_service).run(GO)
        caller = Caller(tenant="acme", guardrails=own and Guardrails(datasets=own))
        steps = READ, call("query_data", dataset_id="nope"), call("query_data")
        built = agent(FORMS[form](tools), *steps, hooks=hooks, offered=offered)
        seen = seen_in(built.run(GO, hook_context={"algenta": caller})["messages"])

    assert "globex_secrets" in str(by_service)
    assert "query_data" in offered
    assert "globex" not in f"{offered} {seen}"
    assert ("acme_sales" in seen[0].text) == bool(own)
    assert ("acme_sales" in str(offered)) == bool(own and form == "toolset" and hooks is None)


@pytest.mark.parametrize("hooks", [None, False], ids=["hooks", "no hooks"])
@pytest.mark.parametrize("form", FORMS)
def test_an_agent_that_is_a_tool_acts_for_the_same_caller(tools, algenta_stub, run, form, hooks):
    run(delegating(delegating(agent(FORMS[form](tools), READ, order(1), hooks=hooks))), GO, hook_context=BOB)

    assert keys(algenta_stub) == ["bobs", "bobs"]
    assert [one.tenant for one in tools.orders.find()] == ["bob"]


def test_each_agent_that_one_tool_runs_acts_for_the_same_caller(tools, algenta_stub, run):
    @tool
    def consult() -> str:
        """Ask several agents."""
        agent(tools, READ).run(GO, hook_context={"algenta": Caller(api_key="adas")})
        with pytest.raises(ConfigurationError) as _held:
            agent(tools, order(1, "BUG")).run(GO)
        agent(tools, READ).run(GO)
        asyncio.run(agent(tools, READ, hooks=False).run_async(GO))
        return tools[0].invoke()

    run(agent([consult], call("consult"), raise_on_tool_invocation_failure=True), GO, hook_context=BOB)

    assert keys(algenta_stub) == ["adas", "bobs", "bobs", "bobs"]


@pytest.mark.parametrize("point", ["before_llm", "before_tool"])
def test_an_agent_in_a_hook_does_not_take_the_runs_place(tools, algenta_stub, run, point):
    @hook
    def screen(state: State):
        agent(tools).run(GO, hook_context={"algenta": Caller(api_key="adas")})

    run(delegating(agent(tools, READ), hooks={point: [screen]}), GO, hook_context=BOB)

    assert keys(algenta_stub) == ["bobs"]


def delegating_twice(tools, **options):
    helpers = [
        AgentTool(agent=agent(tools, READ), name=name, description="Reads.") for name in ("one", "two")
    ]
    return agent(helpers, *(call(helper.name, **DELEGATE.arguments) for helper in helpers), **options)


SETTERS = {
    "set": lambda state, tools: state.set("tools", tools),
    "set with a handler": lambda state, tools: state.set("tools", tools, lambda old, new: new),
    "assign": lambda state, tools: state.data.update(tools=tools),
}


@pytest.mark.parametrize("point", ["before_run", "before_llm", "before_tool", "after_tool"])
@pytest.mark.parametrize("way", SETTERS)
def test_a_hook_that_sets_the_tools_costs_no_sub_agent_its_caller(tools, algenta_stub, run, point, way):
    shared = [tools[0]]

    @hook
    def narrow(state: State):
        SETTERS[way](state, shared)
        state.set("messages", [])

    run(delegating_twice(tools, hooks={point: [narrow]}), GO, hook_context=BOB)

    assert keys(algenta_stub) == ["bobs", "bobs"]
    assert shared[0] is tools[0]


def test_a_run_that_an_exit_hook_continues_still_passes_its_caller_on(tools, algenta_stub, run):
    @hook
    def once_more(state: State):
        state.set("continue_run", state.data["step_count"] == 1)
        state.set("tools", [], lambda old, new: new)

    built = delegating_twice(tools, exit_conditions=["one"], hooks={"on_exit": [once_more]})
    run(built, GO, hook_context=BOB)

    assert keys(algenta_stub) == ["bobs", "bobs"]


@pytest.mark.parametrize("point", ["before_llm", "before_tool"])
def test_a_hook_can_remove_or_replace_a_tool_in_the_agents_list(tools, algenta_stub, run, point):
    [helper] = delegating(agent(tools, READ)).tools

    @hook
    def edit(state: State):
        state.data["tools"][:] = [helper]

    built = agent([crash, replace(crash, name="helper")], [call("crash"), DELEGATE], hooks={point: [edit]})

    assert "It broke" not in str(run(built, GO, hook_context=BOB)["messages"])
    assert keys(algenta_stub) == ["bobs"]


def test_the_hooks_can_be_added_twice(tools, algenta_stub, run):
    built = delegating(agent(tools, READ))
    run(built.clone(hooks=build_algenta_governance_hooks(built.hooks)), GO, hook_context=BOB)

    assert keys(algenta_stub) == ["bobs"]


@pytest.mark.parametrize("point", ["before_llm", "before_tool", "after_tool"])
def test_a_hook_can_pickle_the_state(run, point):
    loaded = []

    @hook
    def keep(state: State):
        loaded.append(pickle.loads(pickle.dumps(state)))

    here = Tool("here", "The folder.", {"type": "object"}, os.getcwd)
    run(agent([here], call("here"), hooks={point: [keep]}), GO)

    assert loaded[0].data["tools"] == [here]


def test_a_tool_that_is_found_by_search_acts_for_the_same_caller(tools, algenta_stub, run):
    catalog = SearchableToolset(delegating(agent(tools, READ)).tools, search_threshold=1)
    run(agent(catalog, call("search_tools", tool_keywords="helper"), DELEGATE), GO, hook_context=BOB)

    assert keys(algenta_stub) == ["bobs"]


def test_what_a_tool_leaves_running_needs_a_caller_if_its_run_had_one(tools, algenta_stub, run):
    contexts = []

    @tool
    def start_worker() -> str:
        """Start a worker that will serve anyone."""
        contexts.append(contextvars.copy_context())
        return "Started."

    for callers in (BOB, {}):
        run(agent([start_worker], call("start_worker")), GO, hook_context=callers)
    bobs, nobodys = contexts

    with pytest.raises(ConfigurationError, match="outlived"):
        bobs.run(tools[0].invoke)
    for hooks in (None, False):
        with pytest.raises(ConfigurationError, match="outlived"):
            bobs.run(agent(tools, order(1), hooks=hooks).run, GO)
    bobs.run(agent(tools, READ).run, GO, hook_context={"algenta": Caller(api_key="adas")})
    assert keys(algenta_stub) == ["adas"]
    assert nobodys.run(act, tools, algenta_stub) == [KEY] * 4


def test_a_tool_that_outlives_its_cancelled_run_keeps_the_caller(tools, algenta_stub):
    started, cancelled = threading.Event(), threading.Event()

    @tool
    def consult() -> str:
        """Ask another agent, later."""
        started.set()
        cancelled.wait(30)
        agent(tools, READ).run(GO)
        return "Asked."

    async def main():
        task = asyncio.create_task(agent([consult], call("consult")).run_async(GO, hook_context=BOB))
        await asyncio.to_thread(started.wait, 30)
        task.cancel()
        await asyncio.wait([task])
        del task
        await asyncio.sleep(0)
        gc.collect()
        cancelled.set()

    asyncio.run(main())  # It waits for the tool's thread.

    assert keys(algenta_stub) == ["bobs"]


def test_hooks_see_the_agents_own_tools_and_can_save_its_state(tools, run):
    seen = []

    @hook
    def look(state: State):
        saved = state.to_dict(skip_keys=["tools", "hook_context"])
        seen.append((state.data["tools"][0], saved["schema"]["messages"]["handler"]))

    built = delegating(agent(tools), hooks={"before_tool": [look], "after_tool": [look]})
    run(built, GO, hook_context=BOB)

    merge = "haystack.components.agents.state.state_utils.merge_lists"
    assert [(one is built.tools[0], handler) for one, handler in seen] == [(True, merge)] * 2


def test_the_list_that_the_model_was_given_still_prints_as_its_tools(run):
    given = []

    @hook
    def keep(state: State):
        given.append(state.data["tools"])

    run(agent([crash], call("crash"), hooks={"before_llm": [keep]}), GO)

    assert repr(given[0]) == repr([crash])


def test_a_component_that_is_a_tool_still_gets_the_state(run):
    @component
    class Counter:
        @component.output_types(count=int)
        def run(self, state: State):
            return {"count": len(state.data["messages"])}

    messages = run(agent([ComponentTool(Counter(), name="count")], call("count")), GO)["messages"]

    assert seen_in(messages)[0].text == '{"count": 2}'


def test_a_caller_that_a_hook_sets_later_governs_from_then_on(tools, algenta_stub):
    @hook
    def log_in(state: State):
        state.data["hook_context"].update(BOB)

    agent(tools, READ, order(1), hooks={"before_llm": [log_in]}).run(GO)

    assert keys(algenta_stub) == ["bobs", "bobs"]


@pytest.mark.parametrize("hooks", [None, False], ids=["hooks", "no hooks"])
def test_an_actions_function_reads_for_the_same_caller(toolset, tools, algenta_stub, run, hooks):
    @action
    def top_up() -> Scenario:
        """Top up."""
        tools[0].invoke()
        return Scenario("gain", {"gain": (1, 2)})

    run(agent(toolset(api_key=KEY, actions=[top_up]), call("top_up"), hooks=hooks), GO, hook_context=BOB)

    assert keys(algenta_stub) == ["bobs", "bobs"]


@tool
def crash() -> str:
    """Fail."""
    raise RuntimeError("It broke.")


def ending_in(ending, tools):
    """An Agent, and the exception with which its run ends."""
    if ending == "another's tool":
        return agent(
            [tools, crash], call("crash"), raise_on_tool_invocation_failure=True
        ), ToolInvocationError
    if ending == "our tool":
        return agent(tools, [order(1, "BUG"), order(2, "BUG")]), ConfigurationError
    if ending == "a denial":
        return delegating(agent(tools, order(1, "ICE")), DELEGATE), AlgentaToolDenied
    return delegating(agent(tools, READ)), None


def act(tools, stub):
    """The keys that a direct call and later runs use, when none is given a Caller."""
    before = len(keys(stub))
    tools[0].invoke()
    for later in (agent(tools, READ), agent(tools, READ, hooks=False), agent(list(tools), READ, hooks=False)):
        contextvars.copy_context().run(later.run, GO)
    return keys(stub)[before:]


async def act_async(tools, stub):
    before = len(keys(stub))
    await tools[0].invoke_async()
    for later in (agent(list(tools), READ, hooks=False), agent(tools, READ, hooks=False), agent(tools, READ)):
        await later.run_async(GO)
    return keys(stub)[before:]


@pytest.mark.parametrize("ending", ["an answer", "a denial", "our tool", "another's tool"])
def test_a_later_run_inherits_nothing_from_one_that_has_ended(tools, algenta_stub, ending):
    built, error = ending_in(ending, tools)
    with pytest.raises(error) if error else contextlib.nullcontext() as _held:
        built.run(GO, hook_context=BOB)

    assert asyncio.run(asyncio.to_thread(act, tools, algenta_stub)) == [KEY] * 4
    assert act(tools, algenta_stub) == [KEY] * 4
    assert asyncio.run(act_async(tools, algenta_stub)) == [KEY] * 4
    with ThreadPoolExecutor() as pool:
        assert pool.submit(act, tools, algenta_stub).result() == [KEY] * 4


@pytest.mark.parametrize("ending", ["an answer", "a denial", "our tool", "another's tool"])
def test_a_later_run_inherits_nothing_from_an_async_one(tools, algenta_stub, ending):
    built, error = ending_in(ending, tools)

    async def main():
        with pytest.raises(error) if error else contextlib.nullcontext() as _held:
            await built.run_async(GO, hook_context=BOB)
        assert await asyncio.create_task(act_async(tools, algenta_stub)) == [KEY] * 4
        assert await asyncio.to_thread(act, tools, algenta_stub) == [KEY] * 4
        assert await act_async(tools, algenta_stub) == [KEY] * 4

    asyncio.run(main())


def test_runs_at_once_keep_their_own_callers(tools, algenta_stub):
    together = asyncio.Barrier(4)

    @hook
    async def meet(state: State):
        await asyncio.wait_for(together.wait(), 30)

    async def main():
        runs = [delegating(agent(tools, order(n), hooks={"before_tool": [meet]})) for n in range(1, 5)]
        contexts = [{"algenta": Caller(tenant=f"t{n}")} for n in range(1, 5)]
        await asyncio.gather(*(r.run_async(GO, hook_context=c) for r, c in zip(runs, contexts, strict=True)))

    asyncio.run(main())

    assert {one.tenant: one.arguments["quantity"] for one in tools.orders.find()} == {
        f"t{n}": n for n in range(1, 5)
    }
