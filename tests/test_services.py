"""Each example service, in its own process, through a restart. Only the model is scripted."""

import contextlib
import json
import sys
from pathlib import Path

import httpx2
import pytest

from algenta_contract import Ledger
from algenta_stub import StubServer
from support.openai_endpoint import openai_endpoint
from support.script import RISKY, SAFE, call, simulate
from support.servers import running

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"
SECRETS = {
    "ACME_KEY": "de_test_acme_0123456789",
    "GLOBEX_KEY": "de_test_globex_0123456789",
    "ACME_WEBHOOK_URL": "https://hooks.example/acme?token=A1",
    "GLOBEX_WEBHOOK_URL": "https://hooks.example/globex?token=G1",
    **{f"{user.upper()}_TOKEN": f"token-of-{user}" for user in ("ada", "carol", "bob")},
}


def order(number, variables=SAFE):
    return [
        simulate(variables),
        call("log_decision", chosen_action="restock", run_id=f"run_{number:04}"),
        call("execute_decision", decision_id=f"dec_{number:04}"),
    ]


def query(dataset):
    return call("query_data", dataset_id=dataset, group_by=["region"])


@pytest.fixture
def stub(tmp_path, monkeypatch):
    (sales := tmp_path / "sales.csv").write_text("region,revenue\nnorth,5\n")
    keys = [SECRETS["ACME_KEY"], SECRETS["GLOBEX_KEY"]]
    with StubServer(api_key=keys, datasets={"acme_sales": sales, "globex_sales": sales}) as stub:
        settings = {"ALGENTA_BASE_URL": stub.url, "OPENAI_API_KEY": "none", "HOME": str(tmp_path)}
        for name, value in (SECRETS | settings).items():
            monkeypatch.setenv(name, value)
        yield stub


@pytest.fixture
def serve(stub, tmp_path, monkeypatch):
    """Starts a service with a model's script, and gives a function that posts to it as a user."""

    @contextlib.contextmanager
    def start(program, *arguments, path, script):
        command = [Path(sys.executable).with_name(program), *arguments, "--host", "127.0.0.1"]
        with openai_endpoint(script) as (url, prompts):
            monkeypatch.setenv("OPENAI_BASE_URL", url)
            with running(command, cwd=tmp_path) as port, httpx2.Client(timeout=60) as client:

                def post(user, body, path=path):
                    headers = {"authorization": f"Bearer token-of-{user}"} if user else {}
                    reply = client.post(f"http://127.0.0.1:{port}{path}", json=body, headers=headers)
                    seen = reply.text + json.dumps(prompts)
                    assert [s for s in (*SECRETS.values(), "override_safety") if s in seen] == []
                    return reply

                post.prompts = prompts
                yield post

    return start


def executions(folder):
    entries = Ledger(f"sqlite:///{folder}/ledger.db").find()
    wanted = [entry for entry in entries if entry.tool == "execute_decision"]
    return sorted((e.decision_id, e.outcome, e.user, e.approved_by or e.rejected_by) for e in wanted)


def assert_each_tenant_kept_to_its_own(stub, first_prompt):
    assert "acme_sales" in json.dumps(first_prompt["tools"])
    assert "globex" not in json.dumps(first_prompt["tools"])
    assert [c.arguments["dataset_id"] for c in stub.calls("query_data")] == ["acme_sales"]
    assert [
        (c.arguments["decision_id"], c.arguments["webhook_url"]) for c in stub.calls("execute_decision")
    ] == [
        ("dec_0003", SECRETS["GLOBEX_WEBHOOK_URL"]),
        ("dec_0001", SECRETS["ACME_WEBHOOK_URL"]),
    ]
    keys = [r.headers["authorization"] for r in stub.requests if r.tool == "execute_decision"]
    assert keys == [f"Bearer {SECRETS[f'{tenant}_KEY']}" for tenant in ("GLOBEX", "ACME")]
    assert len(stub.engine.deliveries) == 1


FIRST_SCRIPT = [query("globex_sales"), query("acme_sales"), *order(1), *order(2), *order(3, RISKY)]


def test_hayhooks(serve, stub, tmp_path, monkeypatch):
    monkeypatch.setenv("HAYHOOKS_DURABLE_MODE", "true")
    monkeypatch.setenv("LOGURU_DIAGNOSE", "false")
    command = ("hayhooks", "run", "--pipelines-dir", EXAMPLES / "haystack" / "service")
    question = {"question": "Restock.", "tenant": "GLOBEX", "user": "bob"}

    with serve(*command, path="/orders/run", script=FIRST_SCRIPT) as post:
        assert [post(user, question).status_code for user in (None, "eve")] == [401, 401]
        assert post("ada", {}).status_code == 422
        assert post(None, {}, "/deploy_files").status_code == 404
        *replies, denied = [post(user, question).json()["result"] for user in ("ada", "ada", "bob")]
        first_prompt = post.prompts[0]
    [good], [unwanted] = (reply["pending"] for reply in replies)
    assert "Action:      restock" in replies[0]["text"]
    assert [denial["gate"] for denial in denied["denials"]] == ["confidence"]
    assert stub.engine.deliveries == []

    with serve(*command, path="/orders/run", script=[]) as post:

        def answer(user, **body):
            return post(user, body).json()["result"]

        assert post("ada", {"approve": good}).status_code == 403
        assert answer("bob", approve=good)["receipts"] == []
        answer("bob", reject=good)
        assert answer("carol", approve=good | {"metadata": {"units": 900}})["receipts"] == []
        [receipt] = answer("carol", approve=good)["receipts"]
        assert receipt["execution_status"] == "delivered"
        assert answer("carol", approve=good)["receipts"] == [receipt]
        assert answer("bob", reject=good)["receipts"] == answer("bob", approve=good)["receipts"] == []
        assert "carol rejected it" in answer("carol", reject=unwanted)["text"]

    assert_each_tenant_kept_to_its_own(stub, first_prompt)
    assert executions(tmp_path) == [
        ("dec_0001", "delivered", "ada", "carol"),
        ("dec_0002", "rejected", "ada", "carol"),
        ("dec_0003", "blocked", "bob", None),
    ]


def chunks(reply, kind):
    lines = [line.removeprefix("data: ") for line in reply.text.splitlines() if line.startswith("data: {")]
    return [chunk for chunk in map(json.loads, lines) if chunk["type"] == kind]


def chat(name, *parts):
    """A request of useChat, with the parts of the assistant's message so far."""
    messages = [{"id": "m1", "role": "user", "parts": [{"type": "text", "text": "Restock."}]}]
    messages += [{"id": "m2", "role": "assistant", "parts": parts}] if parts else []
    return {"trigger": "submit-message", "id": name, "messages": messages, "tenant": "GLOBEX"}


def answered(name, reply, approved):
    [shown], [asked] = chunks(reply, "data-algenta-pending"), chunks(reply, "tool-approval-request")
    assert shown["id"] == asked["toolCallId"]
    part = {
        "type": "tool-execute_decision",
        "toolCallId": asked["toolCallId"],
        "state": "approval-responded",
        "input": chunks(reply, "tool-input-available")[-1]["input"],
        "approval": {"id": asked["approvalId"], "approved": approved},
    }
    return chat(name, part, shown)


def test_fastapi_with_the_vercel_protocol(serve, stub, tmp_path):
    command = ("uvicorn", "app:app", "--app-dir", EXAMPLES / "pydantic-ai" / "service")

    with serve(*command, path="/chat", script=FIRST_SCRIPT) as post:
        assert [post(user, chat("c0")).status_code for user in (None, "eve")] == [401, 401]
        good, unwanted, denied = post("ada", chat("c1")), post("ada", chat("c2")), post("bob", chat("c3"))
        first_prompt = post.prompts[0]
    assert "Action:      restock" in chunks(good, "data-algenta-pending")[0]["data"]["text"]
    [denial], [signal] = chunks(denied, "data-algenta-denial"), chunks(denied, "tool-output-denied")
    assert (denial["id"], denial["data"]["gate"]) == (signal["toolCallId"], "confidence")
    assert stub.engine.deliveries == []

    with serve(*command, path="/chat", script=[]) as post:
        for approved in (True, False):
            assert chunks(post("bob", answered("c1", good, approved)), "tool-output-available") == []
        [receipt] = chunks(post("carol", answered("c1", good, True)), "tool-output-available")
        assert receipt["output"]["execution_status"] == "delivered"
        assert chunks(post("ada", answered("c1", good, True)), "tool-output-available") == [receipt]
        assert chunks(post("ada", answered("c2", unwanted, False)), "data-algenta-denial") == []
        assert chunks(post("ada", answered("c2", unwanted, True)), "tool-output-available") == []

    assert_each_tenant_kept_to_its_own(stub, first_prompt)
    assert executions(tmp_path) == [
        ("dec_0001", "delivered", "ada", "carol"),
        ("dec_0002", "rejected", "ada", "ada"),
        ("dec_0003", "blocked", "bob", None),
    ]
