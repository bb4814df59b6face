import httpx2
import pytest

from algenta_stub import Policy, StubServer

SCENARIO = {"runs": 100, "scenario": {"variables": {"revenue": {"low": 1, "high": 2}}}}
HOOK = {"webhook_url": "https://hooks.example/x"}


@pytest.fixture
def algenta_stub():
    with StubServer(api_key=["one", "two"], policy=Policy(min_confidence=0.9)) as stub:
        yield stub


@pytest.fixture(params=[("one", "two"), ("two", "one")])
def clients(request, algenta_stub):
    base = {"base_url": f"{algenta_stub.origin}/v1", "verify": False}
    mine, theirs = (httpx2.Client(headers={"x-api-key": key}, **base) for key in request.param)
    with mine, theirs:
        yield mine, theirs


def log(client):
    return client.post("/decisions", json={"chosen_action": "x", "confidence": 0.8}).json()["id"]


def test_a_key_cannot_reach_anothers_records(clients, algenta_stub):
    mine, theirs = clients
    ids, run = [log(mine), log(theirs)], mine.post("/simulate", json=SCENARIO).json()["run_id"]
    path = f"/decisions/{ids[0]}"

    replies = [
        theirs.get(f"/runs/{run}"),
        theirs.get(path),
        theirs.post(f"{path}/execute", json=HOOK),
        theirs.patch(f"{path}/outcome", json={"actual_outcome": 1}),
    ]
    assert {reply.status_code for reply in replies} == {404}
    assert theirs.delete(path).json() == {"already_absent": True}
    assert [[d["id"] for d in client.get("/decisions").json()["decisions"]] for client in clients] == [
        ids[:1],
        ids[1:],
    ]
    assert list(algenta_stub.engine.decisions) == ids == ["dec_0001", "dec_0002"]
    assert mine.get(f"/runs/{run}").status_code == 200


def test_a_key_loosens_only_its_own_gates(clients):
    clients[0].patch("/execution/policy", json={"min_confidence": 0.5})

    assert [c.post(f"/decisions/{log(c)}/execute", json=HOOK).status_code for c in clients] == [200, 409]


def test_a_deleted_decisions_id_is_not_used_again(clients):
    mine, _ = clients
    mine.delete(f"/decisions/{log(mine)}")

    assert (mine.get("/decisions/dec_0001").status_code, log(mine)) == (404, "dec_0002")
