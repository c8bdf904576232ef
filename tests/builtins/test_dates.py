"""`data` compares dates as moments however they are written, and checks what is nested in JSON as it does a column."""

import json

import pytest

from tests.support.builtins import builtin, put

EVENTS = [
    {"id": 1, "at": "2024-03-01T10:00:00Z", "ok": True, "n": {"price": "9.5", "size": 5, "day": "03/01/2024"}},
    {"id": 2, "at": "2024-03-01T13:00:00.500Z", "ok": False, "n": {"price": "100", "size": 50, "day": "12/01/2023"}},
    {"id": 3, "at": "2024-03-02T00:00:00Z", "ok": True, "n": {"price": "20", "size": 7}},
    {"id": 4, "at": None},
]
FILES = {
    "e.jsonl": "\n".join(map(json.dumps, EVENTS)),
    "t.csv": "id,day,at\n1,2024-01-31,2024-01-31 10:00\n2,2024-02-01,2024-02-01 00:00\n3,2024-02-29,2024-03-01 23:00\n",
}


@pytest.fixture
def data(make_hub, tmp_path):
    return builtin(make_hub, "data", root=put(tmp_path, FILES))


@pytest.mark.parametrize(
    ("path", "condition", "ids"),
    [
        ("e.jsonl", "at > '2024-03-01 12:00'", [2, 3]),
        ("e.jsonl", "at > datetime('2024-03-01 12:00')", [2, 3]),
        ("e.jsonl", "at > '2024-03-01T13:00:00Z'", [2, 3]),
        ("e.jsonl", "at = '2024-03-01T11:00:00+01:00'", [1]),
        ("e.jsonl", "at IN ('2024-03-01T10:00:00Z')", [1]),
        ("e.jsonl", "at IN ('2024-03-01 10:00', '2024-03-01T14:00:00.5+01:00')", [1, 2]),
        ("e.jsonl", "at IN ('2024-03-01 10:00', NULL)", [1]),
        ("e.jsonl", "at NOT IN ('2024-03-01 10:00')", [2, 3]),
        ("e.jsonl", "at IN (SELECT at FROM data WHERE ok)", [1, 3]),
        ("e.jsonl", "CASE at WHEN '2024-03-01 10:00' THEN 0 ELSE 1 END", [2, 3, 4]),
        ("e.jsonl", "at IS NOT NULL", [1, 2, 3]),
        ("t.csv", "day IN (SELECT date(at) FROM data)", [1, 2]),
        ("e.jsonl", "at NOT BETWEEN '2024-03-01 10:00' AND '2024-03-01 23:59:59'", [3]),
        ("e.jsonl", "at >= '2024-03-01' AND at < '2024-03-02'", [1, 2]),
        ("e.jsonl", "date(at) = '2024-03-01'", [1, 2]),
        ("e.jsonl", "date(at) IS NULL", [4]),
        ("e.jsonl", "coalesce(at, 'never') = 'never'", [4]),
        ("e.jsonl", "at = (SELECT max(at) FROM data)", [3]),
        ("e.jsonl", "n ->> 'size' > '6'", [2, 3]),
        ("e.jsonl", "json_extract(data.n, '$.size') = '5'", [1]),
        ("e.jsonl", "CAST(n ->> 'price' AS REAL) > 10", [2, 3]),
        ("t.csv", "day >= '2024-02-01 00:00:00'", [2, 3]),
        ("t.csv", "day >= datetime('2024-02-01')", [2, 3]),
        ("t.csv", "at = '2024-01-31 10:00:00'", [1]),
        ("t.csv", "at >= date(date(day, '+1 day'), '-1 day')", [1, 2, 3]),
        ("t.csv", "date(at) > day", [3]),
        ("t.csv", "strftime('%m', day) = '2'", [2, 3]),
        ("e.jsonl", "EXISTS (SELECT 1 FROM json_each(json_array(json(n))) WHERE value ->> 'size' > '6')", [2, 3]),
    ],
)
def test_a_filter_gives_the_right_rows(data, path, condition, ids):
    assert data("sql", path=path, query=f"SELECT id FROM data WHERE {condition}")["rows"] == [[each] for each in ids]


@pytest.mark.parametrize(
    ("path", "value", "why"),
    [
        ("e.jsonl", "at <= '2024-03-01'", "later than '2024-03-01'"),
        ("e.jsonl", "at BETWEEN '2024-02-01' AND '2024-03-01'", "later than '2024-03-01'"),
        ("e.jsonl", "'2024-03-01' >= at", "later than '2024-03-01'"),
        ("e.jsonl", "at > '03/02/2024'", "Write it like"),
        ("e.jsonl", "date(at) = '3/1/2024'", "Write it like"),
        ("e.jsonl", "max(n ->> 'price')", "'9.5'"),
        ("e.jsonl", "(SELECT max(e.value) FROM json_each(json_array(n ->> 'price')) e)", "'9.5'"),
        ("e.jsonl", "max(n -> 'size')", "letter by letter"),
        ("e.jsonl", "date(n ->> 'day')", "'03/01/2024'"),
        ("t.csv", "at <= day", "later than '2024-01-31'"),
        ("t.csv", "at <= date('2024-01-31')", "later than '2024-01-31'"),
        ("t.csv", "date(at) <= '2024-02'", "later than '2024-02'"),
        ("t.csv", "at IS '2024-01-31 10:00:00'", "Compare them with ="),
        ("t.csv", "nullif(at, '2024-01-31 10:00:00')", "Compare them with ="),
        ("t.csv", "day IN (SELECT at FROM data)", "Compare them with ="),
        ("t.csv", "date(day, '-1 week')", "'-7 days'"),
        ("t.csv", "strftime('%b', day)", "does not understand"),
        ("t.csv", "date(1709287200000, 'unixepoch')", "seconds"),
    ],
)
def test_what_would_be_wrong_is_refused(data, path, value, why):
    assert why in data.error("sql", path=path, query=f"SELECT {value} FROM data")


def test_jmespath_compares_in_the_same_way(data):
    assert data("query", path="t.csv", expression="[?at > '2024-01-31T09:00'].id")["result"] == [1, 2, 3]
    assert data("query", path="e.jsonl", expression="[?at >= '2024-03-02'].id")["result"] == [3]
    assert "later than" in data.error("query", path="e.jsonl", expression="[?at <= '2024-03-01']")
    assert "`true`" in data.error("query", path="e.jsonl", expression="[?ok == 'true']")


def test_times_whose_text_is_out_of_order_are_not_sorted_as_text(data, tmp_path):
    put(tmp_path, {"log.json": json.dumps([{"at": "2024-03-01T10:00:00Z"}, {"at": "2024-03-01T10:00:00.5Z"}])})
    for query in ("SELECT max(at) FROM data", "SELECT * FROM data ORDER BY 1"):
        assert "written in several ways" in data.error("sql", path="log.json", query=query)
    assert "written in several ways" in data.error("query", path="log.json", expression="max_by(@, &at)")
    latest = data("sql", path="log.json", query="SELECT max(strftime('%Y-%m-%d %H:%M:%f', at)) FROM data")
    assert latest["rows"] == [["2024-03-01 10:00:00.500"]]
