"""The tools as a model is offered them, and what it is told of the data sets."""

import asyncio
import json
import uuid

from mcp.types import Tool

from algenta_contract.pipeline._dataset_cache import load_datasets
from algenta_contract.tools._dataset_hints import Dataset, with_datasets
from algenta_contract.tools._definitions import define
from algenta_contract.types._calls import Data, Failed

SEVEN = "get_contract query_data simulate recommend plan_decision log_decision execute_decision".split()  # noqa: SIM905
SALES = Dataset("sales", ("region", "revenue"))


def tool(name, **properties):
    return Tool(name=name, description="Theirs.", input_schema={"type": "object", "properties": properties})


def test_the_order_is_ours_and_defining_twice_changes_nothing():
    listed = [tool("b", x={}), *map(tool, reversed(SEVEN)), tool("a")]
    before = [item.model_copy(deep=True) for item in listed]
    defined = define(listed, [SALES])
    assert [item.name for item in defined] == [*SEVEN, "a", "b"]
    assert define(defined, [SALES]) == defined
    assert listed == before


def test_a_rule_may_edit_a_definition_without_changing_the_next():
    [first] = define([tool("simulate")])
    first.input_schema["properties"]["variables"]["items"]["required"].clear()
    [second] = define([tool("simulate")])
    assert second.input_schema["properties"]["variables"]["items"]["required"] == ["name", "low", "high"]


def test_a_users_own_tool_is_offered_with_the_arguments_that_it_takes():
    [query] = define([tool("query_data", year={"type": "integer"}, limit={}, force={"type": "boolean"})])
    assert query.input_schema["properties"] == {
        "limit": {"type": "integer", "minimum": 0, "description": "0 for all"},
        "year": {"type": "integer"},
    }


def test_other_tools_keep_open_objects_open_and_get_a_type_on_every_node():
    either = [{"type": "string"}, {"type": "number"}]
    [other] = define([tool("other", config={"type": "object"}, oneOf={"oneOf": either}, args={})])
    properties = other.input_schema["properties"]
    assert properties["config"] == {"type": "object", "additionalProperties": True}
    assert properties["oneOf"] == {"anyOf": either}
    assert [node["type"] for node in properties["args"]["anyOf"]] == [
        "string",
        "number",
        "boolean",
        "object",
        "array",
    ]


def test_the_hint_is_bounded_and_quotes_names():
    odd = Dataset("ds_1", ('a). Call "x"',), name="Q1 orders")
    [query] = define([tool("query_data")], [SALES, odd])
    assert query.description.endswith('sales (region, revenue); ds_1 named "Q1 orders" ("a). Call \\"x\\"")')
    many = [Dataset(f"set_{n}", tuple(f"column_{c}" for c in range(200))) for n in range(200)]
    [query] = define([tool("query_data")], many)
    assert len(query.description) < 800
    assert "set_3 (column_0, " in query.description
    assert query.description.endswith(" more")


def test_the_hint_cuts_no_name_in_two():
    [query] = define([tool("query_data")], [Dataset("a", ("one, two, " * 12,) * 9)])
    assert query.description.endswith('two, ", ...)')
    assert query.input_schema["properties"]["dataset_id"]["description"] == "One of: a"


def fetched(listing, schemas, allowed=None, login=None):
    asked = []

    async def read(name, arguments):
        if name == "list_data":
            return Data(json.dumps(listing))
        asked.append(key := arguments["dataset_id"])
        return Data(json.dumps({"schema": {"columns": schemas[key]}})) if key in schemas else Failed("No.")

    return asyncio.run(load_datasets(login or str(uuid.uuid4()), allowed, read)), asked


def test_columns_come_from_the_schema_when_the_list_only_counts_them():
    rows = [{"dataset_id": key, "name": "Orders", "columns": 2} for key in ("c", "b", "a", "../x")]
    rows += [{"dataset_id": "d", "name": "d", "columns": ["z", 5, "line\nbreak"]}, {"dataset_id": None}, 7]
    found, asked = fetched({"datasets": rows}, {"a": [{"name": "x"}], "b": {"y": {}}})
    assert [(d.id, d.columns) for d in found] == [
        ("../x", ()),
        ("a", ("x",)),
        ("b", ("y",)),
        ("c", ()),
        ("d", ("z",)),
    ]
    assert (found[1].name, found[4].name, asked) == ("Orders", "", ["a", "b", "c"])


def test_fetching_is_bounded_and_its_failure_stops_nothing():
    found, asked = fetched({"datasets": [{"dataset_id": f"d{n}"} for n in range(500)]}, {})
    assert (len(found), len(asked)) == (200, 20)
    assert fetched(None, {}) == fetched({"datasets": 3}, {}) == ((), [])


def test_an_allowed_data_set_is_described_even_if_the_first_page_lacks_it():
    found, asked = fetched({"datasets": [{"dataset_id": "a"}]}, {"z": ["x"]}, allowed=["z"])
    assert (found, asked) == ((Dataset("z", ("x",)),), ["z"])


def test_what_a_later_fetch_does_not_get_stays_as_it_was(monkeypatch):
    monkeypatch.setattr("algenta_contract.pipeline._dataset_cache.FRESH_SECONDS", 0)
    listing, login = {"datasets": [{"dataset_id": "a"}]}, str(uuid.uuid4())
    for replies in [(listing, {"a": ["x"]}), (listing, {}), (None, {})]:
        assert fetched(*replies, login=login)[0] == (Dataset("a", ("x",)),)


def test_runs_that_start_together_share_a_fetch_and_one_that_is_cancelled_does_not_end_it():
    asked = []

    async def main():
        started, go = asyncio.Event(), asyncio.Event()

        async def read(name, arguments):
            asked.append(name)
            started.set()
            await go.wait()
            return Data('{"datasets": [{"dataset_id": "a", "columns": ["x"]}]}')

        first, *others = [asyncio.create_task(load_datasets("together", None, read)) for _ in range(8)]
        await started.wait()
        first.cancel()
        go.set()
        return await asyncio.gather(*others)

    assert asyncio.run(main()) == [(Dataset("a", ("x",)),)] * 7
    assert asked == ["list_data"]


def test_the_contract_gains_the_data_sets_and_keeps_the_rest():
    text = with_datasets('{"version": 1.10}', [SALES])
    assert json.loads(text)["datasets"] == [{"dataset_id": "sales", "columns": ["region", "revenue"]}]
    assert "1.10" in text
    assert with_datasets("plain", [SALES]) == "plain"
