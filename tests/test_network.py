"""TLS, proxies, redirects, and keeping the key out of every text."""

import logging
import math
import os
import sys
import traceback

import httpx2
import pytest
import trustme

from algenta_contract.engine._proxies import proxy_for
from algenta_contract.types._errors import ConfigurationError, Fault
from algenta_stub import StubServer
from algenta_stub._port import reserved_port
from support.script import KEY, call, simulate, text_result
from support.tunnel import tunnel_to
from support.wire import Client

READ = call("get_contract")
REMOTE = "engine.invalid"  # Only ever named to a proxy on loopback.


@pytest.fixture
def environment(monkeypatch):
    """Sets variables, in an environment that has no others about proxies."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return lambda variables: [monkeypatch.setenv(name, str(value)) for name, value in variables.items()]


@pytest.fixture
def tls_stub(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1", REMOTE).private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "server.pem"
    )
    with StubServer(certificate=tmp_path / "server.pem") as stub:
        yield stub


def test_a_private_ca_fails_with_advice_and_works_with_it(adapter, tls_stub, tmp_path, monkeypatch):
    driver = adapter(base_url=tls_stub.url)
    with pytest.raises(adapter.connection_error, match=f"TLS failed with {tls_stub.url}.*SSL_CERT_FILE"):
        driver.run(READ)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))

    assert driver.run(READ).signals == ["ok"]


def test_a_missing_ca_file_is_named(adapter, tls_stub, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))

    with pytest.raises(adapter.setup_error, match="SSL_CERT_FILE"):
        adapter(base_url=tls_stub.url).run()


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "all_proxy"])
def test_loopback_never_uses_a_proxy(on_stub, algenta_stub, environment, variable):
    environment({variable: algenta_stub.origin})

    assert on_stub().run(READ).signals == ["ok"]
    assert algenta_stub.requests == []


@pytest.mark.parametrize(
    ("host", "no_proxy", "proxied"),
    [
        *((host, "", False) for host in ("localhost", "App.Localhost.", "127.8.9.1", "[::1]", "0.0.0.0")),
        ("[::ffff:127.0.0.1]", "", False),
        ("localhost.example", "", True),
        ("engine.example", "", True),
        ("engine.example.", "other,", True),
        ("engine.example", "other, *", False),
        ("a.engine.example", "Engine.example", False),
        ("a.engine.example", "*.engine.example", False),
        ("myengine.example", "engine.example", True),
        ("engine.example:8000", "engine.example:8000", False),
        ("engine.example:8000", "engine.example:80", True),
        ("engine.example", "http://engine.example", False),
        ("engine.example", "https://engine.example", True),
        ("192.0.2.7", "192.0.2.0/24", False),
        ("192.0.2.7", "192.0.2.8,::1", True),
        ("[2001:db8::1]", "[2001:db8::1]", False),
    ],
)
def test_which_hosts_are_exempt_even_from_a_proxy_that_cannot_work(environment, host, no_proxy, proxied):
    environment({"ALL_PROXY": "socks4://127.0.0.1:1", "NO_PROXY": no_proxy})

    assert bool(proxy_for(httpx2.URL(f"http://{host}/mcp"))) is proxied


@pytest.mark.parametrize("status", [403, 407, 502])
def test_a_proxys_answer_names_the_variable_and_does_not_blame_the_engine(adapter, stub, environment, status):
    stub.faults.answer(lambda request: True, status=status, times=math.inf)
    environment({"HTTP_PROXY": stub.origin})

    with pytest.raises(adapter.connection_error, match=f"{status}.*proxy in HTTP_PROXY") as raised:
        adapter(base_url=f"http://{REMOTE}").run()
    assert "The engine" not in str(raised.value)
    assert stub.requests[0].headers["host"] == REMOTE


@pytest.mark.parametrize(
    ("scheme", "error", "words"),
    [
        ("http", Fault, "Could not connect to the proxy.*all_proxy"),
        ("socks4", ConfigurationError, "all_proxy has no valid"),
        ("socks5", ConfigurationError, r"all_proxy is a SOCKS proxy. Install httpx2\[socks\]"),
    ],
)
def test_a_proxy_that_cannot_be_used_is_named_without_its_login(
    environment, monkeypatch, scheme, error, words
):
    monkeypatch.setitem(sys.modules, "socksio", None)
    with reserved_port() as closed:
        environment({"all_proxy": f"{scheme}://ada:{KEY}@127.0.0.1:{closed}"})
        with pytest.raises(error, match=words) as raised:
            Client(f"http://{REMOTE}").tools()

    assert "engine running" not in str(raised.value)
    assert KEY not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(("variable", "scheme"), [("https_proxy", "http"), ("ALL_PROXY", "socks5")])
def test_https_goes_through_a_tunnel_that_cannot_read_the_key(
    adapter, tls_stub, tmp_path, environment, variable, scheme
):
    with tunnel_to(tls_stub.port, scheme) as (proxy, sent):
        environment({variable: proxy, "SSL_CERT_FILE": tmp_path / "ca.pem"})
        headers = {"Host": f"127.0.0.1:{tls_stub.port}"}
        run = adapter(base_url=f"https://{REMOTE}", api_key=KEY, headers=headers).run(READ)

    assert (run.signals, tls_stub.calls()[0].key) == (["ok"], KEY)
    assert REMOTE.encode() in sent[:30]
    assert KEY.encode() not in sent


@pytest.mark.parametrize("status", [302, 307, 308])
def test_the_key_never_follows_a_redirect_to_another_origin(on_stub, stub, algenta_stub, status):
    stub.faults.answer(status=status, headers={"location": algenta_stub.url})
    run = on_stub().run(simulate())

    assert f"redirects to {algenta_stub.origin}" in run.last.text
    assert algenta_stub.requests == []


def test_a_redirect_within_the_origin_is_followed(on_stub, stub):
    stub.faults.answer(status=307, headers={"location": "/mcp?moved=1"})

    assert on_stub().run(simulate()).signals == ["ok"]
    assert (stub.requests[-1].target, len(stub.calls())) == ("/mcp?moved=1", 1)


def test_no_secret_reaches_a_log_an_error_a_repr_or_the_model(adapter, stub, caplog):
    caplog.set_level(logging.WARNING, "uvicorn.access")  # The stub's log, not the adapter's.
    caplog.set_level(logging.DEBUG)
    secrets = [KEY, "hunter2-password", "query-secret-value", "header-secret-value"]
    url = f"http://ada:{secrets[1]}@127.0.0.1:{stub.port}/mcp?token={secrets[2]}"
    driver = adapter(base_url=url, api_key=KEY, headers={"X-Gateway-Token": secrets[3]})
    echo = " ".join(secrets)
    stub.faults.answer_result(
        "get_contract", result=text_result({"error": {"code": "x", "message": echo}}, True)
    )
    stub.faults.answer_result("get_contract", result=text_result({"seen": echo}))
    stub.faults.answer("get_contract", status=404, body=echo)
    run = driver.run(READ, READ, READ, READ)
    stub.faults.lose_reply(lambda request: True, times=math.inf)
    with pytest.raises(adapter.connection_error) as raised:
        adapter(base_url=url, api_key=f"{KEY}2").run()

    assert run.signals == ["error", "ok", "error", "ok"]
    assert stub.requests[0].target == f"/mcp?token={secrets[2]}"
    texts = f"{caplog.text} {run.results} {driver.toolset!r} {traceback.format_exception(raised.value)}"
    assert [secret for secret in secrets if secret in texts] == []
