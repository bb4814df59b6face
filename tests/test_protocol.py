"""Both versions of MCP, and what servers and gateways other than Algenta's own do within them."""

import gc
import queue
import threading

import pytest

from algenta_contract.engine import call_timeout, resolve_endpoint, run
from algenta_contract.engine._connection import Connection
from algenta_contract.engine._dispatcher import HttpDispatcher
from algenta_contract.types._errors import Fault, KeyRefused
from support.script import KEY
from support.wire import DONE, NEW, OLD, Client, tool, wire_server

OK = {"done": True}


@pytest.fixture
def wire():
    with wire_server() as wire:
        yield wire


def fault_of(client, name="execute_decision"):
    with pytest.raises(Fault) as raised:
        client.call(name)
    return raised.value


def test_each_release_is_spoken_to_in_the_new_version_with_a_handshake_of_one_request(server, monkeypatch):
    sent, post = [], HttpDispatcher._post

    def recording(self, message, headers):
        sent.append((message["method"], headers.get("mcp-protocol-version")))
        return post(self, message, headers)

    monkeypatch.setattr(HttpDispatcher, "_post", recording)
    client = Client(server.url, api_key=KEY)
    assert "error" not in client.call("get_contract") | client.call("get_contract")

    assert sent == [(method, NEW) for method in ("server/discover", "tools/list", "tools/call", "tools/call")]
    assert run(client.connection.server()).info.name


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
    monkeypatch.setattr("algenta_contract.engine._listener._OPENING_SECONDS", 60)
    monkeypatch.setattr("algenta_contract.engine._listener.IDLE_SECONDS", 0)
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

    assert Client(wire.url, max_connections=50).call("execute_decision") == OK
    assert wire.of("answer")[0].message == {"jsonrpc": "2.0", "id": "p", "result": {}}
    assert closed.wait(60)


@pytest.mark.parametrize("answer", ["405", "silence", "stream"])
def test_a_warm_call_does_not_ask_for_the_sessions_stream_again(wire, monkeypatch, answer):
    monkeypatch.setattr("algenta_contract.engine._listener._OPENING_SECONDS", 0.2)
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


def test_a_cut_stream_is_resumed_and_not_sent_again(wire):
    def finish(request):
        request.stream({"jsonrpc": "2.0", "id": wire.of("tools/call")[0].message["id"], "result": DONE})

    wire.on["tools/call"] = [lambda request: request.stream("id: a\ndata:")]
    wire.on["GET"] = [
        lambda request: request.stream("id: b\ndata:"),
        lambda request: request.reply(502),
        finish,
    ]

    assert Client(wire.url).call("execute_decision") == OK
    assert [request.headers["last-event-id"] for request in wire.of("GET")] == ["a", "b", "b"]
    assert len(wire.of("tools/call")) == 1


@pytest.mark.parametrize("status", [200, 400, 401, 404, 405])
def test_a_refusal_to_resume_does_not_mean_that_the_call_was_refused(wire, status):
    wire.on["tools/call"] = [lambda request: request.stream("id: a\ndata:")]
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


def test_we_rely_on_the_sdks_provisional_dispatcher_lifecycle(wire, monkeypatch):
    """`ClientSession` starts `run()` with its handlers on entry, and cancels it on exit."""
    events, real = queue.Queue(), HttpDispatcher.run

    async def recording(self, *handlers, task_status):
        events.put([callable(handler) for handler in handlers])
        try:
            await real(self, *handlers, task_status=task_status)
        finally:
            events.put("ended")

    monkeypatch.setattr(HttpDispatcher, "run", recording)
    connection = Connection(resolve_endpoint(base_url=wire.url))
    run(connection.server())
    assert (events.get_nowait(), events.empty()) == ([True] * 3, True)

    del connection
    run(Connection(resolve_endpoint(base_url=wire.url)).list_tools(accept_stale=False))
    gc.collect()
    assert "ended" in [events.get(timeout=60) for _ in range(3)]
