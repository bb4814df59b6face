import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from algenta_stub import Engine, StubServer, _webhooks
from algenta_stub._errors import ApiError
from algenta_stub._port import reserved_port


@pytest.fixture
def receiver():
    """A webhook that keeps each body, and answers with the status that `answer()` gives."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            if status := server.answer():
                self.send_response(status)
                self.send_header("location", server.url)
                self.end_headers()

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.bodies, server.answer = f"http://127.0.0.1:{server.server_port}/", [], lambda: 202
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def execute(engine, url, key=None, **more):
    logged = engine.handle("log_decision", {"chosen_action": "buy", "confidence": 0.9, "risk_p5": 5}, key)
    return engine.handle("execute_decision", {"decision_id": logged["id"], "webhook_url": url, **more}, key)


def outcome(receipt):
    return receipt["execution_status"], receipt["response_code"]


def test_nothing_is_posted_unless_asked_for(receiver):
    assert outcome(execute(Engine(), receiver.url)) == ("delivered", 200)
    assert receiver.bodies == []


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_the_webhook_gets_the_plan_with_the_metadata_and_no_proxy_is_used(receiver, monkeypatch, host):
    engine = StubServer(post_webhooks=True).engine
    with reserved_port() as closed:
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{closed}")
        receipt = execute(engine, receiver.url.replace("127.0.0.1", host), metadata={"order": {"id": "é"}})

    assert outcome(receipt) == ("delivered", 202)
    assert receiver.bodies == [engine.deliveries[0].payload]
    assert receiver.bodies[0] == {
        "decision_id": "dec_0001",
        "recommended_action": "buy",
        "confidence": 0.9,
        "expected_value": None,
        "rationale": None,
        "risk": {"p5": 5, "p95": None, "probability_of_loss": None},
        "order": {"id": "é"},
    }


@pytest.mark.parametrize("status", [307, 403, 504, None])
def test_a_redirect_an_error_or_a_hang_up_fails_after_one_post(receiver, status):
    receiver.answer = lambda: status

    assert outcome(execute(Engine(post_webhooks=True), receiver.url)) == ("failed", status)
    assert len(receiver.bodies) == 1


def test_a_timeout_fails_with_no_code(receiver):
    engine, release = Engine(post_webhooks=True), threading.Event()
    receiver.answer = lambda: release.wait(30) and None

    receipt = execute(engine, receiver.url, timeout_seconds=0.2)
    release.set()

    assert outcome(receipt) == ("failed", None)
    assert [delivery.response_code for delivery in engine.deliveries] == [None]


def test_the_webhook_can_call_the_engine_meanwhile(receiver):
    engine = Engine(api_key=["a", "b"], post_webhooks=True)
    engine.handle("update_execution_policy", {"min_confidence": 0.1}, "b")
    receiver.answer = lambda: engine.handle("get_me", {}, "b") and 200

    receipt = execute(engine, receiver.url, key="a")

    assert (outcome(receipt), receipt["policy_snapshot_id"]) == (("delivered", 200), "policy_0.7_10000")


@pytest.mark.parametrize(
    "url",
    [
        "https://hooks.example/x",
        "http://localhost.example/",
        "http://127.0.0.1@hooks.example/",
        "http://192.0.2.1/",
        "http://127.0.0.1:99999/",
        "http://[",
    ],
)
def test_a_webhook_that_is_not_on_loopback_is_refused(monkeypatch, url):
    monkeypatch.setattr(_webhooks, "post", lambda *_: pytest.fail("It would have been posted."))
    engine = Engine(post_webhooks=True)

    with pytest.raises(ApiError, match="posts only to"):
        execute(engine, url)
    assert (engine.deliveries, engine.decisions["dec_0001"]["execution_status"]) == ([], None)
