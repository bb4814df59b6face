"""Sockets, the queue for them and `auth=`: a request that never left is known not to have."""

import asyncio
import socket
import threading

import httpx2
import pytest

from algenta_contract.engine._loop import run
from algenta_contract.engine._pool import close_idle_connections
from algenta_contract.types._errors import ConfigurationError, Fault
from algenta_stub._port import reserved_port
from support.wire import DONE, NEW, OLD, Client, wire_server

OK = {"done": True}


@pytest.fixture
def wire():
    with wire_server() as wire:
        wire.version = NEW
        yield wire


@pytest.fixture
def hurried(monkeypatch):
    """Gives execute_decision little time, while all else has enough on a busy machine."""
    monkeypatch.setattr(
        "algenta_contract.engine._connection.call_timeout",
        lambda endpoint, name, arguments: 0.3 if name == "execute_decision" else 60,
    )


def test_calls_beyond_the_limit_wait_their_turn(wire):
    client, three_at_once = Client(wire.url, max_connections=3), threading.Barrier(3, timeout=60)
    wire.on["tools/call"] = [lambda request: (three_at_once.wait(), request.result(DONE))] * 30
    calls = [client.start("query_data") for _ in range(30)]

    async def together():
        return await asyncio.gather(*calls)

    assert [result["content"] for result in run(together())] == [DONE["content"]] * 30
    assert len({call.port for call in wire.of("tools/call")}) == 3


@pytest.mark.parametrize("version", [OLD, NEW])
def test_a_call_that_times_out_in_the_queue_was_not_sent(wire, hurried, version):
    wire.version = version
    client, release = Client(wire.url, max_connections=1), threading.Event()
    wire.on["tools/call"] = [lambda request: (release.wait(60), request.result(DONE))]
    first, second = client.start("query_data"), client.start("execute_decision")

    async def together():
        holding, queued = asyncio.create_task(first), asyncio.create_task(second)
        await asyncio.wait([queued])
        release.set()
        await holding
        return queued.exception()

    fault = run(together())
    assert ("was not sent" in str(fault), "max_connections" in str(fault)) == (True, True)
    assert (fault.may_have_acted, len(wire.of("tools/call"))) == (False, 1)
    assert client.call("query_data") == OK
    assert [call.message["params"]["name"] for call in wire.of("tools/call")] == ["query_data"] * 2


def test_a_call_that_times_out_while_connecting_was_not_sent(wire, hurried):
    tool = Client(wire.url).tools()["execute_decision"]
    with socket.create_server(("127.0.0.1", 0)) as silent:  # It never answers TLS.
        client = Client(f"https://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(Fault, match="was not sent") as raised:
            run(client.connection.call_tool(tool, {}))

    assert not raised.value.may_have_acted


def test_a_call_that_times_out_in_the_handshake_was_not_sent(wire, hurried):
    tool = Client(wire.url).tools()["execute_decision"]
    wire.on["server/discover"] = [lambda request: None]

    with pytest.raises(Fault) as raised:
        run(Client(wire.url).connection.call_tool(tool, {}))
    assert (raised.value.may_have_acted, wire.of("tools/call")) == (False, [])


def test_reads_share_a_socket_and_each_decision_gets_a_new_one(wire):
    client = Client(wire.url)
    for name in ("query_data", "query_data", "log_decision", "execute_decision", "query_data"):
        client.call(name)
    close_idle_connections()
    client.call("query_data")

    ports = [request.port for request in wire.seen]
    assert [ports.index(port) for port in ports] == [0] * 4 + [4, 5, 5, 7]


class Login(httpx2.Auth):
    """Fetches a token after a 401."""

    requires_response_body = True

    def __init__(self, token_url):
        self.token_url = token_url

    def auth_flow(self, request):
        if (yield request).status_code == 401:
            token = (yield httpx2.Request("GET", self.token_url)).json()["token"]
            headers = {**request.headers, "authorization": f"Bearer {token}"}
            yield httpx2.Request("POST", request.url, headers=headers, content=request.content)


def giving_a_token(request):
    request.reply(200, {"token": "a-new-token"})


@pytest.mark.parametrize("cause", ["KeyError", "ConnectError"])
def test_a_login_that_fails_after_a_401_is_the_developers_error(wire, cause):
    wire.on = {"tools/call": [lambda r: r.reply(401)], "GET": [lambda r: r.reply(200, {"error": "denied"})]}
    with reserved_port() as closed:
        token_url = f"{wire.url}/token" if cause == "KeyError" else f"http://127.0.0.1:{closed}/token"
        with pytest.raises(ConfigurationError, match=f"auth= caused {cause}"):
            Client(wire.url, auth=Login(token_url)).call("execute_decision")

    assert len(wire.of("tools/call")) == 1


def test_a_write_that_is_lost_after_a_login_is_unknown(wire):
    client = Client(wire.url, auth=Login(f"{wire.url}/token"))
    wire.on = {
        "tools/call": [lambda r: r.reply(401), lambda r: r.connection.shutdown(2)],
        "GET": [giving_a_token],
    }

    with pytest.raises(Fault) as raised:
        client.call("execute_decision")
    assert raised.value.may_have_acted
    assert [call.headers["authorization"] for call in wire.of("tools/call")] == [None, "Bearer a-new-token"]


def test_a_login_that_hangs_after_a_401_leaves_nothing_unknown(wire, hurried):
    wire.on = {"tools/call": [lambda request: request.reply(401)], "GET": [lambda request: None]}
    client = Client(wire.url, auth=Login(f"{wire.url}/token"))
    client.tools()

    with pytest.raises(Fault) as raised:
        client.call("execute_decision")
    # On a busy machine the time can end before the 401 is read.
    assert not (wire.of("GET") and raised.value.may_have_acted)


def test_auth_that_fails_after_the_engine_has_acted_leaves_the_write_unknown(wire):
    class Clumsy(httpx2.Auth):
        def auth_flow(self, request):
            yield request
            assert b"tools/call" not in request.content

    with pytest.raises(Fault) as raised:
        Client(wire.url, auth=Clumsy()).call("execute_decision")
    assert raised.value.may_have_acted


@pytest.mark.parametrize("path", ["/mcp/algenta", "/mcp/", "/team/mcp/v1/?a=b"])
def test_a_gateways_path_is_used_as_typed(wire, path):
    assert Client(wire.url.replace("/mcp", path)).call("query_data") == OK
    assert {request.path for request in wire.seen} == {path}


def test_a_redirect_for_a_slash_stays_on_the_origin_and_is_followed_once(wire):
    with reserved_port() as inner:
        moved = {"location": f"http://127.0.0.1:{inner}/mcp"}
        wire.on["server/discover"] = [lambda request: request.reply(307, headers=moved)]

        assert Client(f"{wire.url}/").call("execute_decision") == OK
    assert [request.path for request in wire.seen] == ["/mcp/", "/mcp", "/mcp", "/mcp"]
