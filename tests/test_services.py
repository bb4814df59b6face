"""Each example service and its receiver, in their own processes. Only the model is scripted."""

import contextlib
import json
import re
import sqlite3
import sys
from pathlib import Path

import httpx2
import jwt
import pytest

from algenta_contract.ops._cli import main as algenta_ops
from algenta_stub import StubServer
from support.openai_endpoint import openai_endpoint
from support.script import KEY, call
from support.servers import running

pytestmark = pytest.mark.processes

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"
SECRETS = {
    "ALGENTA_API_KEY": KEY,
    "ALGENTA_WEBHOOK_SECRET": "0123456789abcdef" * 4,
    **{f"{user.upper()}_TOKEN": f"token-of-{user}" for user in ("ada", "carol", "bob")},
}
# The Caller's metadata, the signature and the webhook's path are for the webhook alone.
PRIVATE = (*SECRETS.values(), "cost_center", "CC-4711", "CC-0815", "order_token", "?hook=", "override_safety")
SMALL, LARGE = ({"sku": "TEA-01", "quantity": quantity} for quantity in (100, 200))
LOSING = {"sku": "MUG-02", "quantity": 80}


def serving(program, *arguments, cwd):
    return running([Path(sys.executable).with_name(program), *arguments, "--host", "127.0.0.1"], cwd=cwd)


class Service:
    """A client of one service. Nothing private may reach it, or the model."""

    def __init__(self, origin, prompts):
        self.origin, self.prompts = origin, prompts

    def send(self, user, path, body=None, key=None, method="POST"):
        headers = {"authorization": f"Bearer token-of-{user}"} | ({"idempotency-key": key} if key else {})
        reply = httpx2.request(method, self.origin + path, json=body, headers=headers, timeout=60)
        seen = reply.text + json.dumps(self.prompts)
        assert [text for text in PRIVATE if text in seen] == []
        return reply

    @staticmethod
    def read(reply):
        return reply.json() if reply.is_success else reply.status_code


class Hayhooks(Service):
    folder = EXAMPLES / "haystack" / "service"
    command = ("hayhooks", "run", "--pipelines-dir", folder)

    def run(self, user, body, key=None):
        reply = self.send(user, "/orders/run", body, key)
        return reply.json()["result"] if reply.is_success else reply.status_code

    def ask(self, user, key=None):
        """The state of the order that the model asked for, and its id or its gate."""
        reply = self.run(user, {"question": "Restock.", "tenant": "globex"}, key)
        [(order_id, status)] = reply["orders"].items()
        return status, reply["denials"][0]["gate"] if reply["denials"] else order_id

    def inbox(self, user):
        return self.run(user, {})

    def answer(self, user, verb, order_id):
        return self.run(user, {verb: order_id})


class Vercel(Service):
    folder = EXAMPLES / "pydantic-ai" / "service"
    command = ("uvicorn", "app:app", "--app-dir", folder)

    def chat(self, user, *parts, key=None):
        """A request of useChat, with the assistant's message so far. Gives the last chunk of each type."""
        messages = [{"id": "m1", "role": "user", "parts": [{"type": "text", "text": "Restock."}]}]
        messages += [{"id": "m2", "role": "assistant", "parts": parts}] if parts else []
        body = {"trigger": "submit-message", "id": f"chat-{user}", "messages": messages, "tenant": "globex"}
        lines = re.findall(r"^data: ({.*)", self.send(user, "/chat", body, key).text, re.MULTILINE)
        return {chunk["type"]: chunk for chunk in map(json.loads, lines)}

    def ask(self, user, key=None):
        chunks = self.chat(user, key=key)
        if pending := chunks.get("data-algenta-pending"):
            return "pending", pending["data"]["id"]
        if denial := chunks.get("data-algenta-denial"):
            return "blocked", denial["data"]["gate"]
        return "delivered", re.search(r"Order (\w+) was placed", chunks["tool-output-available"]["output"])[1]

    def inbox(self, user):
        return self.read(self.send(user, "/orders", method="GET"))

    def answer(self, user, verb, order_id):
        return self.read(self.send(user, f"/orders/{order_id}/{verb}"))


@pytest.fixture
def stub(tmp_path, monkeypatch):
    with StubServer(api_key=KEY, post_webhooks=True) as stub:
        settings = {
            "ALGENTA_BASE_URL": stub.url,
            "ALGENTA_LEDGER_URL": f"sqlite:///{tmp_path}/shared.db",
            "OPENAI_API_KEY": "none",
            "HOME": str(tmp_path),
            "HAYHOOKS_DURABLE_MODE": "true",
            "LOGURU_DIAGNOSE": "false",
        }
        for name, value in (SECRETS | settings).items():
            monkeypatch.setenv(name, value)
        yield stub


@pytest.fixture
def webhook(kind, stub, tmp_path, monkeypatch):
    with serving("uvicorn", "receiver:app", "--app-dir", kind.folder, cwd=tmp_path) as port:
        monkeypatch.setenv("ALGENTA_WEBHOOK_URL", url := f"http://127.0.0.1:{port}/orders?hook=1")
        yield url


@pytest.fixture
def serve(kind, webhook, tmp_path, monkeypatch):
    """Starts the service. Its model makes these calls, and ends its turn at each `None`."""

    @contextlib.contextmanager
    def start(*script):
        calls = [arguments and call("restock", **arguments) for arguments in script]
        with openai_endpoint(calls) as (url, prompts):
            monkeypatch.setenv("OPENAI_BASE_URL", url)
            with serving(*kind.command, cwd=tmp_path) as port:
                yield kind(f"http://127.0.0.1:{port}", prompts)

    return start


def purchases(folder):
    with contextlib.closing(sqlite3.connect(folder / "purchases.db")) as books:
        rows = books.execute("SELECT id, tenant, terms FROM purchases ORDER BY rowid").fetchall()
    return [(order_id, tenant, json.loads(terms)) for order_id, tenant, terms in rows]


def assert_the_receiver_books_only_what_was_signed_and_once(webhook, payload, folder):
    before = purchases(folder)
    claims = jwt.decode(payload["order_token"], options={"verify_signature": False}) | {"order_id": "ord_new"}
    altered = payload | {"order": payload["order"] | {"id": "ord_new"}}
    unsigned = {name: value for name, value in altered.items() if name != "order_token"}
    forged = altered | {"order_token": jwt.encode(claims, "another secret " * 4)}

    codes = [httpx2.post(webhook, json=body).status_code for body in (payload, altered, unsigned, forged)]
    assert (codes, purchases(folder)) == ([200, 200, 401, 401], before)


@pytest.mark.parametrize("kind", [Hayhooks, Vercel])
def test_two_tenants_order_through_a_retry_and_a_restart(serve, stub, webhook, tmp_path, capsys):
    with serve(SMALL, None, SMALL, None, SMALL, None, LARGE, LARGE, LARGE, LOSING) as service:
        status, small = service.ask("ada", key="k1")
        assert service.ask("ada", key="k1") == (status, small) == ("delivered", small)
        _, bobs = service.ask("bob", key="k1")
        status, large = service.ask("ada", key="k2")
        assert service.ask("ada", key="k2") == (status, large) == ("pending", large)
        _, carols = service.ask("carol")
        assert service.ask("bob") == ("blocked", "confidence")
    assert purchases(tmp_path) == [(small, "acme", SMALL), (bobs, "globex", SMALL)]

    with serve(LARGE, None, SMALL, None) as service:
        assert [service.inbox(user) for user in ("eve", "ada", "bob")] == [401, 403, []]
        assert [(o["id"], o["amount"]) for o in service.inbox("carol")] == [(large, 800), (carols, 800)]
        assert service.answer("ada", "approve", large) == 403
        assert service.answer("bob", "approve", large) == service.answer("bob", "reject", large) == 409
        assert service.answer("carol", "approve", carols) == 409
        assert service.answer("carol", "reject", carols) == {"status": "rejected"}
        for verb in ("approve", "approve", "reject"):
            assert service.answer("carol", verb, large) == {"status": "delivered"}
        assert service.ask("ada", key="k2") == ("delivered", large)
        _, again = service.ask("ada", key="k3")

    assert purchases(tmp_path)[2:] == [(large, "acme", LARGE), (again, "acme", SMALL)]
    payloads = [delivery.payload for delivery in stub.engine.deliveries]
    assert [payload["cost_center"] for payload in payloads] == ["CC-4711", "CC-0815", "CC-4711", "CC-4711"]
    assert_the_receiver_books_only_what_was_signed_and_once(webhook, payloads[0], tmp_path)
    audit = (tmp_path / "audit.log").read_text()
    assert re.search(f"outcome=delivered .*{large} .*user=ada request_id=k2 approved_by=carol", audit)
    assert [text for text in PRIVATE[:-1] if text in audit] == []
    assert algenta_ops(["show", large]) == 0
    assert "sending    by carol" in capsys.readouterr().out


@pytest.mark.parametrize("kind", [Vercel])
def test_the_asker_cannot_approve_in_the_chat_and_learns_of_anothers_approval(serve, tmp_path):
    with serve(LARGE) as service:
        asked = service.chat("ada")
        shown, request = asked["data-algenta-pending"], asked["tool-approval-request"]
        part = {
            "type": "tool-restock",
            "toolCallId": request["toolCallId"],
            "state": "approval-responded",
            "input": LARGE,
            "approval": {"id": request["approvalId"], "approved": True},
        }
        for user in ("ada", "bob"):
            assert "tool-output-available" not in service.chat(user, part, shown)
        assert purchases(tmp_path) == []
        assert service.answer("carol", "approve", shown["data"]["id"]) == {"status": "delivered"}
        told = service.chat("ada", part, shown)["tool-output-available"]["output"]

    assert f"Order {shown['data']['id']} was placed." in told
    assert purchases(tmp_path) == [(shown["data"]["id"], "acme", LARGE)]
