"""What a model reads of a result."""

import json
import random

import pytest

from algenta_contract.tools._rendering import render


def rows(count):
    return [{"order": f"o-{index}", "product": "Café crème", "value": index / 4} for index in range(count)]


def shown(payload, tool="query_data", limit=25_000):
    text = render(tool, json.dumps(payload, indent=2), limit)
    assert len(text) <= limit
    return json.loads(text)


def as_objects(table):
    return [dict(zip(table["columns"], row, strict=True)) for row in table["rows"]]


def test_a_long_table_names_its_columns_once_and_loses_no_value():
    table = rows(500)
    table[3] = dict(reversed(table[3].items())) | {"value": None}
    assert as_objects(shown({"result": table})["result"]) == table
    assert as_objects(shown({"decisions": table}, "list_decisions")["decisions"]) == table


@pytest.mark.parametrize(
    "result",
    [rows(19), [*rows(30), {"order": 1}], [*rows(30), rows(1)[0] | {"more": 1}], [*rows(30), 5], [{}] * 30],
)
def test_a_short_or_uneven_list_stays_as_it_is(result):
    assert shown({"result": result}) == {"result": result}


def test_only_the_query_envelopes_empty_fields_are_left_out():
    kept = {"row_count": 0, "validated": False, "result": []}
    payload = {"join_path": [], "rejection_reason": None, "plan_hash": "", **kept}
    assert shown(payload) == kept
    assert shown(payload, "get_run") == payload


@pytest.mark.parametrize("count", [1, 30, 5000])
def test_numbers_keep_their_spelling(count):
    row = '{"a": 1.10, "b": 1e400, "c": 123456789012345678901234567890, "d": "\\u00e9"}'
    text = render("query_data", f'{{"result": [{",".join([row] * count)}]}}', 2000)
    assert all(part in text for part in ("1.10", "1e400", "123456789012345678901234567890", "é"))


def test_a_large_table_is_cut_at_whole_rows_and_says_so():
    table = rows(50_000)
    seen = shown({"request_id": "req_1", "row_count": 50_000, "result": table, "plan": ["sum(value)"]})
    kept = as_objects(seen["result"])
    assert kept == table[: len(kept)]
    assert len(kept) > 780
    assert f"result has {len(kept)} of 50000 rows" in seen["partial"]
    assert "aggregate in the engine" in seen["partial"]
    assert (seen["request_id"], seen["row_count"], seen["plan"]) == ("req_1", 50_000, ["sum(value)"])


def test_a_row_is_never_cut():
    seen = shown({"result": [{"a": "x" * 5000}] * 30}, limit=1000)
    assert seen["result"] == {"columns": ["a"], "rows": []}
    assert "0 of 30 rows" in seen["partial"]


def test_a_batch_whose_first_result_is_too_large_shows_its_first_rows():
    seen = shown({"results": [{"key": "a", "data": {"result": rows(5000)}}]}, "query_batch", 2000)
    assert seen["results"][0]["data"]["result"][:10] == rows(10)
    assert "of 5000 rows" in seen["partial"]


def test_an_id_is_never_cut():
    payload = {str(number): "x" * 20 for number in range(500)} | {
        "rationale": "x" * 9000,
        "run_id": "a" * 400,
    }
    assert shown(payload, "simulate", 1000)["run_id"] == "a" * 400


def test_the_limit_counts_characters_and_a_result_that_just_fits_is_whole():
    payload = {"result": [{"a long name of a column" * 3: "東京"}] * 900}
    whole = render("query_data", json.dumps(payload, indent=2), 10**6)
    assert as_objects(shown(payload, limit=len(whole))["result"]) == payload["result"]
    assert len(shown(payload, limit=len(whole) - 1)["result"]["rows"]) > 840


def test_a_long_list_that_is_not_an_object_gains_one():
    assert shown([1, 2], "other") == [1, 2]
    seen = shown(list(range(9000)), "other", 1000)
    assert seen["result"] == list(range(len(seen["result"])))
    assert f"result has {len(seen['result'])} of 9000 rows" in seen["partial"]


def test_a_logged_decision_names_no_absent_tool():
    payload = {"decision_id": "d", "note": "Decision logged. Call record_outcome later."}
    assert shown(payload, "log_decision") == {"decision_id": "d"}


def test_plain_text_is_cut_too():
    assert render("other", "3 apples", 300) == "3 apples"
    text = render("other", "word " * 1000, 300)
    assert (len(text), text[:5]) == (300, "word ")
    assert "partial: the start of 5000 characters" in text


def any_json(rng, depth):
    kind, size = rng.randrange(7 if depth else 3), rng.choice([0, 1, 3, 25 if depth < 3 else 4])
    if kind < 2:
        return "".join(rng.choices('ab"\\\n\x01é😀', k=rng.choice([0, 5, 50, 700])))
    if kind == 2:
        return rng.choice([None, True, -1.5, 10**30])
    if kind == 3:
        return [{"a": index, "b": any_json(rng, 0)} for index in range(size)]
    if kind == 4:
        return [any_json(rng, depth - 1) for _ in range(size)]
    names = ["result", "partial", "run_id", "k" * 90, *map(str, range(25))]
    return {name: any_json(rng, depth - 1) for name in rng.sample(names, size)}


def test_any_json_stays_valid_and_within_the_limit_and_says_when_it_is_partial():
    rng, cut = random.Random(2), 0
    for _ in range(600):
        value, limit = any_json(rng, 3), rng.choice([1000, 1500, 3000])
        seen = shown(value, "get_contract", limit)
        if seen != value:
            cut += 1
            assert any(str(note).startswith("Cut to fit") for note in seen.values())
        shown(value, rng.choice(["query_data", "other"]), limit)
    assert 100 < cut < 500
