"""One toolset serves many callers, each within its own limits."""

import asyncio
import json
from dataclasses import replace

import pytest

from algenta_contract import TOOL_PROFILES, Caller, ConfigurationError, Guardrails
from algenta_stub import StubServer
from support.script import (
    HOOK,
    KEY,
    call,
    decide,
    execute,
    execute_id,
    hide_records,
    log,
    log_run,
    logged,
    order_of,
    simulate,
)

WEBHOOKS = {"orders": f"{HOOK}/a", "refunds": f"{HOOK}/b"}


def tenant(name, **guardrails):
    own = Guardrails(webhook_url=f"{HOOK}/{name}-token", **guardrails)
    return Caller(
        user=name, request_id=f"{name}-1", api_key=f"{KEY}-{name}", guardrails=own, metadata={"tenant": name}
    )


def test_concurrent_callers_each_have_their_own_key_webhook_and_record(adapter):
    names = [f"user{n}" for n in range(6)]
    with StubServer(api_key=[KEY, *(f"{KEY}-{name}" for name in names)]) as stub:
        driver = adapter(base_url=stub.url, api_key=KEY, profile="execute")

        async def everyone():
            return await asyncio.gather(
                *(driver.run_async(*decide(), call("get_contract"), caller=tenant(n)) for n in names)
            )

        runs = asyncio.run(everyone())

    sent = {
        c.key: (c.arguments["webhook_url"], c.arguments["metadata"]) for c in stub.calls("execute_decision")
    }
    assert sent == {f"{KEY}-{name}": (f"{HOOK}/{name}-token", {"tenant": name}) for name in names}
    assert KEY not in {received.key for received in stub.calls()}
    assert [entry.request_id for entry in driver.toolset.ledger.find(user="user2")] == ["user2-1"] * 3
    assert [word for word in (KEY, "-token", "tenant") if word in str([run.results for run in runs])] == []


def test_one_callers_simulation_is_no_evidence_for_another(guarded, stub):
    for name in ("ada", "bob"):
        stub.engine.add_key(f"{KEY}-{name}")
    driver = guarded()
    driver.run(simulate(), caller=tenant("ada"))

    assert driver.run(log(run_id="run_0001"), caller=tenant("bob")).signals == ["error"]
    assert driver.run(log(run_id="run_0001"), caller=tenant("ada")).signals == ["ok"]


@pytest.mark.parametrize("key", [None, "", " "])
def test_a_failed_lookup_never_borrows_the_services_key(key):
    with pytest.raises(ConfigurationError, match="no key"):
        Caller(api_key=key)


def test_a_setting_of_a_caller_replaces_the_toolsets_but_widen_no_profile(guarded):
    caller = Caller(guardrails=Guardrails(exclude_tools=["recommend"], include_tools="*"))
    run = guarded(profile="observe", exclude_tools=["simulate"]).run(simulate(), caller=caller)

    assert (run.offered.keys(), run.signals) == (TOOL_PROFILES["observe"] - {"recommend"}, ["ok"])


def test_a_model_cannot_forge_or_suppress_the_caller(guarded, stub):
    stub.engine.api_key = None
    caller = tenant("ada", metadata_schema={"properties": {"tenant": {"type": "string"}}})
    forged = [
        call("get_contract", **{name: {}})
        for name in ("algenta", "hook_context", "algenta_callers", "caller")
    ]
    guarded().run(forged, *decide(metadata={"tenant": "bob"}), caller=caller)

    assert {received.key for received in stub.calls()} == {f"{KEY}-ada"}
    assert stub.engine.deliveries[0].metadata == {"tenant": "ada"}


def test_a_callers_reads_in_one_step_run_at_once(guarded, stub):
    held = stub.faults.delay_reply("get_contract", seconds=30)
    stub.faults.lose_reply(lambda request: request.tool == "query_data" and held.release.set())
    run = guarded(timeout=20).run(
        [call("get_contract"), call("query_data", dataset_id="sales")], caller=Caller(user="ada")
    )

    assert run.signals == ["ok", "ok"]


@pytest.fixture
def two_datasets(tmp_path):
    for name in ("mine", "theirs"):
        (tmp_path / name).with_suffix(".csv").write_text(f"{name}_region,amount\nnorth,1\n")
    with StubServer(
        datasets={name: (tmp_path / name).with_suffix(".csv") for name in ("mine", "theirs")}
    ) as stub:
        yield stub


def test_datasets_fence_every_way_of_naming_data_and_what_the_model_is_told(adapter, two_datasets):
    def batch(request, **defaults):
        return call("query_batch", queries=[{"key": "a", "request": request}], defaults=defaults)

    ways = [{"dataset_id": "theirs"}]
    ways += [{"sources": [{key: "theirs"}]} for key in ("dataset_id", "source_id", "table", "name")]
    ways += [{"dataset_id": "mine", "sources": [{"table": "theirs", "csv": "a\n1"}]}]
    outside = [
        *(call("query_data", **way) for way in ways),
        *map(batch, ways),
        batch({}),
        batch({}, dataset_id="theirs"),
    ]
    outside += [call("get_data_schema", dataset_id="theirs"), call("list_data")]
    inside = [call("query_data"), batch({}, dataset_id="mine"), call("get_contract")]
    driver = adapter(base_url=two_datasets.url, profile="full")
    run = driver.run(*outside, *inside, caller=Caller(guardrails=Guardrails(datasets=["mine"])))

    assert run.signals == ["error"] * len(outside) + ["ok"] * len(inside)
    assert [received.tool for received in two_datasets.calls()] == [
        "query_data",
        "query_batch",
        "get_contract",
    ]
    assert "mine_region" in json.dumps(run.offered)
    assert "theirs" not in json.dumps(run.offered) + run.last.text


@pytest.mark.parametrize("server", ["1.0.41"], indirect=True)
def test_with_datasets_full_withholds_what_the_fence_cannot_follow(by_default):
    offered = by_default(profile="full", guardrails=Guardrails(datasets=["sales"])).run().offered

    assert offered.keys() > TOOL_PROFILES["execute"] | {"query_batch", "get_decision"}
    assert not offered.keys() & {
        "query_sql_report",
        "list_data",
        "list_sources",
        "browse_connector",
        "create_agent_run",
    }


def test_the_model_picks_a_destination_by_name(guarded, stub, monkeypatch):
    monkeypatch.setenv("REFUNDS", WEBHOOKS["refunds"])
    caller = Caller(
        guardrails=Guardrails(webhooks={"orders": WEBHOOKS["orders"]}, webhooks_env={"refunds": "REFUNDS"})
    )
    tries = [execute(webhook_url=None, destination=name) for name in (None, "payroll", "refunds")]
    driver = guarded()
    run = driver.run(simulate(), log_run(), execute(destination="orders"), *tries, caller=caller)

    assert run.signals[2:] == ["error", "error", "error", "ok"]
    assert run.offered["execute_decision"]["parameters"]["properties"]["destination"]["enum"] == list(
        WEBHOOKS
    )
    assert [delivery.webhook_url for delivery in stub.engine.deliveries] == [WEBHOOKS["refunds"]]
    assert driver.toolset.ledger.find(outcome="delivered")[0].destination == "refunds"
    assert HOOK not in f"{run.offered} {run.results}"


def test_max_executions_counts_for_a_run_and_a_denial_does_not_count(guarded, stub):
    driver, ids = guarded(max_executions=2), [logged(stub) for _ in range(6)]
    run = driver.run(execute_id(logged(stub, 0.1)), list(map(execute_id, ids[:5])))

    assert sorted(run.signals) == ["denied", "error", "error", "error", "ok", "ok"]
    assert driver.run(execute_id(ids[5])).signals == ["ok"]
    assert len(stub.engine.deliveries) == 3


def test_max_executions_counts_for_a_request_across_its_runs(guarded, stub):
    driver = guarded(max_executions=1)
    asks = [("one", 7), ("two", 7), ("three", "\ud83d")]
    ends = [
        driver.run(*order_of(words), caller=Caller(request_id=request)).last.signal for words, request in asks
    ]

    assert (ends, len(stub.engine.deliveries)) == (["ok", "error", "ok"], 2)


def test_after_an_unknown_the_requests_other_runs_order_nothing(guarded, stub):
    driver, caller = guarded(), Caller(request_id="order-7")
    stub.faults.lose_reply("execute_decision")
    hide_records(stub)
    driver.run(*decide(), caller=caller)
    again = driver.run(*order_of("other words"), execute_id("dec_0001"), caller=caller)

    assert (again.signals[2:], len(stub.calls("execute_decision"))) == (["error", "error"], 1)


@pytest.mark.parametrize(
    "copy",
    [lambda caller: caller, lambda caller: Caller.from_dict(json.loads(json.dumps(caller.to_dict())))],
    ids=["given", "saved"],
)
def test_a_callers_guardrails_add_to_the_toolsets(guarded, adapter, stub, monkeypatch, copy):
    monkeypatch.setenv("ACME", f"{HOOK}/acme")
    driver, own = guarded(require_approval=True, max_executions=1), Guardrails(webhook_url_env="ACME")
    acme = copy(Caller(guardrails=replace(own, datasets=["sales"])))
    paused = driver.run([execute_id(logged(stub), webhook_url=None) for _ in range(2)], caller=acme)
    driver.answer(paused, True, caller=acme)
    driver.run(*decide(), caller=copy(Caller(guardrails=Guardrails(require_approval=False))))
    with pytest.raises(adapter.setup_error, match="No webhook is set"):
        driver.run(*decide(), caller=copy(Caller(guardrails=Guardrails(webhook_url=None))))

    assert len(paused.pending) == 1
    assert [delivery.webhook_url for delivery in stub.engine.deliveries] == [f"{HOOK}/acme", HOOK]


def test_tenants_that_share_a_key_share_no_simulation_decision_limit_or_data(guarded, stub):
    driver = guarded(max_executions=1)
    acme, globex = (Caller(tenant=name, request_id="nightly") for name in ("acme", "globex"))
    driver.run(simulate(), simulate(), log_run(), caller=acme)
    theirs = log(run_id="run_0001"), execute_id("dec_0001"), call("query_data", dataset_id="sales")
    run = driver.run(*theirs, call("get_contract"), *decide(), caller=globex)

    assert run.signals == ["error"] * 3 + ["ok"] * 4
    assert "sales" not in json.dumps(run.offered) + run.results[3].text
    assert driver.run(execute_id("dec_0001"), caller=acme).signals == ["ok"]
    assert [order.decision_id for order in driver.toolset.orders.find(tenant="globex")] == ["dec_0002"]


@pytest.mark.parametrize(
    "metadata", [{"a": float("nan")}, {"a": "\ud83d"}, {"a": object()}, [1]], ids=range(4)
)
def test_metadata_that_cannot_be_sent_is_refused_at_once(metadata):
    with pytest.raises(ConfigurationError, match="JSON values"):
        Caller(metadata=metadata)
