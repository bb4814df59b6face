import duckdb
import pytest

from algenta_stub import StubServer
from algenta_stub._files import from_file
from algenta_stub._tables import sales

ROWS = [
    {"shop": "a", "sold": 1},
    {"shop": "a", "sold": 5},
    {"shop": "b", "sold": 4},
    {"shop": "b", "sold": None},
]
CSV = "day,shop,sold\n2026-01-05,Café A,1.5\n2026-02-03,B,4\n2026-02-14,Café A,5\n"
BY_SHOP = [{"shop": "Café A", "value": 6.5}, {"shop": "B", "value": 4}]


@pytest.fixture
def serve(tmp_path):
    """Gives a function that queries a file with this content."""

    def serve(content, name="shops.csv"):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        engine = StubServer(datasets={"shops": tmp_path / name}).engine
        return lambda **request: engine.handle("query_data", request, None)["result"]

    return serve


def where(column, op, value):
    return {"conditions": [{"column": column, "op": op, "value": value}]}


@pytest.mark.parametrize(
    ("more", "values"),
    [
        ({}, [6, 4]),
        ({"aggregation": "avg"}, [4, 3]),
        ({"aggregation": "count", "order": "asc"}, [1, 2]),
        ({"aggregation": "min", "limit": 1}, [4]),
        ({"filter": {"conditions": [{"column": "sold", "op": "lt", "value": 5}]}}, [4, 1]),
        ({"filter": {"conditions": [{"column": "Shop", "op": "in", "values": ["b"]}]}}, [4]),
    ],
)
def test_queries_aggregate_inline_records(rest, more, values):
    query = {"sources": [{"records": ROWS}], "group_by": ["shop"], **more}

    assert [row["value"] for row in rest.post("/query", json=query).json()["result"]] == values


def test_the_built_in_data_set_adds_up(rest):
    rows = rest.post("/query", json={"aggregation": "count", "group_by": ["region"]}).json()["result"]

    assert (len(rows), sum(row["value"] for row in rows)) == (4, 1000)


@pytest.mark.parametrize(
    "query", [{"group_by": ["nope"]}, {"sources": [{"url": "x"}]}, {"sources": 3}, {"limit": "x"}, []]
)
def test_a_query_that_cannot_be_answered_is_refused(rest, query):
    assert rest.post("/query", json=query).status_code == 422


def test_a_batch_merges_its_defaults_and_fails_item_by_item(rest):
    requests = {"top": {"group_by": ["region"]}, "lost": {"dataset_id": "nope"}, "odd": {"order": "up"}}
    queries = [{"key": key, "request": request} for key, request in requests.items()]
    top, lost, odd = rest.post("/query/batch", json={"defaults": {"limit": 2}, "queries": queries}).json()[
        "results"
    ]

    assert (top["key"], top["data"]["row_count"], top["error"]) == ("top", 2, None)
    assert (lost["error"]["code"], odd["error"]["code"]) == ("dataset_not_found", "validation_error")


def test_the_users_files_replace_the_built_in_data_set(tmp_path):
    (tmp_path / "a.csv").write_text(CSV, "utf-8")
    engine = StubServer(datasets=dict.fromkeys(["shops", "more"], tmp_path / "a.csv")).engine
    listed = engine.handle("list_data", {"search": "SHOP"}, None)
    columns = engine.handle("get_data_schema", {"dataset_id": "shops"}, None)["schema"]["columns"]

    assert [(row["dataset_id"], row["row_count"], row["columns"]) for row in listed["datasets"]] == [
        ("shops", 3, 3)
    ]
    assert (listed["total"], [column["name"] for column in columns]) == (2, ["day", "shop", "sold"])
    with pytest.raises(Exception, match="The stub has 'shops', 'more'"):
        engine.handle("query_data", {}, None)


def test_a_query_names_the_value_that_is_no_number_or_date(serve):
    ask = serve(CSV + '01/02/2026,B,"1,5"\n')

    with pytest.raises(Exception, match="text such as '1,5'"):
        ask(metric={"hint": "sold"})
    with pytest.raises(Exception, match="has '01/02/2026'"):
        ask(aggregation="count", filter=where("day", "gt", "2026-01-31"))


def test_a_parquet_file_with_dates_and_decimals(serve, tmp_path):
    (tmp_path / "a.csv").write_text(CSV, "utf-8")
    with duckdb.connect() as database:
        typed = database.read_csv(str(tmp_path / "a.csv"), dtype={"day": "DATE", "sold": "DECIMAL(9, 2)"})
        typed.write_parquet(str(tmp_path / "a.parquet"))
    ask = serve(None, "a.parquet")

    assert ask(group_by=["shop"]) == BY_SHOP
    assert ask(group_by=["day"], filter=where("day", "gte", "2026-02-10")) == [
        {"day": "2026-02-14", "value": 5}
    ]


def test_a_files_name_is_no_pattern(serve):
    serve(CSV, "it's 1.csv")

    assert serve("sold\n7\n", "it's [1]*.csv")() == [{"value": 7}]


def test_names_and_values_stay_text(serve, rest):
    odd = """a"; DROP TABLE data; -- ? $1 '"""
    request = {"group_by": [odd], "filter": where(odd, "eq", odd)}
    quoted = '"' + odd.replace('"', '""') + '"'
    records = [{odd: odd, "n": 2}, {odd: "other", "n": 3}]

    assert serve(f"{quoted},n\n{quoted},2\nother,3\n")(**request) == [{odd: odd, "value": 2}]
    reply = rest.post("/query", json={"sources": [{"records": records}], **request})
    assert reply.json()["result"] == [{odd: odd, "value": 2}]


def test_no_query_can_read_a_file_or_fetch_a_url(rest, algenta_stub, tmp_path):
    (file := tmp_path / "a.csv").write_text(CSV, "utf-8")
    sources = [{"url": f"{algenta_stub.origin}/a.csv"}, {"table": str(file)}, {"dataset_id": str(file)}]

    assert [rest.post("/query", json={"sources": [s]}).status_code for s in sources] == [422, 404, 404]
    assert {request.target for request in algenta_stub.requests} == {"/v1/query"}
    for table in (sales(), from_file(file)):
        with pytest.raises(duckdb.PermissionException):
            table.select("FROM read_csv(?)", [str(file)])
