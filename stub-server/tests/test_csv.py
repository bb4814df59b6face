"""An ordinary file gives the clean file's answer, and an ambiguous one a message that names the cause."""

import csv
import io
import random

import duckdb
import pytest

from algenta_stub import Engine
from algenta_stub._errors import ApiError

CSV = "day,shop,sold\n2026-01-05,Café A,1.5\n2026-02-03,B,4\n2026-02-14,Café A,5\n"
TIMES = "at,n\n2026-01-30 23:59:59,1\n2026-01-31 00:00:00,20\n2026-01-31T17:30,300\n2026-02-01,4000\n"


@pytest.fixture
def serve(tmp_path):
    """Gives a function that queries a file with this content. A result is a total, or totals by group."""

    def serve(content, name="a.csv"):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        engine = Engine(datasets={"a": tmp_path / name})

        def ask(by=None, where=None, of=None):
            request = {"group_by": [by] if by else [], "metric": {"hint": of} if of else {}}
            if where:
                column, op, value = where
                condition = {"column": column, "op": op, "values" if op == "in" else "value": value}
                request["filter"] = {"conditions": [condition]}
            rows = engine.handle("query_data", request, None)["result"]
            return {row[by]: row["value"] for row in rows} if by else sum(row["value"] for row in rows)

        return ask

    return serve


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace("\n", "\r\n", 2),
        CSV.replace(",", "\t"),
        CSV.replace(",", ";"),
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", ", "),
        CSV.replace("\n", ",\n"),
        CSV.replace("\n", ",,,,,\n"),
        CSV.replace("\n", "\n  \n", 2),
        CSV.replace("Café A", " Cafe\u0301\xa0A ", 1),
        CSV.replace("2026-02-03", "#7"),
        CSV.replace("day", ""),
        CSV + ",,\n\n2026-03-01,B,NaN\n2026-03-02,B,n/a\n",
        "Report,,\n,,\n" + CSV,
        "# Sales\n# of 2026\n\n" + CSV,
        "sep=,\n" + CSV,
        CSV + "Total,,10.5\n",
        CSV + ",Grand total,10.5\n",
        CSV + ",,10.5\n",
    ],
)
def test_a_file_is_read_as_people_save_it(serve, content):
    assert serve(content)(by="shop") == {"Café A": 6.5, "B": 4}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "at least one row"),
        ("a,b\n", "at least one row"),
        (b"PK\x03\x04" + bytes(range(256)), "not plain text"),
        (CSV.encode("cp1252"), "Save it as CSV UTF-8"),
        ("shop,n\nŁódź,1\n".encode("cp1250"), "Save it as CSV UTF-8"),
        (CSV.encode("utf-16"), "Save it as CSV UTF-8"),
        ("shop,n\nA,1\n".encode("utf-16-le"), "Save it as CSV UTF-8"),
        ("Sales,2026,\n" + CSV, "Column 3 has no name"),
        (CSV + "2026-03-01,B,1,234\n", r"as many cells.*'1', '234'"),
        (CSV + "2026-03-01,7\n2026-03-02,B,1\n", r"as many cells.*'2026-03-01', '7'"),
        ("sold\n1,5\n2,5\n", "is no header"),
        ('a,b\n"open,1\nx,2\n', "every quote must be closed"),
        ("a,a\n1,2\n", "Two columns are named 'a'"),
        ("item;price, EUR\ntea;1,5\nrum;2,5\n", "semicolons as well"),
        ("shop;sold\nA;1.250\nB;12.300\n", "'1.250' in column 'sold' can mean 1250"),
        ("shop\tsold\nA\t1,250\nB\t7\n", "'1,250' in column 'sold' can mean 1250"),
        ('price,sold\n"1,5",1.250\n', "'1.250' in column 'sold' can mean 1250"),
        (CSV + "Gesamt,,10.5\n", "looks like totals"),
        (CSV + "Total,,99\n", "looks like totals"),
        ("shop,sold\nA,100\nB,200\nAll shops,300\n", "looks like totals"),
        (CSV + "Subtotal,,10.5\n2026-03-01,B,1\n", "a row 'Subtotal'"),
        (CSV + "Total,,10.5\nSource: the till,,\n", "a row 'Total'"),
    ],
)
def test_a_file_that_could_be_misread_is_refused_with_the_cause(serve, content, cause):
    with pytest.raises(ValueError, match=cause):
        serve(content)


@pytest.mark.parametrize(
    ("content", "total"),
    [
        ("name,n\n'90s Mix,700\nB,1\nKids',700\n", 1401),
        ('name,n\n5" nail,1\nB,20\n6" nail,300\n', 321),
        ('name,n\nA,"1,250"\nB,"12,300.5"\n', 13550.5),
        ('name,n\nA,"1,250"\nB,7\n', 1257),
        ("name,n\nA,1.250\nB,12.300\n", 13.55),
        ("name;n\nA;1.250\nB;1.012.300\n", 1013550),
        ("price;n\n0,5;1.250\n2;12.300\n", 13550),
        ("name;n\nA;1.2500\nB;12.3000\n", 13.55),
        ("name;n\nA;1\xa0250,5 €\nB;\u22120,5 €\n", 1250),
        ('name,n\nA,"$1,250.50"\nB,($50.50)\nC,100-\n', 1100),
        ("name,n\nA,1.5e3\nB,1e-01\n", 1500.1),
        (",n\n0,5\n1,7\n", 12),
        ("id,n\n1,10\n2,20\n3,5\n", 35),
        ("name,n\nA,1\nB,2\nA,3\n", 6),
        ("name,n\nTotal,1\nShell,20\nBP,300\n", 321),
        ("id,name,k,n\n7,A,1,10\n8,B,2,20\nSumme,,3,30\n", 30),
        ("name,n\nA,0.33\nB,1000.33\nC,0.33\nTotal,1001.00\n", 1000.99),
    ],
)
def test_numbers_add_up_as_they_are_meant(serve, content, total):
    assert serve(content)(of="n") == total


@pytest.mark.parametrize(("cell", "named"), [("€2", "[$€]"), ("#DIV/0!", "#DIV/0!"), ("about 5", "about 5")])
def test_a_column_that_is_not_all_numbers_of_one_currency_is_not_added_up(serve, cell, named):
    with pytest.raises(ApiError, match=f"text such as '{named}"):
        serve(f"name,n\nA,$1\nB,{cell}\n")(of="n")


@pytest.mark.parametrize(
    "codes",
    [
        ("12345678901234567890", "12345678901234567891"),
        ("9999999999999999998", "9999999999999999999"),
        ("1.1", "1.10"),
        ("12E3", "12000"),
        ("007", "7"),
        ("NA", "N/A"),
    ],
)
def test_codes_are_not_merged(serve, codes):
    ask = serve("code,n\n{},1\n{},20\n".format(*codes))

    assert ask(by="code") == dict(zip(codes, (1, 20), strict=True))
    assert ask(where=("code", "eq", codes[1])) == 20


def test_a_number_that_is_written_in_two_ways_adds_up_but_is_not_matched_blindly(serve):
    ask = serve("n,price\n1,1.5\n20,1.50\n300,7\n")

    assert (ask(), ask(of="n", where=("price", "eq", 7)), ask(of="n", where=("price", "lt", 2))) == (
        10,
        300,
        21,
    )
    with pytest.raises(ApiError, match=r"\['1.5', '1.50'\]"):
        ask(where=("price", "eq", 1.5))


@pytest.mark.parametrize(
    ("op", "value", "total"),
    [
        ("lte", "2026-01-31", 321),
        ("lt", "2026-01-31", 1),
        ("gt", "2026-01-31", 4000),
        ("eq", "2026-01-31", 320),
        ("gte", "2026-01-31T00:00:00Z", 4320),
        ("gt", "2026-01-31 00:00", 4300),
        ("lte", "2026-01-31T18:30:00+01:00", 321),
        ("lte", "2026-01", 321),
        ("in", ["2026-01-30", "2026-02"], 4001),
        ("eq", "2026", 4321),
    ],
)
def test_dates_are_compared_in_time(serve, op, value, total):
    assert serve(TIMES)(where=("at", op, value)) == total


def test_a_day_is_the_one_that_is_written_and_an_instant_is_the_same_in_every_zone(serve):
    ask = serve("at,n\n2026-01-31T23:00:00-05:00,1\n2026-02-01T01:00+02:00,20\n")

    assert ask(where=("at", "lte", "2026-01-31")) == 1
    assert ask(where=("at", "lt", "2026-02-01T00:00:00Z")) == 20


def test_parquet_times_are_compared_in_time(serve, tmp_path):
    with duckdb.connect() as database:
        database.sql("SELECT TIMESTAMPTZ '2026-01-31 10:00:00Z' AS t, 1 AS n").write_parquet(
            str(tmp_path / "a.parquet")
        )

    assert serve(None, "a.parquet")(by="t", where=("t", "eq", "2026-01-31")) == {"2026-01-31 10:00:00+00": 1}


@pytest.mark.parametrize("day", ["31/01/2026", "1/31/2026", "31.01.2026", "2026/01/31", "31 Jan 2026"])
def test_a_day_with_one_meaning_becomes_iso(serve, day):
    assert serve(f"day,n\n{day},1\n")(by="day", where=("day", "lte", "2026-01-31")) == {"2026-01-31": 1}


@pytest.mark.parametrize(
    ("content", "op", "value", "cause"),
    [
        (TIMES, "lte", "03/31/2026", "'03/31/2026' is not a date such as"),
        (TIMES, "eq", "03/31/2026", "'03/31/2026' is not a date such as"),
        (TIMES, "gte", "2026-02-30", "'2026-02-30' is not a date such as"),
        ("at,n\n01/02/2026,1\n", "gte", "2026-01-31", "has '01/02/2026'"),
        ("at,n\n01/02/2026,1\n", "eq", "2026-02-01", "has '01/02/2026'"),
        ("at,n\n31/01/26,1\n", "gte", "2026-01-01", "has '31/01/26'"),
        ("at,n\n2026-01,1\n", "gte", "2026-01-15", "whole months"),
    ],
)
def test_a_date_filter_that_could_be_misread_is_refused(serve, content, op, value, cause):
    with pytest.raises(ApiError, match=cause):
        serve(content)(where=("at", op, value))


def test_months_are_filtered_by_their_first_and_last_day(serve):
    ask = serve("at,n\n2026-01,1\n2026-02,20\n2026-03,300\n")

    assert (ask(where=("at", "gte", "2026-02-01")), ask(where=("at", "lte", "2026-02-28"))) == (320, 21)


@pytest.mark.parametrize("seed", range(25))
def test_whatever_a_spreadsheet_writes_is_read_back(serve, seed):
    rng = random.Random(seed)
    names = ["'90s", "Kids'", '5" nail', "a, b", "a; b", "#1", "Köln", "£5 “x”", "two\nlines", "a|b", "c:\\"]
    delimiter, marks = rng.choice([(",", ",."), (";", ".,"), ("\t", ",."), ("\t", ".,"), (";", " ,")])
    rows = [(rng.choice(names), rng.randint(-(10**7), 10**7)) for _ in range(rng.randint(1, 12))]
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter)
    writer.writerows([["Report", "", ""]] * rng.randint(0, 1) + [["id", "name", "n"]])
    for index, (name, cents) in enumerate(rows):
        writer.writerow([f"r{index}", name, f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))])

    found = serve(text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig"])))(by="name")

    assert found == {name: sum(cents for other, cents in rows if other == name) / 100 for name, _ in rows}


def test_a_query_can_bring_its_own_csv(rest):
    def ask(**source):
        return rest.post("/query", json={"sources": [source], "group_by": ["shop"]})

    assert ask(csv=CSV).json()["result"] == [{"shop": "Café A", "value": 6.5}, {"shop": "B", "value": 4}]
    assert "can mean 1250" in ask(csv="shop;n\nA;1.250\n").json()["error"]["message"]
    odd = [ask(csv=""), ask(csv="\0"), ask(csv=__file__), ask(json_str="3"), ask(json_str='[{"shop": NaN}]')]
    assert {reply.status_code for reply in odd} == {422}
