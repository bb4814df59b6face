"""What a tool starts on the same engine is part of the tool's run: it has that run's Caller and limits."""

import asyncio
import threading
from contextlib import suppress

import pytest
from pydantic_ai import Agent, DeferredToolRequests, ModelRetry, Tool
from pydantic_ai.capabilities import Capability, Hooks
from pydantic_ai.models.test import TestModel

from algenta_stub import StubServer
from algenta_stub.scripted import HOOK, KEY, call
from algenta_stub.scripted.pydantic_ai import run_agent, scripted
from pydantic_ai_algenta import Algenta, AlgentaToolset, Caller, ConfigurationError, Guardrails
from pydantic_helpers import restock

TENANTS_KEY = "de_test_fedcba9876543210"
OTHERS_KEY = "de_test_0000000000000000"


@pytest.fixture
def stub():
    with StubServer(api_key=[KEY, TENANTS_KEY, OTHERS_KEY]) as stub:
        yield stub


def build(url, **options):
    options = {"guardrails": Guardrails(HOOK), **options}
    return AlgentaToolset(base_url=url, api_key=KEY, profile="execute", actions=[restock], **options)


def keys_used(stub):
    sent = (request for request in stub.requests if request.tool == "execute_decision")
    return [request.headers["authorization"].removeprefix("Bearer ") for request in sent]


def keys_by_amount(stub):
    return {
        sent.arguments["metadata"]["order"]["amount"]: sent.key for sent in stub.calls("execute_decision")
    }


def order(quantity):
    return call("restock", quantity=quantity)


async def order_in_an_agent(toolset, quantity):
    await Agent(scripted(order(quantity)), toolsets=[toolset], output_type=[str, DeferredToolRequests]).run(
        "Go."
    )


async def order_directly(toolset, quantity):
    with suppress(ModelRetry):
        await toolset.wrapped.direct_call_tool("restock", {"quantity": quantity})


WAYS = {
    "same toolset": lambda outer, url, n: order_in_an_agent(outer, n),
    "another toolset": lambda outer, url, n: order_in_an_agent(build(url), n),
    "another id": lambda outer, url, n: order_in_an_agent(build(url, id="helper"), n),
    "localhost": lambda outer, url, n: order_in_an_agent(build(url.replace("127.0.0.1", "localhost")), n),
    "no path": lambda outer, url, n: order_in_an_agent(build(url.removesuffix("/mcp")), n),
    "wrapped": lambda outer, url, n: order_in_an_agent(outer.wrapped, n),
    "direct call": lambda outer, url, n: order_directly(outer, n),
}


@pytest.fixture(params=WAYS)
def run(request, stub):
    """Runs the steps for a tenant with these guardrails, and gives the tenant's orders."""

    def run(*steps, **rules):
        caller = Caller(user="ann", api_key=TENANTS_KEY, guardrails=Guardrails(**rules))
        outer = build(stub.url, caller=lambda ctx: ctx.deps)

        async def delegate(quantity: int):
            await WAYS[request.param](outer, stub.url, quantity)

        asyncio.run(Agent(scripted(*steps), toolsets=[outer], tools=[delegate]).run("Go.", deps=caller))
        orders = build(stub.url, caller=caller).orders.find()
        return [(order.user, order.arguments["quantity"], order.status) for order in orders]

    return run


def test_it_sends_with_the_callers_key(run, stub):
    assert run(call("delegate", quantity=1)) == [("ann", 1, "delivered")]
    assert keys_used(stub) == [TENANTS_KEY]


def test_it_waits_for_the_callers_approval(run, stub):
    assert run(call("delegate", quantity=1), require_approval=True) == [("ann", 1, "pending")]
    assert stub.calls("execute_decision") == []


def test_it_shares_the_callers_limit(run, stub):
    steps = order(1), call("delegate", quantity=2), call("delegate", quantity=3), order(4)

    assert run(*steps, max_executions=2) == [("ann", 1, "delivered"), ("ann", 2, "delivered")]
    assert len(stub.engine.deliveries) == 2


@pytest.mark.parametrize("way", ["same toolset", "wrapped", "direct call"])
def test_it_shares_the_toolsets_own_limit(stub, way):
    toolset = build(stub.url, guardrails=Guardrails(HOOK, max_executions=1))

    async def delegate(quantity: int):
        await WAYS[way](toolset, stub.url, quantity)

    run_agent(toolset, call("delegate", quantity=1), call("delegate", quantity=2), order(3), tools=[delegate])

    assert [sent.metadata["order"]["arguments"] for sent in stub.engine.deliveries] == [{"quantity": 1}]


def test_direct_calls_that_share_a_session_each_have_their_own_caller(stub):
    toolset, both = build(stub.url, caller=lambda ctx: Caller(api_key=ctx.deps)), asyncio.Barrier(2)

    async def delegate(quantity: int):
        async with toolset.wrapped:
            await both.wait()
            await order_directly(toolset, quantity)

    async def main():
        agent = Agent(toolsets=[toolset], tools=[delegate])
        models = {key: scripted(call("delegate", quantity=n)) for n, key in ((1, KEY), (2, TENANTS_KEY))}
        await asyncio.gather(*(agent.run("Go.", model=model, deps=key) for key, model in models.items()))

    asyncio.run(main())

    assert keys_by_amount(stub) == {1: KEY, 2: TENANTS_KEY}


def test_a_direct_call_outside_a_run_has_no_caller_to_act_for(stub):
    toolset = build(stub.url, caller=lambda ctx: ctx.deps)
    with pytest.raises(ConfigurationError, match="only in a run"):
        asyncio.run(toolset.wrapped.direct_call_tool("restock", {"quantity": 1}))

    assert stub.requests == []


def test_a_toolset_that_is_built_for_each_run_passes_its_caller_on(stub):
    agent = Agent(scripted(call("delegate")))

    @agent.toolset(per_run_step=False)
    def for_tenant(ctx):
        return build(stub.url, caller=Caller(api_key=ctx.deps))

    @agent.tool_plain
    async def delegate():
        await order_in_an_agent(build(stub.url), 1)

    asyncio.run(agent.run("Go.", deps=TENANTS_KEY))

    assert keys_used(stub) == [TENANTS_KEY]


def test_wrapped_alone_keeps_the_limit(stub):
    run_agent(build(stub.url, guardrails=Guardrails(HOOK, max_executions=1)).wrapped, order(1), order(2))

    assert len(stub.engine.deliveries) == 1


def test_a_sub_agents_own_caller_function_is_asked(stub):
    inner = build(stub.url, caller=lambda ctx: Caller(user="helper"))

    async def delegate():
        await order_in_an_agent(inner, 1)

    run_agent(build(stub.url, caller=Caller(api_key=TENANTS_KEY)), call("delegate"), tools=[delegate])

    assert keys_used(stub) == [KEY]


def test_another_engine_never_gets_the_callers_key(stub):
    with StubServer(api_key=KEY) as other:

        async def delegate():
            await order_in_an_agent(build(other.url), 1)

        run_agent(build(stub.url, caller=Caller(api_key=TENANTS_KEY)), call("delegate"), tools=[delegate])

        assert keys_used(other) == [KEY]
        assert TENANTS_KEY not in str([dict(request.headers) for request in other.requests])


def tenant_options(stub):
    """The options of a toolset whose runs have their tenant's key as deps."""
    return {
        "base_url": stub.url,
        "api_key": KEY,
        "profile": "execute",
        "actions": [restock],
        "guardrails": Guardrails(HOOK),
        "caller": lambda ctx: Caller(api_key=ctx.deps),
    }


def always(toolset):
    return lambda ctx: toolset


DEFERRED = {"id": "shop", "description": "Orders tea.", "defer_loading": True}
LOAD = call("load_capability", id="shop")

OPENINGS = {
    "at the start": lambda options: ({"toolsets": [AlgentaToolset(**options)]}, []),
    "in each step": lambda options: ({"toolsets": [lambda ctx: AlgentaToolset(**options)]}, []),
    "in the first step": lambda options: ({"toolsets": [always(AlgentaToolset(**options))]}, []),
    "on loading": lambda options: ({"capabilities": [Algenta(**options, **DEFERRED)]}, [LOAD]),
    "never loaded": lambda options: ({"capabilities": [Algenta(**options, **DEFERRED)]}, []),
    "prefixed": lambda options: ({"capabilities": [Algenta(**options, **DEFERRED).prefix_tools("eu")]}, []),
    "in another capability": lambda options: (
        {"capabilities": [Capability(toolsets=[AlgentaToolset(**options)], **DEFERRED)]},
        [LOAD],
    ),
}


@pytest.fixture(params=OPENINGS)
def outer_agent(request, stub):
    """Builds a tenant's agent, in each of the ways that Pydantic AI opens a toolset."""

    def outer_agent(*steps, **options):
        given, first = OPENINGS[request.param](tenant_options(stub))
        return Agent(scripted(*first, *steps), **given, **options)

    return outer_agent


def test_however_the_toolset_is_opened_a_sub_agent_has_its_key_and_limit(outer_agent, stub):
    async def delegate(quantity: int):
        await order_in_an_agent(build(stub.url, guardrails=Guardrails(HOOK, max_executions=2)), quantity)

    steps = (call("delegate", quantity=n) for n in (1, 2, 3))
    asyncio.run(outer_agent(*steps, tools=[delegate]).run("Go.", deps=TENANTS_KEY))

    assert keys_used(stub) == [TENANTS_KEY] * 2


def test_the_caller_passes_through_an_agent_without_a_toolset_and_a_thread(outer_agent, stub):
    def buy():
        asyncio.run(order_in_an_agent(build(stub.url), 1))

    async def delegate():
        await Agent(scripted(call("buy")), tools=[buy]).run("Go.")

    asyncio.run(outer_agent(call("delegate"), tools=[delegate]).run("Go.", deps=TENANTS_KEY))

    assert keys_used(stub) == [TENANTS_KEY]


def test_an_output_function_hands_the_caller_on(outer_agent, stub):
    async def hand_off(quantity: int):
        await order_in_an_agent(build(stub.url), quantity)
        return "Done."

    agent = outer_agent(call("final_result", quantity=1), output_type=hand_off)
    asyncio.run(agent.run("Go.", deps=TENANTS_KEY))

    assert keys_used(stub) == [TENANTS_KEY]


def test_runs_at_the_same_time_are_not_each_others_parents(outer_agent, stub):
    keys, all_open, all_sent = {1: TENANTS_KEY, 2: OTHERS_KEY}, asyncio.Barrier(3), asyncio.Barrier(3)

    async def order_among_others(quantity: int):
        await all_open.wait()
        await order_in_an_agent(build(stub.url), quantity)
        await all_sent.wait()

    def start(quantity):
        agent = outer_agent(call("order_among_others", quantity=quantity), tools=[order_among_others])
        return agent.run("Go.", deps=keys[quantity])

    async def main():
        await asyncio.gather(start(1), start(2), order_among_others(3))

    asyncio.run(main())

    assert keys_by_amount(stub) == {**keys, 3: KEY}


@pytest.mark.parametrize("ending", ["an answer", "an error", "a timeout", "a break", "a stream"])
def test_a_run_that_follows_in_the_same_task_is_its_own(outer_agent, stub, ending):
    async def work():
        if ending == "an error":
            raise LookupError
        if ending == "a timeout":
            deadline.reschedule(0)
            await asyncio.Future()

    async def run_outer(agent):
        if ending == "a break":
            async with agent.iter("Go.", deps=TENANTS_KEY) as steps:
                async for step in steps:
                    if Agent.is_call_tools_node(step):
                        break
        elif ending == "a stream":
            async with agent.run_stream(
                "Go.", deps=TENANTS_KEY, model=TestModel(call_tools=["work"])
            ) as reply:
                await reply.get_output()
        else:
            await agent.run("Go.", deps=TENANTS_KEY)

    async def main():
        with suppress(LookupError, TimeoutError):
            async with deadline:
                await run_outer(outer_agent(call("work"), tools=[work]))
        await order_in_an_agent(build(stub.url), 1)

    deadline = asyncio.Timeout(None)
    asyncio.run(main())

    assert keys_used(stub) == [KEY]


def test_a_task_that_a_tool_starts_has_the_caller_in_later_steps(outer_agent, stub):
    tasks, go = [], asyncio.Event()

    async def order_later():
        await go.wait()
        await order_in_an_agent(build(stub.url), 1)

    async def start():
        tasks.append(asyncio.create_task(order_later()))

    async def finish():
        go.set()
        await tasks[0]

    agent = outer_agent(call("start"), call("finish"), tools=[start, finish])
    asyncio.run(agent.run("Go.", deps=TENANTS_KEY))

    assert keys_used(stub) == [TENANTS_KEY]


def test_the_agents_own_hooks_still_run_once(outer_agent):
    hooks, seen = Hooks(), []

    @hooks.on.before_tool_execute
    async def note(ctx, *, call, tool_def, args):
        seen.append(call.tool_name)
        return args

    agent = outer_agent(call("rest"), call("rest"), tools=[Tool(lambda: None, name="rest")])
    asyncio.run(agent.run("Go.", deps=TENANTS_KEY, capabilities=[hooks]))

    assert seen.count("rest") == 2


def test_two_users_whose_runs_one_task_advances_each_get_their_order(stub):
    toolset = build(stub.url)

    async def main():
        async with Agent(scripted(order(1)), toolsets=[toolset]).iter("Go.", user_id="ann") as anns:
            await Agent(scripted(order(1)), toolsets=[toolset]).run("Go.", user_id="bob")
            async for _ in anns:
                pass

    asyncio.run(main())

    assert [(placed.user, placed.status) for placed in toolset.orders.find()] == [
        ("bob", "delivered"),
        ("ann", "delivered"),
    ]


@pytest.mark.parametrize("opening", OPENINGS)
def test_however_the_toolset_is_opened_a_sub_agent_waits_for_the_callers_approval(stub, opening):
    async def delegate():
        await order_in_an_agent(build(stub.url), 1)

    caller = Caller(user="ann", guardrails=Guardrails(require_approval=True))
    given, first = OPENINGS[opening](tenant_options(stub) | {"caller": caller})
    asyncio.run(Agent(scripted(*first, call("delegate")), tools=[delegate], **given).run("Go."))

    assert [(placed.user, placed.status) for placed in build(stub.url).orders.find()] == [("ann", "pending")]
    assert stub.calls("execute_decision") == []


def test_a_run_takes_nothing_from_a_finished_one_with_the_same_id(stub):
    toolset = build(stub.url)

    async def main():
        await Agent(scripted(order(1)), toolsets=[toolset]).run("Go.", run_id="again", user_id="ann")
        await Agent(scripted(order(2)), toolsets=[toolset]).run("Go.", run_id="again")

    asyncio.run(main())

    assert [placed.user for placed in toolset.orders.find()] == ["ann", None]


def test_a_tool_that_outlives_its_run_needs_a_caller_of_its_own(outer_agent, stub):
    ended, done, refusals = threading.Event(), threading.Event(), []

    def buy():
        ended.wait(30)
        for toolset in (build(stub.url), build(stub.url, caller=Caller(api_key=OTHERS_KEY))):
            try:
                asyncio.run(order_in_an_agent(toolset, 1))
            except ConfigurationError as refusal:
                refusals.append(str(refusal))
        done.set()

    async def main():
        await outer_agent(call("buy"), tools=[buy], tool_timeout=0.5).run("Go.", deps=TENANTS_KEY)
        ended.set()
        await asyncio.to_thread(done.wait, 30)

    asyncio.run(main())

    assert keys_used(stub) == [OTHERS_KEY]
    assert ["outlived" in refusal for refusal in refusals] == [True]


def test_a_task_that_outlives_a_run_without_a_caller_uses_the_toolsets_settings(stub):
    tasks, ended = [], asyncio.Event()

    async def order_later():
        await ended.wait()
        await order_in_an_agent(build(stub.url), 1)

    async def start():
        tasks.append(asyncio.create_task(order_later()))

    async def main():
        await Agent(scripted(call("start")), tools=[start], toolsets=[build(stub.url)]).run("Go.")
        ended.set()
        await tasks[0]

    asyncio.run(main())

    assert keys_used(stub) == [KEY]


@pytest.mark.parametrize("opening", OPENINGS)
@pytest.mark.parametrize("reader", ["first", "in each step"])
def test_a_second_toolset_without_a_caller_does_not_hide_the_first_ones(stub, opening, reader):
    async def delegate():
        await order_in_an_agent(build(stub.url), 1)

    given, first = OPENINGS[opening](tenant_options(stub))
    reading, own = AlgentaToolset(base_url=stub.url, api_key=KEY).prefixed("data"), given.get("toolsets", [])
    given["toolsets"] = [reading, *own] if reader == "first" else [*own, always(reading)]
    asyncio.run(
        Agent(scripted(*first, call("delegate")), tools=[delegate], **given).run("Go.", deps=TENANTS_KEY)
    )

    assert keys_used(stub) == [TENANTS_KEY]


def test_a_sub_agent_with_the_enclosing_runs_id_is_refused(outer_agent, stub):
    async def delegate():
        await Agent(scripted(order(1)), toolsets=[build(stub.url)]).run("Go.", run_id="same")

    with pytest.raises(ConfigurationError, match="run_id of its own"):
        asyncio.run(
            outer_agent(call("delegate"), tools=[delegate]).run("Go.", deps=TENANTS_KEY, run_id="same")
        )

    assert stub.calls("execute_decision") == []


def test_a_toolset_that_overrides_the_agents_own_passes_its_caller_on(outer_agent, stub):
    async def delegate():
        await order_in_an_agent(build(stub.url, id="shop"), 1)

    agent = outer_agent(call("delegate"), tools=[delegate])
    with agent.override(toolsets=[build(stub.url, caller=Caller(api_key=OTHERS_KEY))]):
        asyncio.run(agent.run("Go.", deps=TENANTS_KEY, model=scripted(call("delegate"))))

    assert keys_used(stub) == [OTHERS_KEY]
