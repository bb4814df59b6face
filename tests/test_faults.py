"""Never twice, never stuck: each fault, for each adapter, counting what the engine received."""

import asyncio
import json
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from algenta_contract import TOOL_PROFILES, ExecutionReceipt, ExecutionUnknown
from algenta_contract.adapter import Gateway, Settings
from algenta_contract.config._endpoint import resolve_endpoint
from algenta_contract.engine._connection import connection_to
from algenta_stub import StubServer
from support.script import KEY, LOOSE, call, execute_id, hide_records, log, logged, simulate, text_result

READ = call("get_contract")
HTML = {"body": "<html>Sign in</html>", "headers": {"content-type": "text/html"}}
UPSTREAM = {"error": {"code": "mcp_upstream_unavailable", "message": "No answer.", "status_code": 503}}
INTERNAL = {"jsonrpc": "2.0", "id": None, "error": {"code": -32603, "message": "Internal error"}}


def answering(status, **options):
    return lambda faults, tool: faults.answer(tool, status=status, after_acting=True, **options)


PASSING = {
    "lost": lambda faults, tool: faults.lose_reply(tool),
    "cut": lambda faults, tool: faults.cut_reply(tool),
    "500": answering(500),
    "502 page": answering(502, **HTML),
    "408": answering(408),
    "503": answering(503),
    "504": answering(504),
    "not json": answering(200, body='{"jsonrpc": "2.0", "resu'),
    "empty": answering(202),
    "another's answer": answering(
        200, body=json.dumps({"jsonrpc": "2.0", "id": -1, "result": text_result({})})
    ),
}
LASTING = {"200 page": answering(200, **HTML), "internal error": answering(200, body=json.dumps(INTERNAL))}


def sent(stub, tool):
    return sum(request.tool == tool for request in stub.requests)


def listings(stub):
    return sum(request.method == "tools/list" for request in stub.requests)


@pytest.mark.parametrize("fault", PASSING | LASTING)
def test_an_unanswered_execution_is_unknown_and_sent_once(on_stub, stub, fault):
    decision = logged(stub)
    (PASSING | LASTING)[fault](stub.faults, "execute_decision")
    hide_records(stub)
    run = on_stub().run(execute_id(decision), READ)

    [unknown] = run.outcomes
    assert isinstance(unknown, ExecutionUnknown)
    assert unknown.decision_id == decision
    assert run.signals == ["error", "ok"]
    for words in ("outcome unknown", "Do not repeat", stub.url):
        assert words in run.results[0].text
    assert sent(stub, "execute_decision") == len(stub.engine.deliveries) == 1


@pytest.mark.parametrize("fault", PASSING)
def test_an_unanswered_read_is_sent_again(on_stub, stub, fault):
    PASSING[fault](stub.faults, "get_contract")

    assert on_stub().run(READ).signals == ["ok"]
    assert sent(stub, "get_contract") == 2


@pytest.mark.parametrize("fault", ["lost", "502 page"])
def test_the_same_holds_for_faults_behind_the_vendors_server(connect, server, fault):
    decision = logged(server.stub)
    for tool in ("execute_decision", "get_contract"):
        PASSING[fault](server.stub.faults, tool)
    run = connect().run(execute_id(decision), READ)

    assert [(outcome.is_delivered(), outcome.read_back) for outcome in run.outcomes] == [(True, True)]
    assert run.signals == ["ok", "ok"]
    assert (sent(server.stub, "execute_decision"), sent(server.stub, "get_contract")) == (1, 2)


@pytest.mark.parametrize(
    "result",
    [
        text_result(UPSTREAM, True),
        text_result(UPSTREAM),
        text_result("Done!"),
        text_result({}),
        {"content": 1},
    ],
    ids=["upstream", "upstream as success", "text", "no receipt", "not mcp"],
)
def test_an_execution_with_an_unreadable_result_is_unknown(on_stub, stub, result):
    stub.faults.answer_result("execute_decision", result=result)

    assert [type(outcome) for outcome in on_stub().run(execute_id("dec_1")).outcomes] == [ExecutionUnknown]
    assert sent(stub, "execute_decision") == 1


@pytest.mark.parametrize(
    ("step", "result"),
    [(log(), text_result("Timed out", True)), (execute_id("dec_1"), text_result({"error": "Timed out"}))],
)
def test_an_error_that_explains_nothing_leaves_a_write_unknown(on_stub, stub, step, result):
    stub.faults.answer_result(step.tool, result=result)

    assert "outcome unknown" in on_stub().run(step).last.text


@pytest.mark.parametrize(("step", "may_repeat"), [(log(), False), (simulate(), True)])
def test_only_a_simulation_may_be_repeated(on_stub, stub, step, may_repeat):
    stub.faults.lose_reply()
    run = on_stub().run(step)

    assert "outcome unknown" in run.last.text
    assert ("Do not repeat" not in run.last.text) is may_repeat
    assert (sent(stub, step.tool), run.outcomes) == (1, [])


def test_hints_count_only_outside_the_profiles_and_only_read_only(on_stub, stub):
    stub.listing.tools["log_decision"].annotations.read_only_hint = True
    stub.listing.tools["get_contract"].annotations = None
    assert stub.listing.tools["update_execution_policy"].annotations.idempotent_hint
    guardrails = replace(LOOSE, include_tools=["update_execution_policy"])
    steps = [log(), READ, call("update_execution_policy", risk_floor=1), call("get_execution_policy")]
    for step in steps:
        stub.faults.lose_reply(step.tool)
    on_stub(profile="full", guardrails=guardrails).run(*steps)

    assert [sent(stub, step.tool) for step in steps] == [1, 2, 1, 2]


def test_resending_is_bounded(on_stub, stub):
    stub.faults.lose_reply(times=math.inf)
    run = on_stub().run(READ)

    assert (run.last.signal, sent(stub, "get_contract")) == ("error", 4)
    assert "unknown" not in run.last.text


def test_a_timed_out_execution_is_unknown_and_touches_no_other_call(on_stub, stub):
    stub.faults.delay_reply("execute_decision", seconds=60)
    hide_records(stub)
    run = on_stub(timeout=2).run([execute_id(logged(stub)), READ], READ)

    assert [type(outcome) for outcome in run.outcomes] == [ExecutionUnknown]
    assert "within 2 s" in run.results[0].text
    assert (run.signals, sent(stub, "execute_decision")) == (["error", "ok", "ok"], 1)


def test_an_outage_fails_only_its_own_calls_and_a_write_that_never_left_is_not_unknown(on_stub, stub):
    decision = logged(stub)

    def during_outage(_):
        stub.stop()
        return execute_id(decision)

    def after_outage(_):
        stub.start()
        return execute_id(decision)

    run = on_stub().run(READ, during_outage, after_outage)

    assert run.signals == ["ok", "error", "ok"]
    assert f"{stub.url}: nothing is listening" in run.results[1].text
    assert [type(outcome) for outcome in run.outcomes] == [ExecutionReceipt]


def test_an_engine_that_is_down_at_first_works_once_it_is_up(on_stub, adapter, stub):
    driver = on_stub()
    stub.stop()
    with pytest.raises(adapter.connection_error, match=f"{stub.url}: nothing is listening.*ALGENTA_BASE_URL"):
        driver.run(READ)
    stub.start()

    assert driver.run(READ).signals == ["ok"]


@pytest.mark.parametrize(
    "options", [{}, {"sse": True}, {"sse": True, "stateful": True}, {"stateful": True}], ids=str
)
def test_a_write_works_after_a_restart_and_in_another_event_loop(adapter, options):
    with StubServer(**options) as stub:
        driver = adapter(base_url=stub.url, profile="govern", guardrails=LOOSE)
        assert asyncio.run(driver.run_async(log())).signals == ["ok"]
        stub.restart()

        assert asyncio.run(driver.run_async(log())).signals == ["ok"]
        assert len(stub.calls("log_decision")) == 2


def test_a_cut_event_stream_is_not_sent_again(adapter):
    with StubServer(sse=True) as stub:
        stub.faults.cut_reply()
        run = adapter(base_url=stub.url, profile="govern", guardrails=LOOSE).run(log(), log())

        assert "outcome unknown" in run.results[0].text
        assert (run.last.signal, sent(stub, "log_decision")) == ("ok", 2)


@pytest.mark.parametrize(
    ("status", "advice"),
    [(403, "rights"), (404, "ALGENTA_BASE_URL"), (421, "ALGENTA_MCP_ALLOWED_HOSTS"), (429, "asks for 30 s")],
)
def test_a_refusing_status_says_what_where_and_what_to_do(on_stub, stub, status, advice):
    stub.faults.answer("execute_decision", status=status, headers={"retry-after": "30"})
    run = on_stub().run(execute_id(logged(stub)), READ)

    for words in (str(status), stub.url, advice):
        assert words in run.results[0].text
    assert (run.signals, run.outcomes, sent(stub, "execute_decision")) == (["error", "ok"], [], 1)


def test_a_rate_limit_is_waited_out_for_a_read_but_not_for_a_write(on_stub, stub):
    stub.faults.answer("get_contract", status=429)
    stub.faults.answer("log_decision", status=429)

    assert on_stub().run(READ, log()).signals == ["ok", "error"]
    assert (sent(stub, "get_contract"), sent(stub, "log_decision")) == (2, 1)


def test_a_login_page_in_place_of_the_engine_is_named(on_stub, adapter, stub):
    stub.faults.answer(lambda request: True, status=200, times=math.inf, **HTML)

    with pytest.raises(adapter.connection_error, match="HTML page"):
        on_stub().run()


def test_a_paged_list_is_followed(on_stub, stub):
    stub.listing.page_size = 2

    assert on_stub().run().offered.keys() == TOOL_PROFILES["execute"]
    assert listings(stub) == math.ceil(len(stub.listing.tools) / 2)


def test_a_list_that_loops_is_refused(on_stub, adapter, stub):
    stub.faults.answer_result("tools/list", result={"tools": [], "nextCursor": "again"}, times=math.inf)

    with pytest.raises(adapter.connection_error, match="never end"):
        on_stub().run()


@pytest.mark.parametrize("sse", [False, True])
def test_a_reply_over_the_limit_is_refused_and_not_asked_for_again(adapter, sse):
    with StubServer(sse=sse) as stub:
        large = call("query_data", group_by=["order_id"])
        run = adapter(base_url=stub.url, max_reply_bytes=30_000).run(large, READ)

        assert "30,000 bytes" in run.results[0].text
        assert (run.signals, sent(stub, "query_data")) == (["error", "ok"], 1)


def test_a_reply_that_passes_the_limit_without_declaring_a_length_is_refused(on_stub, stub):
    stub.faults.answer(status=200, body=" " * 200_000, headers={"transfer-encoding": "chunked"})
    run = on_stub(max_reply_bytes=30_000).run(READ, READ)

    assert "30,000 bytes" in run.results[0].text
    assert (run.signals, sent(stub, "get_contract")) == (["error", "ok"], 2)


@pytest.mark.parametrize("inside", [False, True], ids=["envelope", "payload"])
def test_a_reply_that_nests_too_deeply_is_refused(on_stub, stub, inside):
    deep = "[" * 100_000 + "]" * 100_000
    if inside:
        stub.faults.answer_result(result=text_result(deep))
    else:
        stub.faults.answer(status=200, body=deep)
    run = on_stub().run(READ, READ)

    assert "levels deep" in run.results[0].text
    assert (run.signals, sent(stub, "get_contract")) == (["error", "ok"], 2)


def test_cancelling_ends_a_call_whose_reply_is_still_held(on_stub, stub):
    driver, held = on_stub(), stub.faults.delay_reply(seconds=600)

    async def cancel_then_call():
        task = asyncio.create_task(driver.run_async(log()))
        assert await asyncio.to_thread(held.reached.wait, 60)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return await driver.run_async(READ)

    assert asyncio.run(cancel_then_call()).signals == ["ok"]
    assert sent(stub, "log_decision") == 1


def test_a_warm_run_with_one_call_makes_one_request(on_stub, stub):
    driver = on_stub()
    driver.run(READ)
    stub.requests.clear()
    driver.run(READ)

    assert [request.method for request in stub.requests] == ["tools/call"]


def test_the_list_is_cached_for_each_key_and_set_of_headers(on_stub, stub):
    on_stub().run()
    del stub.listing.tools["simulate"]

    assert "simulate" not in on_stub(api_key="another").run().offered
    assert "simulate" not in on_stub(headers={"X-Algenta-Product": "algenta"}).run().offered


def test_the_cache_forgets_the_caller_that_it_saw_longest_ago(algenta_stub):
    def endpoint(key):
        return resolve_endpoint(base_url=algenta_stub.url, api_key=key)

    idle, busy = (Gateway(Settings(base_url=algenta_stub.url, api_key=key)) for key in ("idle", "busy"))
    idle.tools()
    for user in range(1024):
        busy.tools()
        connection_to(endpoint(f"user-{user}"))
    idle.tools()

    keys = [r.headers["authorization"] for r in algenta_stub.requests if r.method == "tools/list"]
    assert keys == ["Bearer idle", "Bearer busy", "Bearer idle"]


@pytest.fixture
def patient(monkeypatch):
    """On a busy machine, a new list can take longer than a run waits before it uses the old one."""
    monkeypatch.setattr("algenta_contract.engine._connection._STALE_WAIT_SECONDS", 60)


def test_the_list_is_dropped_when_a_tool_turns_out_unknown(on_stub, stub, patient):
    driver = on_stub()
    driver.run()
    del stub.listing.tools["simulate"]

    assert driver.run(simulate()).signals == ["error"]
    assert "simulate" not in driver.run().offered


def test_the_list_is_dropped_when_the_engine_announces_a_change(on_stub, stub, patient):
    def events(request):
        change = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}
        answer = {"jsonrpc": "2.0", "id": request.rpc_id, "result": text_result({"ok": 1})}
        return "".join(f"data: {json.dumps(message)}\n\n" for message in (change, answer))

    driver = on_stub()
    driver.run()
    del stub.listing.tools["simulate"]
    stub.faults.answer(status=200, body=events, headers={"content-type": "text/event-stream"})

    assert driver.run(READ).last.json["ok"] == 1
    assert "simulate" not in driver.run().offered


def test_the_list_expires_but_outlasts_an_outage(on_stub, stub, patient, monkeypatch):
    monkeypatch.setattr("algenta_contract.engine._connection.TOOL_LIST_SECONDS", 0)
    driver = on_stub()
    driver.run()
    del stub.listing.tools["simulate"]
    assert "simulate" not in driver.run().offered

    stub.faults.answer("tools/list", status=403, times=math.inf)
    assert driver.run(READ).signals == ["ok"]


def test_a_listing_that_hangs_holds_up_no_run_that_has_an_old_list(on_stub, stub, monkeypatch):
    monkeypatch.setattr("algenta_contract.engine._connection.TOOL_LIST_SECONDS", 0)
    driver = on_stub()
    driver.run()
    stub.faults.delay_reply("tools/list", seconds=600, times=math.inf)
    stub.requests.clear()

    assert driver.run(READ, READ).signals == ["ok", "ok"]
    assert listings(stub) == 1


def test_no_key_or_cookie_rides_on_another_callers_request(adapter, algenta_stub):
    stub = algenta_stub
    stub.faults.answer("server/discover", status=503, headers={"set-cookie": "user=first"})

    def as_user(user):
        return adapter(base_url=stub.url, api_key=user, profile="govern", guardrails=LOOSE).run(
            log(context=user)
        )

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(as_user, [f"{KEY}-{n}" for n in range(16)]))

    assert len(stub.calls()) == 16
    assert all(received.key == received.arguments["context"] for received in stub.calls())
    assert not any("cookie" in request.headers for request in stub.requests)
