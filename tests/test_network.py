"""TLS, proxies, redirects, and keeping the key out of every text."""

import logging
import math
import traceback

import pytest
import trustme

from algenta_stub import StubServer
from support.script import KEY, call, log, text_result
from support.tunnel import tunnel_to

READ = call("get_contract")


@pytest.fixture
def tls_stub(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    with StubServer(certificate=tmp_path / "server.pem") as stub:
        yield stub


def test_a_private_ca_fails_with_its_cure_and_works_with_it(adapter, tls_stub, tmp_path, monkeypatch):
    driver = adapter(base_url=tls_stub.url)
    with pytest.raises(adapter.connection_error, match=f"TLS failed with {tls_stub.url}.*SSL_CERT_FILE"):
        driver.run(READ)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))

    assert driver.run(READ).signals == ["ok"]


def test_a_missing_ca_file_is_named(adapter, tls_stub, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))

    with pytest.raises(adapter.setup_error, match="SSL_CERT_FILE"):
        adapter(base_url=tls_stub.url).run()


def test_proxy_variables_are_honoured(on_stub, adapter, stub, algenta_stub, monkeypatch):
    proxy = algenta_stub
    proxy.faults.answer("initialize", status=407)
    monkeypatch.setenv("http_proxy", proxy.origin)
    assert on_stub().run(READ).signals == ["ok"]
    assert proxy.requests == []

    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(adapter.connection_error, match="407"):
        on_stub(api_key="another").run()
    assert proxy.requests[0].headers["host"] == f"127.0.0.1:{stub.port}"


def test_https_goes_through_a_proxys_tunnel_that_cannot_read_the_key(
    adapter, tls_stub, tmp_path, monkeypatch
):
    with tunnel_to(tls_stub.port) as (proxy, sent):
        for name, value in {
            "https_proxy": proxy,
            "no_proxy": "",
            "SSL_CERT_FILE": tmp_path / "ca.pem",
        }.items():
            monkeypatch.setenv(name, str(value))
        run = adapter(base_url=tls_stub.url, api_key=KEY).run(READ)

    assert (run.signals, tls_stub.calls()[0].key) == (["ok"], KEY)
    assert sent.startswith(f"CONNECT 127.0.0.1:{tls_stub.port} ".encode())
    assert KEY.encode() not in sent


@pytest.mark.parametrize("status", [302, 307, 308])
def test_the_key_never_follows_a_redirect_to_another_origin(on_stub, stub, algenta_stub, status):
    stub.faults.answer(status=status, headers={"location": algenta_stub.url})
    run = on_stub().run(log())

    assert f"redirects to {algenta_stub.origin}" in run.last.text
    assert algenta_stub.requests == []


def test_a_redirect_within_the_origin_is_followed(on_stub, stub):
    stub.faults.answer(status=307, headers={"location": "/mcp?moved=1"})

    assert on_stub().run(log()).signals == ["ok"]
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
    stub.faults.lose_reply("initialize", times=math.inf)
    with pytest.raises(adapter.connection_error) as raised:
        adapter(base_url=url, api_key=f"{KEY}2").run()

    assert run.signals == ["error", "ok", "error", "ok"]
    assert stub.requests[0].target == f"/mcp?token={secrets[2]}"
    texts = f"{caplog.text} {run.results} {driver.toolset!r} {traceback.format_exception(raised.value)}"
    assert [secret for secret in secrets if secret in texts] == []
