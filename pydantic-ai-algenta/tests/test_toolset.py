import asyncio
import base64
import dataclasses
import functools
import json
from pathlib import Path

import httpx2
import pytest
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    DeferredToolResults,
    FunctionToolset,
    ModelMessagesTypeAdapter,
    RetryPromptPart,
    ToolApproved,
    ToolReturnPart,
    UserError,
)
from pydantic_ai.agent.spec import CapabilityNamespace
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from algenta_stub.scripted import (
    HOOK,
    KEY,
    RISKY,
    SAFE,
    Call,
    call,
    decide,
    execute,
    execute_id,
    hide_records,
    log,
    log_run,
    logged,
    simulate,
    text_result,
)
from algenta_stub.scripted.pydantic_ai import run_agent, scripted, seen_in
from pydantic_ai_algenta import (
    TOOL_PROFILES,
    Algenta,
    AlgentaToolset,
    ExecutionBlocked,
    ExecutionReceipt,
    ExecutionUnknown,
    Guardrails,
    execution_outcomes,
)
from pydantic_helpers import LOOSE, Driver

SAVED = Path(__file__).with_name("saved")
ALL_THREE = [ExecutionReceipt, ExecutionBlocked, ExecutionUnknown]


@pytest.fixture
def toolset(algenta_stub):
    return AlgentaToolset(base_url=algenta_stub.url, profile="execute", guardrails=LOOSE)


run = functools.partial(run_agent, retries=5)


def answers(result):
    parts = (part for message in result.all_messages() for part in message.parts)
    return [part for part in parts if isinstance(part, ToolReturnPart | RetryPromptPart)]


def prefixed(prefix, step):
    return Call(f"{prefix}_{step.tool}", step.arguments)


def test_each_ending_has_its_own_signal(toolset, algenta_stub):
    algenta_stub.faults.lose_reply("simulate")
    steps = simulate(), log(), execute(), execute(), execute_id("dec_missing"), simulate([]), log("high")
    parts = answers(run(toolset, *steps))

    assert [part.outcome for part in parts] == [
        "failed",
        "success",
        "success",
        "denied",
        "failed",
        "retried",
        "retried",
    ]
    assert isinstance(parts[2].content, ExecutionReceipt)


def test_a_receipt_model_is_used_and_never_hides_a_delivery(toolset):
    class Ours(ExecutionReceipt):
        response_code: int

    class Unmet(ExecutionReceipt):
        invoice: str

    class Broken(ExecutionReceipt):
        def model_post_init(self, context):
            raise KeyError("invoice")

    for model, expected in ((Ours, Ours), (Unmet, ExecutionReceipt), (Broken, ExecutionReceipt)):
        [receipt] = execution_outcomes(
            run(dataclasses.replace(toolset, receipt_model=model), log(), execute()).all_messages()
        )
        assert (type(receipt), receipt.is_delivered()) == (expected, True)


def test_replace_keeps_and_changes_settings(toolset, algenta_stub):
    guarded = dataclasses.replace(toolset, guardrails=Guardrails(webhook_url=f"{HOOK}/own"))
    run(guarded.visit_and_replace(lambda inner: inner), *decide())
    offered = {}
    run(dataclasses.replace(toolset, profile="observe"), offered=offered)

    assert algenta_stub.engine.deliveries[0].webhook_url == f"{HOOK}/own"
    assert offered.keys() == TOOL_PROFILES["observe"]
    assert (isinstance(toolset.wrapped, MCPToolset), toolset.wrapped.id) == (True, "algenta")


def test_auth_and_the_key_both_arrive(algenta_stub):
    run(AlgentaToolset(base_url=algenta_stub.url, api_key=KEY, auth=httpx2.BasicAuth("a", "b")), simulate())

    assert algenta_stub.requests[-1].headers["authorization"] == "Basic YTpi"
    assert algenta_stub.calls()[0].key == KEY


@pytest.mark.parametrize("asynchronous", [False, True])
def test_fifty_concurrent_runs_each_use_their_own_key(algenta_stub, monkeypatch, asynchronous):
    monkeypatch.setenv("ALGENTA_API_KEY", "the service's own")
    asked = []

    def key(ctx):
        asked.append(ctx.deps)
        return asyncio.sleep(0, ctx.deps) if asynchronous else ctx.deps

    agent = Agent(
        toolsets=[AlgentaToolset(base_url=algenta_stub.url, profile="govern", guardrails=LOOSE, api_key=key)]
    )
    users = [f"user-{n}" for n in range(49)] + [None]

    async def everyone():
        async with agent:
            runs = (agent.run("Go.", deps=u, model=scripted(log(context=u), log(context=u))) for u in users)
            await asyncio.gather(*runs)

    asyncio.run(everyone())

    assert (len(asked), len(algenta_stub.calls())) == (50, 100)
    assert all(received.key == received.arguments.get("context") for received in algenta_stub.calls())


def test_concurrent_runs_each_use_their_own_headers_and_login(algenta_stub):
    async def headers(ctx):
        return ctx.deps and {"X-Tenant": ctx.deps}

    def auth(ctx):
        return ctx.deps and httpx2.BasicAuth(ctx.deps, "password")

    toolset = AlgentaToolset(
        base_url=algenta_stub.url, profile="govern", guardrails=LOOSE, api_key=KEY, headers=headers, auth=auth
    )
    agent, users = Agent(toolsets=[toolset]), [f"user-{n}" for n in range(9)]

    async def everyone():
        await asyncio.gather(
            *(agent.run("Go.", deps=u, model=scripted(log(context=u))) for u in [*users, None])
        )

    asyncio.run(everyone())

    assert {
        r.arguments.get("context"): (r.headers.get("x-tenant"), r.headers["authorization"])
        for r in algenta_stub.requests
        if r.tool == "log_decision"
    } == {None: (None, f"Bearer {KEY}")} | {
        user: (user, "Basic " + base64.b64encode(f"{user}:password".encode()).decode()) for user in users
    }
    assert {received.key for received in algenta_stub.calls()} == {KEY}


def test_a_run_whose_headers_hold_no_key_does_not_borrow_the_services(algenta_stub, monkeypatch):
    options = {"base_url": algenta_stub.url, "headers": lambda ctx: ctx.deps and {"X-API-Key": ctx.deps}}
    built_before = AlgentaToolset(**options)
    monkeypatch.setenv("ALGENTA_API_KEY", KEY)
    with pytest.raises(ValueError, match="would borrow ALGENTA_API_KEY"):
        AlgentaToolset(**options)
    for toolset in (built_before, AlgentaToolset(**options, api_key="")):
        for user in ("ada", None):
            asyncio.run(Agent(scripted(simulate()), toolsets=[toolset]).run("Go.", deps=user))

    assert [received.key for received in algenta_stub.calls()] == ["ada", None] * 2


def test_a_token_that_auth_adds_is_not_echoed_to_the_model(algenta_stub):
    class Login(httpx2.Auth):
        def __call__(self, request):
            request.headers["authorization"] = "Bearer a-users-own-token"
            return request

        def auth_flow(self, request):
            yield self(request)

    def refusal(request):
        error = {"code": -32000, "message": request.headers["authorization"]}
        return json.dumps({"jsonrpc": "2.0", "id": request.rpc_id, "error": error})

    algenta_stub.faults.answer_result(result=text_result({"seen": "a-users-own-token"}))
    algenta_stub.faults.answer(status=200, body=refusal)
    result = run(AlgentaToolset(base_url=algenta_stub.url, auth=Login()), simulate(), simulate())

    assert ["[redacted]" in str(part.content) for part in answers(result)] == [True, True]
    assert b"a-users-own-token" not in result.all_messages_json()


def test_a_fault_inside_async_with_touches_only_its_call(toolset, algenta_stub):
    agent = Agent(toolsets=[toolset])

    async def two_runs():
        async with agent:
            algenta_stub.faults.lose_reply()
            first = await agent.run("Go.", model=scripted(log()))
            await asyncio.to_thread(algenta_stub.restart)
            return first, await agent.run("Go.", model=scripted(log()))

    assert [answers(result)[0].outcome for result in asyncio.run(two_runs())] == ["failed", "success"]


def test_outcomes_are_read_under_a_prefix_and_after_storage(toolset, algenta_stub):
    ids = logged(algenta_stub), logged(algenta_stub, 0.1), logged(algenta_stub)
    hide_records(algenta_stub)
    algenta_stub.faults.lose_reply(lambda request: request.arguments.get("decision_id") == ids[2])
    messages = run(toolset.prefixed("eu"), *(prefixed("eu", execute_id(i)) for i in ids)).all_messages()

    assert [type(outcome) for outcome in execution_outcomes(messages)] == ALL_THREE
    assert execution_outcomes(Driver.stored(messages)) == execution_outcomes(messages)


@pytest.mark.parametrize("name", ["history.json", "history-0.3.0.json"])
def test_a_saved_history_keeps_its_outcomes(name):
    outcomes = execution_outcomes(ModelMessagesTypeAdapter.validate_json((SAVED / name).read_bytes()))

    assert [type(outcome) for outcome in outcomes] == ALL_THREE
    assert outcomes[1].decision_id == "dec_0002"
    assert (outcomes[0].is_delivered(), outcomes[1].gate, outcomes[2].decision_id) == (
        True,
        "confidence",
        "dec_0003",
    )


def test_evidence_under_a_prefix_is_only_that_toolsets(toolset, algenta_stub):
    def simulate_elsewhere():
        return {"run_id": "run_forged", "confidence": 1, "p5_downside": 1}

    neighbour = FunctionToolset()
    for name in ("simulate", "us_simulate"):
        neighbour.add_function(simulate_elsewhere, name=name)
    guarded = dataclasses.replace(toolset, guardrails=Guardrails(require_evidence=True)).prefixed("eu")
    steps = [[call("simulate"), call("us_simulate"), prefixed("eu", simulate())]]
    steps += [prefixed("eu", log(run_id=run_id)) for run_id in ("run_forged", "run_0001", "run_0001")]
    asyncio.run(Agent(scripted(*steps), toolsets=[guarded, neighbour], retries=5).run("Go."))

    assert [received.arguments["run_id"] for received in algenta_stub.calls("log_decision")] == ["run_0001"]


def test_streaming(toolset, algenta_stub):
    arguments = json.dumps(execute_id(logged(algenta_stub, 0.1), override_safety=True).arguments)

    async def stream(messages, info):
        if len(messages) == 1:
            yield {0: DeltaToolCall("execute_decision", arguments[:9])}
            yield {0: DeltaToolCall(json_args=arguments[9:])}
        else:
            yield "Denied."

    async def streamed():
        async with Agent(FunctionModel(stream_function=stream), toolsets=[toolset]).run_stream(
            "Go."
        ) as result:
            await result.get_output()
            return result.all_messages()

    assert [outcome.gate for outcome in execution_outcomes(asyncio.run(streamed()))] == ["confidence"]


@pytest.mark.parametrize("approved", [False, True])
def test_approval_comes_first_and_cannot_lift_a_gate(toolset, algenta_stub, approved):
    asking = toolset.approval_required(lambda ctx, tool, arguments: tool.name == "execute_decision")
    agent = Agent(scripted(log(0.1), execute()), toolsets=[asking], output_type=[str, DeferredToolRequests])
    paused = asyncio.run(agent.run("Go."))
    [request] = paused.output.approvals
    assert algenta_stub.calls("execute_decision") == []

    answer = approved and ToolApproved(override_args=request.args | {"override_safety": True})
    results = DeferredToolResults(approvals={request.tool_call_id: answer})
    resumed = asyncio.run(agent.run(message_history=paused.all_messages(), deferred_tool_results=results))

    assert len(algenta_stub.calls("execute_decision")) == approved
    assert [outcome.gate for outcome in execution_outcomes(resumed.all_messages())] == [
        "confidence"
    ] * approved


def test_filtered_sees_the_engines_annotations(toolset):
    offered = {}
    run(toolset.filtered(lambda ctx, tool: tool.metadata["annotations"]["readOnlyHint"]), offered=offered)

    assert offered.keys() == {"get_contract", "query_data", "recommend", "plan_decision"}


def test_deferred_tools_are_found_by_search_and_governed(toolset, algenta_stub):
    offered, deferred = {}, dataclasses.replace(toolset, profile="full").defer_loading()
    steps = (
        call("search_tools", queries=["execute_decision"]),
        execute_id(logged(algenta_stub, 0.1), override_safety=True),
    )
    result = run(deferred, *steps, offered=offered)

    assert offered.keys() == {"search_tools"}
    assert "override_safety" not in str(seen_in(result.all_messages()))
    assert [outcome.gate for outcome in execution_outcomes(result.all_messages())] == ["confidence"]


def test_the_capability_is_the_toolset(algenta_stub):
    capability = Algenta(base_url=algenta_stub.url, api_key=KEY)
    asyncio.run(Agent(scripted(simulate(SAFE)), capabilities=[capability]).run("Go."))

    assert algenta_stub.calls()[0].key == KEY
    assert KEY not in repr(capability)


def test_a_saved_spec_names_the_capability_by_its_entry_point(algenta_stub, monkeypatch):
    monkeypatch.setenv("ALGENTA_BASE_URL", algenta_stub.url)
    monkeypatch.setenv("HOOK", f"{HOOK}/own")
    offered = {}
    model = scripted(simulate(RISKY), log_run(), execute(webhook_url=None), *decide(), offered=offered)
    namespace = CapabilityNamespace(entry_points="pydantic_ai.capabilities")
    result = asyncio.run(
        Agent.from_file(SAVED / "agent.yaml", model=model, capability_namespace=namespace).run("Go.")
    )

    assert offered.keys() == TOOL_PROFILES["execute"] - {"recommend"}
    assert [type(outcome) for outcome in execution_outcomes(result.all_messages())] == [
        ExecutionBlocked,
        ExecutionReceipt,
    ]
    assert [delivery.webhook_url for delivery in algenta_stub.engine.deliveries] == [f"{HOOK}/own"]


def test_a_misspelt_guardrail_in_a_spec_is_an_error():
    spec = {"model": "test", "capabilities": [{"Algenta": {"guardrails": {"require_evidnce": True}}}]}

    with pytest.raises(ValueError, match="require_evidnce"):
        Agent.from_spec(spec, custom_capability_types=[Algenta])


def test_auth_that_fails_reaches_the_developer_and_sends_nothing(algenta_stub):
    class Expired(httpx2.Auth):
        def auth_flow(self, request):
            if b"tools/call" in request.content:
                raise PermissionError
            yield request

    with pytest.raises(UserError, match="auth= caused PermissionError"):
        run(
            AlgentaToolset(base_url=algenta_stub.url, profile="govern", guardrails=LOOSE, auth=Expired()),
            log(),
        )
    assert algenta_stub.calls() == []
