import httpx2
import pytest

from algenta_stub import Engine, Policy, StubServer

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


def org_of(engine, key):
    return engine.handle("get_me", {}, key)["org"]["id"]


def test_keys_in_one_organisation_share_decisions_and_the_policy():
    engine = Engine(api_key=["a", ["b", "b2"]])
    engine.add_key("b3", same_as="b2")
    engine.add_key("c")
    decision = {"decision_id": engine.handle("log_decision", {"chosen_action": "x"}, "b")["id"]}
    engine.handle("update_execution_policy", {"min_confidence": 0.1}, "b")

    for key, shares in {"a": False, "b2": True, "b3": True, "c": False}.items():
        assert (org_of(engine, key) == org_of(engine, "b")) is shares
        assert engine.call_tool("get_decision", decision, key)["isError"] is not shares
        assert engine.handle("get_execution_policy", {}, key)["min_confidence"] == (0.1 if shares else 0.7)


def test_each_engine_has_new_organisations_and_one_without_keys_has_one():
    first, second = Engine(), Engine()

    assert org_of(first, None) == org_of(first, "any") != org_of(second, None)
    assert org_of(Engine(api_key="a"), "a") != org_of(Engine(api_key="a"), "a")


@pytest.mark.parametrize(
    ("key", "same_as", "cause"), [("", None, "empty"), ("c", "x", "not a key"), ("a", "b", "another")]
)
def test_a_key_that_cannot_be_added_is_refused(key, same_as, cause):
    with pytest.raises(ValueError, match=cause):
        Engine(api_key=["a", "b"]).add_key(key, same_as=same_as)


def test_get_me_counts_only_when_named(clients, algenta_stub):
    algenta_stub.faults.answer(status=502)

    assert clients[0].get("/me").json()["org"]["id"] != clients[1].get("/me").json()["org"]["id"]
    assert (len(algenta_stub.calls()), len(algenta_stub.calls("get_me"))) == (0, 2)
