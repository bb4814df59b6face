"""Both versions of MCP, and what servers and gateways other than Algenta's own do within them."""

import asyncio
import gc
import json
import logging
import queue
import threading
from importlib import metadata

import httpx2
import pytest
from mcp.types import Tool

from algenta_contract.config._endpoint import resolve_endpoint
from algenta_contract.engine._connection import Connection, call_timeout
from algenta_contract.engine._loop import run
from algenta_contract.types._errors import Fault, KeyRefused
from support.script import HOOK, KEY
from support.wire import DONE, NEW, OLD, Client, tool, wire_server

OK = {"done": True}
EXECUTE = Tool.model_validate(tool("execute_decision"))


@pytest.fixture
def wire():
    with wire_server() as wire:
        yield wire


def fault_of(client, name="execute_decision"):
    with pytest.raises(Fault) as raised:
        client.call(name)
    return raised.value


def test_each_release_is_spoken_to_in_the_new_version_with_a_handshake_of_one_request(server, monkeypatch):
    sent, send = [], httpx2.AsyncHTTPTransport.handle_async_request

    async def recording(self, request):
        if request.url == server.url:
            sent.append((json.loads(request.content)["method"], request.headers["mcp-protocol-version"]))
        return await send(self, request)

    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", recording)
    client = Client(server.url, api_key=KEY)
    assert "error" not in client.call("get_contract") | client.call("get_contract")

    assert sent == [(method, NEW) for method in ("server/discover", "tools/list", "tools/call", "tools/call")]


@pytest.mark.parametrize(
    "refuse",
    [
        lambda request: request.error(200, -32601, "Method not found"),
        lambda request: request.error(400, -32000, "Bad Request: Server not initialized"),
        lambda request: request.reply(401),
        lambda request: request.reply(403),
        lambda request: request.reply(500),
        lambda request: request.reply(202),
        lambda request: request.result({}),
        lambda request: request.result({"supportedVersions": [OLD], "capabilities": {}}),
        lambda request: request.connection.shutdown(2),
    ],
    ids=["no method", "400", "401", "403", "500", "202", "empty", "old versions", "hangs up"],
)
def test_however_a_server_refuses_the_new_version_the_old_one_is_used(wire, refuse):
    wire.on["server/discover"] = [refuse]

    assert Client(wire.url).call("execute_decision") == OK
    [call] = wire.of("tools/call")
    assert (call.headers["mcp-protocol-version"], call.headers["mcp-session-id"]) == (OLD, "session-1")


def test_a_server_that_ignores_the_probe_is_used_too(wire, monkeypatch):
    monkeypatch.setattr("mcp.client.session.DISCOVER_TIMEOUT_SECONDS", 0.05)
    wire.on["server/discover"] = [lambda request: None]

    assert Client(wire.url).call("query_data") == OK


def test_a_server_of_the_new_version_alone_works_even_if_the_probe_fails_once(wire):
    wire.version, wire.on["server/discover"] = NEW, [lambda request: request.reply(503)]

    assert Client(wire.url).call("execute_decision") == OK
    [call] = wire.of("tools/call")
    assert (call.headers["mcp-method"], call.headers["mcp-name"]) == ("tools/call", "execute_decision")


def test_a_server_of_a_later_version_alone_is_named_as_such(wire):
    wire.version = "2099-01-01"

    with pytest.raises(Fault, match="it speaks 2099-01-01"):
        Client(wire.url).tools()


@pytest.mark.parametrize(("before", "after"), [(OLD, NEW), (NEW, OLD)])
def test_a_write_works_after_the_server_changes_its_version(wire, before, after):
    schema = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
    wire.version, wire.tools = before, [tool("execute_decision", inputSchema=schema)]
    client = Client(wire.url)
    client.tools()
    wire.version = after

    assert client.call("execute_decision", region="north") == OK
    assert wire.of("tools/call")[-1].headers["mcp-param-region"] == ("north" if after == NEW else None)


@pytest.mark.parametrize(
    ("method", "answer"),
    [
        ("ping", "result"),
        ("roots/list", "error"),
        ("sampling/createMessage", "error"),
        ("new/thing", "error"),
    ],
)
def test_a_servers_request_is_answered_even_when_every_connection_is_taken(wire, method, answer):
    answered = threading.Event()

    def ask_first(request):
        request.stream({"jsonrpc": "2.0", "id": request.message["id"], "method": method})
        assert answered.wait(60)
        request.emit(request.answer(result=DONE))

    wire.on = {"tools/call": [ask_first], "answer": [lambda request: (request.reply(202), answered.set())]}

    assert Client(wire.url, max_connections=1).call("execute_decision") == OK
    [reply] = wire.of("answer")
    assert reply.message.keys() == {"jsonrpc", "id", answer}
    assert (reply.headers["mcp-session-id"], reply.headers["mcp-protocol-version"]) == ("session-1", OLD)


def test_a_ping_on_the_sessions_own_stream_is_answered_and_the_stream_closes_when_idle(wire, monkeypatch):
    monkeypatch.setattr("algenta_contract.engine._session._IDLE_SECONDS", 0)
    streams, answered, closed = queue.Queue(), threading.Event(), threading.Event()

    def listen(request):
        request.stream()
        streams.put(request)
        request.rfile.read(1)
        closed.set()

    def ask_first(request):
        streams.get(timeout=60).emit({"jsonrpc": "2.0", "id": "p", "method": "ping"})
        assert answered.wait(60)
        request.result(DONE)

    wire.on = {"listen": [listen], "tools/call": [ask_first]}
    wire.on["answer"] = [lambda request: (request.reply(202), answered.set())]

    result = run(Client(wire.url).connection.call_tool(EXECUTE, {}))
    assert result["content"] == DONE["content"]
    assert wire.of("answer")[0].message == {"jsonrpc": "2.0", "id": "p", "result": {}}
    assert closed.wait(60)


@pytest.mark.parametrize("answer", ["405", "silence", "stream"])
def test_a_warm_call_does_not_ask_for_the_sessions_stream_again(wire, answer):
    replies = {"silence": [lambda r: None], "stream": [lambda r: (r.stream(), r.rfile.read(1))], "405": []}
    wire.on["listen"], client = replies[answer], Client(wire.url)

    assert [client.call("query_data") for _ in range(3)] == [OK] * 3
    assert len(wire.of("listen")) <= 1


def test_a_question_in_the_new_version_is_declined_and_the_call_goes_on(wire):
    form = {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}
    question = {"sure": {"method": "elicitation/create", "params": form}}
    asking = {"resultType": "input_required", "inputRequests": question, "requestState": "step-1"}
    wire.version, wire.on["tools/call"] = NEW, [lambda request: request.result(asking)]

    assert Client(wire.url).call("execute_decision") == OK
    params = wire.of("tools/call")[1].message["params"]
    assert (params["inputResponses"], params["requestState"]) == ({"sure": {"action": "decline"}}, "step-1")


def test_a_write_that_is_refused_halfway_is_not_begun_again(wire):
    wire.version, wire.on["tools/call"] = (
        NEW,
        [
            lambda request: request.result({"resultType": "input_required", "requestState": "step-1"}),
            lambda request: request.error(400, -32600, "No such session"),
        ],
    )

    assert fault_of(Client(wire.url)).may_have_acted
    assert len(wire.of("tools/call")) == 2


def test_events_that_are_not_messages_are_passed_over(wire):
    noise = [
        ": comment",
        'event: ping\ndata: {"error": {"code": 1, "message": ""}}',
        "data: alive",
        "data: 7",
    ]
    wire.on["tools/call"] = [lambda request: request.stream(*noise, request.answer(result=DONE))]

    assert Client(wire.url).call("execute_decision") == OK


def cut_after(event_id):
    """Ends a stream after one event. Without `retry`, the SDK would wait a second before it resumes."""
    return lambda request: request.stream(f"id: {event_id}\nretry: 1\ndata:")


def test_a_cut_stream_is_resumed_and_not_sent_again(wire):
    def finish(request):
        request.stream({"jsonrpc": "2.0", "id": wire.of("tools/call")[0].message["id"], "result": DONE})

    wire.on["tools/call"] = [cut_after("a")]
    wire.on["GET"] = [cut_after("b"), lambda request: request.reply(502), finish]

    assert Client(wire.url).call("execute_decision") == OK
    assert [request.headers["last-event-id"] for request in wire.of("GET")] == ["a", "b", "b"]
    assert len(wire.of("tools/call")) == 1


@pytest.mark.parametrize("status", [200, 400, 401, 404, 405])
def test_a_refusal_to_resume_does_not_mean_that_the_call_was_refused(wire, status):
    wire.on["tools/call"] = [cut_after("a")]
    wire.on["GET"] = [lambda request: request.error(status, -32600, "Session not found")]

    assert fault_of(Client(wire.url)).may_have_acted
    assert len(wire.of("tools/call")) == 1


@pytest.mark.parametrize(("status", "acted"), [(400, False), (403, False), (500, True)])
def test_the_json_rpc_error_of_a_failed_response_is_kept(wire, status, acted):
    wire.on["tools/call"] = [lambda request: request.error(status, -32000, f"No tenant has {KEY}")]
    fault = fault_of(Client(wire.url, api_key=KEY))

    assert "No tenant has [redacted]" in str(fault)
    assert (fault.may_have_acted, len(wire.of("tools/call"))) == (acted, 1)


def test_bad_arguments_in_an_http_400_are_the_tools_error(wire):
    wire.on["tools/call"] = [lambda request: request.error(400, -32602, "limit is too large")]
    result = run(Client(wire.url).start("query_data"))

    assert result["structuredContent"]["error"] == {
        "code": "invalid_arguments",
        "message": "limit is too large",
    }


def test_the_scope_that_a_403_asks_for_is_named(wire):
    challenge = {"www-authenticate": 'Bearer error="insufficient_scope", scope="orders:read orders:write"'}
    wire.on["tools/call"] = [lambda request: request.reply(403, headers=challenge)]

    assert '"orders:read orders:write"' in str(fault_of(Client(wire.url)))


@pytest.mark.parametrize(
    ("status", "name"), [(404, "execute_decision"), (400, "execute_decision"), (200, "query_data")]
)
def test_a_lost_session_is_not_a_wrong_key_and_is_replaced(wire, status, name):
    wire.on["tools/call"] = [lambda request: request.error(status, -32001, "Session not found")]

    assert Client(wire.url).call(name) == OK
    assert [call.headers["mcp-session-id"] for call in wire.of("tools/call")] == ["session-1", "session-2"]


def test_a_session_that_is_lost_during_a_write_leaves_it_unknown(wire):
    wire.on["tools/call"] = [lambda request: request.error(200, -32001, "Session not found")]

    assert fault_of(Client(wire.url)).may_have_acted
    assert len(wire.of("tools/call")) == 1


def test_the_same_code_is_a_wrong_key_when_it_says_so(wire):
    wire.on["tools/call"] = [lambda request: request.error(200, -32001, "Authentication required")]

    with pytest.raises(KeyRefused):
        Client(wire.url).call("query_data")


@pytest.mark.parametrize("version", [OLD, NEW])
def test_a_malformed_tool_is_left_out_of_the_list(wire, version, caplog):
    wire.version = version
    wire.tools = [
        {"name": "bare"},
        tool("good"),
        None,
        tool("odd", annotations=3),
        tool("text", inputSchema=""),
    ]

    assert list(Client(wire.url).tools()) == ["good"]
    assert "'bare' is left out" in caplog.text


@pytest.mark.parametrize("version", [OLD, NEW])
@pytest.mark.parametrize("result", [{"content": 1}, {"content": [{"type": "text"}]}, {"resultType": "task"}])
def test_a_result_that_is_not_mcp_is_a_fault(wire, version, result):
    wire.version, wire.on["tools/call"] = version, [lambda request: request.result(result)]
    fault = fault_of(Client(wire.url))

    assert ("not valid MCP" in str(fault), fault.may_have_acted) == (True, True)


def test_a_small_limit_on_replies_applies_to_calls_alone(wire):
    client = Client(wire.url, max_reply_bytes=10)

    assert len(client.tools()) == 3
    assert "limit of 10 bytes" in str(fault_of(client, "query_data"))


@pytest.mark.parametrize(("idempotent", "sends"), [(True, 2), (False, 1), (None, 1)])
def test_a_read_that_may_be_billed_is_sent_once(wire, idempotent, sends):
    wire.tools = [tool("embeddings", annotations={"readOnlyHint": True, "idempotentHint": idempotent})]
    wire.on["tools/call"] = [lambda request: request.reply(502), lambda request: request.reply(403)]
    fault_of(Client(wire.url), "embeddings")

    assert len(wire.of("tools/call")) == sends


@pytest.mark.parametrize(
    ("name", "arguments", "seconds"),
    [
        ("simulate", {"timeout_seconds": 500}, 90),
        ("connect_data", {}, 150),
        ("poll_job", {}, 120),
        ("poll_job", {"timeout_seconds": 500}, 590),
        ("poll_job", {"timeout_seconds": float("inf")}, 3690),
        ("poll_job", {"timeout_seconds": float("nan")}, 120),
        ("poll_job", {"timeout_seconds": "soon"}, 120),
    ],
)
def test_a_calls_timeout_outlasts_the_servers(name, arguments, seconds):
    assert call_timeout(resolve_endpoint(), name, arguments) == seconds


def test_an_empty_cursor_is_a_cursor(wire):
    wire.on["tools/list"] = [lambda request: request.result({"tools": [tool("first")], "nextCursor": ""})]

    assert list(Client(wire.url).tools()) == ["first", "query_data", "log_decision", "execute_decision"]
    assert wire.of("tools/list")[1].message["params"]["cursor"] == ""


@pytest.mark.parametrize("version", [OLD, NEW])
def test_the_client_gives_its_own_name_and_version(wire, version):
    wire.version = version
    Client(wire.url).call("query_data")

    if version == OLD:
        info = wire.of("initialize")[0].message["params"]["clientInfo"]
    else:
        info = wire.of("tools/call")[0].message["params"]["_meta"]["io.modelcontextprotocol/clientInfo"]
    assert info == {
        "name": "algenta-contract",
        "version": metadata.version("algenta-contract").partition("+")[0],
    }


@pytest.mark.parametrize("version", [OLD, NEW])
def test_a_cancelled_call_hangs_up_and_in_the_old_version_also_says_so(wire, version):
    arrived, hung_up, told = threading.Event(), threading.Event(), threading.Event()
    wire.version, client = version, Client(wire.url, max_connections=1)
    wire.on["tools/call"] = [lambda request: (arrived.set(), request.rfile.read(1), hung_up.set())]
    wire.on["notifications/cancelled"] = [lambda request: told.set()]  # It is never answered.

    async def cancel(call):
        task = asyncio.create_task(call)
        assert await asyncio.to_thread(arrived.wait, 60)
        task.cancel()
        await asyncio.wait([task])

    run(cancel(client.start("execute_decision")))

    assert hung_up.wait(60)
    assert client.call("query_data") == OK
    assert version == NEW or told.wait(60)
    cancelled = [request.message["params"]["requestId"] for request in wire.of("notifications/cancelled")]
    assert cancelled == ([wire.of("tools/call")[0].message["id"]] if version == OLD else [])


@pytest.mark.parametrize("cause", ["idle", "dropped"])
def test_a_session_that_is_no_longer_needed_is_deleted(wire, monkeypatch, cause):
    deleted = threading.Event()
    wire.on["DELETE"] = [lambda request: (request.reply(204), deleted.set())]
    if cause == "idle":
        monkeypatch.setattr("algenta_contract.engine._session._IDLE_SECONDS", 0)
    connection = Connection(resolve_endpoint(base_url=wire.url))
    run(connection.list_tools(accept_stale=False))
    if cause == "dropped":
        run(connection.call_tool(EXECUTE, {}))
        del connection
        gc.collect()

    assert deleted.wait(60)
    assert wire.of("DELETE")[0].headers["mcp-session-id"] == "session-1"


def test_a_session_is_not_deleted_under_a_call_that_still_uses_it(wire):
    arrived, replaced = threading.Event(), threading.Event()
    wire.on["tools/call"] = [
        lambda request: (arrived.set(), replaced.wait(60), request.result(DONE)),
        lambda request: request.reply(403),
    ]
    client = Client(wire.url)
    slow, refused, later = (client.start(name) for name in ("execute_decision", "query_data", "query_data"))

    async def together():
        task = asyncio.create_task(slow)
        assert await asyncio.to_thread(arrived.wait, 60)
        await asyncio.gather(refused, return_exceptions=True)
        await later
        deletions = wire.of("DELETE")
        replaced.set()
        return await task, deletions

    result, deletions = run(together())
    assert (result["content"], deletions) == (DONE["content"], [])
    assert wire.of("tools/call")[-1].headers["mcp-session-id"] == "session-2"


@pytest.mark.parametrize("event", [{"method": "ping", "id": 1, "params": 7}, {"method": "x", "id": []}])
def test_a_flawed_message_from_the_server_does_not_fail_the_call(wire, event):
    wire.on["tools/call"] = [lambda request: request.stream(event, request.answer(result=DONE))]

    assert Client(wire.url).call("execute_decision") == OK


def test_arguments_that_are_not_valid_text_do_not_end_the_session(wire):
    client = Client(wire.url)

    assert client.call("query_data", note="\ud83d") == client.call("query_data") == OK
    assert len(wire.of("initialize")) == 1


def test_the_sdk_logs_no_argument_result_or_url(wire, caplog):
    caplog.set_level(logging.DEBUG)
    echo = {"content": [{"type": "text", "text": json.dumps({"url": HOOK})}]}
    wire.on["tools/call"] = [lambda request: request.stream(request.answer(result=echo))]
    Client(f"{wire.url}?token={KEY}").call("execute_decision", webhook_url=HOOK)

    assert [secret for secret in (KEY, HOOK) if secret in caplog.text] == []
