import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from requisite_hub_servers.support import sql
from tests.support.builtins import builtin, put

CLEAN = 'name,joined,amount\nChloé,2024-03-15,1234.5\n"Bo, Jr.",2024-01-02,-20.25\nAda,2023-12-31,\n'
ROWS = [["Chloé", "2024-03-15", 1234.5], ["Bo, Jr.", "2024-01-02", -20.25], ["Ada", "2023-12-31", None]]
SAVED = {
    "clean": CLEAN,
    "mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "old Mac": CLEAN.replace("\n", "\r").replace("é", "e\u0301"),
    "German": "name;joined;amount\nChloé;15.03.2024;1.234,50 €\nBo, Jr.;02.01.2024;-20,25 €\nAda;31.12.2023;\n",
    "American": 'name,joined,amount\nChloé,3/15/2024,"$1,234.50"\n"Bo, Jr.",1/2/2024,($20.25)\nAda,12/31/2023,N/A\n',
    "tabs": "name\tjoined\tamount\nChloé\t15 Mar 2024\t1\u202f234,5\nBo, Jr.\tJan 2, 2024\t20,25-\nAda\t2023/12/31\n",
    "padded": CLEAN.replace(",2", ", 2").replace("\n", " ,\n") + ",,,\n  \n",
    "sep line": f"sep=,\n{CLEAN}",
    "title and remarks": f"Sales,,\nExported,today\n\n{CLEAN}\nSource: the shop\n",
    "total": f"{CLEAN}Total,,1214.25\n",
    "joined files": CLEAN.replace("Ada", "name,joined,amount\nAda"),
    "fenced": f"```csv\n{CLEAN}```\n",
}
EVERYTHING = "SELECT * FROM data"


@pytest.fixture
def data(make_hub, tmp_path):
    data = builtin(make_hub, "data", root=tmp_path)

    def select(content, query=EVERYTHING, name="t.csv", **more):
        put(tmp_path, {name: content})
        result = data.result("sql", path=name, query=query, **more)
        return result.text if result.is_error else result.structured["rows"]

    data.select = select
    return data


@pytest.mark.parametrize("how", SAVED)
def test_a_table_reads_alike_however_it_was_saved(data, how):
    assert data.select(SAVED[how]) == ROWS


@pytest.mark.parametrize(
    ("content", "words", "reading", "rows"),
    [
        ("a;b\nx;1.234\n", "'1.234' (line 2)", {"decimal": ","}, [["x", 1234]]),
        ('a,b\nx,"1,234"\n', "reading.decimal", {"decimal": "."}, [["x", 1234]]),
        ("a\n01/02/2024\n", "reading.day_first", {"day_first": True}, [["2024-02-01"]]),
        ("a\n1\n2\n#REF!\n", "'#REF!' (line 4)", {"missing": ["#REF!"]}, [[1], [2], [None]]),
        ("a\n1\n2\n2B\n", "reading.text_columns", {"text_columns": ["a"]}, [["1"], ["2"], ["2B"]]),
        ("a\nkg\n1\n2\n", "'kg' (line 2)", {"skip_lines": [2]}, [[1], [2]]),
        ("a\n$1\n€2\n", "another unit", {"text_columns": ["a"]}, [["$1"], ["€2"]]),
        ("x,1\ny,2\n", "reading.header_line", {"header_line": 0}, [["x", 1], ["y", 2]]),
        ("a,b\nTotal,5\nShell,4\n", "reading.totals", {"totals": "keep"}, [["Total", 5], ["Shell", 4]]),
        ("a\né\n".encode("cp1252"), "not UTF-8 text (line 2)", {"encoding": "cp1252"}, [["é"]]),
        ("a,b\nx,y\nx,y,z\n", "line 3 has 3 fields", {"skip_lines": [3]}, [["x", "y"]]),
        ("a\n3/15/29\n", "'3/15/29' (line 2)", {"earliest_year": 1900}, [["1929-03-15"]]),
        ("a\n1.9\n1.10\n", "may be a version", {"typed_columns": ["a"]}, [[1.9], [1.1]]),
        ("a\n12%\n0.15\n", "another unit", {"text_columns": ["a"]}, [["12%"], ["0.15"]]),
        ("a\n2 kg\n500\n", "another unit", {"skip_lines": [3]}, [[2]]),
        ("a\n2.1 M\n900000\n", "'2.1 M' (line 2)", {"skip_lines": [2]}, [[900000]]),
        ("2024-01-02,x\n2024-01-03,y\n", "begins with a date", {"header_line": 1}, [["2024-01-03", "y"]]),
        ("a\n1,5\n2,5\n", "line", {"separator": ";"}, [[1.5], [2.5]]),
    ],
)
def test_what_is_unclear_is_named_and_an_option_settles_it(data, content, words, reading, rows):
    assert words in data.select(content)
    assert data.select(content, reading=reading) == rows


def test_types(data):
    row = "01234,10.0.0.1,TRUE,12%,1.234,1/13/2024 1:05 PM,NA"
    assert data.select(f"zip,ip,on,share,x,at,ZIP\n{row}\n") == [
        ["01234", "10.0.0.1", 1, 0.12, 1.234, "2024-01-13 13:05", "NA"]
    ]
    columns = data("describe", path="t.csv")["columns"]
    assert (columns[3]["unit"], columns[6]["name"]) == ("%", "ZIP_2")
    assert data.select("a;b\n1.234;0,5\n") == [[1234, 0.5]]


def test_an_unclear_column_spoils_only_queries_that_use_it(data):
    assert data.select("day,n\n01/02/2024,4\n", "SELECT sum(n) FROM data") == [[4]]
    assert "day_first" in data("describe", path="t.csv")["columns"][0]["problem"]
    assert "day_first" in data.error("query", path="t.csv", expression="@")


def test_broken_files(data):
    assert "quote that opens on line 2" in data.select('a,b\n"x,y\n"z",w\n')
    assert "no rows" in data.select("\n")
    assert "binary" in data.select(b"PK\x03\x04\0\0", name="t.xlsx")
    assert "line 2, column 6" in data.select('// c\n{"a":}', name="t.json")
    assert "'a' twice" in data.select('{"a": 1, "a": 2}', name="t.json")
    assert "nested too deeply" in data.select("[" * 100_000, name="t.json")
    assert "no file" in data.error("describe", path="absent.csv")


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.tuples(st.from_regex(r'x[a-c,;|"\n\t ]{0,6}y', fullmatch=True), st.integers(-(10**12), 10**12)), max_size=8
    ),
    st.sampled_from(",;\t|"),
)
def test_whatever_a_csv_writer_writes_comes_back(data, rows, separator):
    written = io.StringIO()
    csv.writer(written, delimiter=separator).writerows([("text", "number"), *rows])
    assert data.select(written.getvalue(), reading={"totals": "keep"}) == list(map(list, rows))


def test_sql_only_reads_and_is_bounded(data, tmp_path, monkeypatch):
    for query in ("DELETE FROM data", f"ATTACH '{tmp_path}/x.db' AS x", f"VACUUM INTO '{tmp_path}/x.db'", "PRAGMA x"):
        assert "Only SELECT" in data.select(CLEAN, query)
    assert not (tmp_path / "x.db").exists()
    assert "no such column: amont" in data.select(CLEAN, 'SELECT sum("amont") FROM data')
    assert data.select(CLEAN, """SELECT '"x"', "amount" FROM data LIMIT 1""") == [['"x"', 1234.5]]
    assert "too big" in data.select(CLEAN, "SELECT zeroblob(1e9)")
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"
    assert data("sql", path="t.csv", query=endless.format("i"), limit=2)["truncated"]
    monkeypatch.setattr(sql, "SECONDS", 0.1)
    assert "took more than" in data.select(CLEAN, endless.format("count(*)"))


def test_json(data, tmp_path):
    text = (
        '// People\n{"people": [{"name": "A, ]//", "age": 36, "tags": ["x"]}, {"name": "Bo", "age": "4",},], "n": NaN}'
    )
    put(tmp_path, {"p.json": text.encode("utf-8-sig"), "p.jsonl": '{"a": 1}\r\n\r\n{"a": 2}', "one.jsonl": '{"a": 1}'})
    assert data("query", path="p.json", expression="[people[0].name, n]")["result"] == ["A, ]//", None]
    assert data("describe", path="p.json")["outline"]["people"][1] == "2 items in all"
    total = {"path": "p.json", "rows": "people", "query": "SELECT sum(age) FROM data"}
    assert "'4' (record 2)" in data.error("sql", **total)
    assert data("sql", **total, reading={"typed_columns": ["age"]})["rows"] == [[40]]
    assert data("sql", path="p.json", rows="people", query="SELECT value FROM data, json_each(tags)")["rows"] == [["x"]]
    assert data("query", path="p.jsonl", expression="[].a")["result"] == [1, 2]
    assert data("query", path="one.jsonl", expression="[].a")["result"] == [1]
    assert "Give `rows`" in data.error("sql", path="p.json", query=EVERYTHING)
    assert "to_number" in data.error("query", path="p.json", expression="people[?age > `5`]")
    assert "expression failed" in data.error("query", path="p.json", expression="people[")
    assert "multiplies" in data.error("query", path="p.json", expression="|".join(["[@, @]"] * 60))


def test_a_large_result_is_cut_and_says_so(data, tmp_path):
    put(tmp_path, {"big.csv": "a\n" + "some words\n" * 20_000})
    selected = data("query", path="big.csv", expression="[].a")
    assert selected["truncated"] and 1000 < len(selected["result"]) < 20_000
    assert "too large" in data.error("query", path="big.csv", expression="{all: @}")


def test_it_is_confined(data, tmp_path):
    put(tmp_path, {".mcp.json": "{}"})
    for tool, more in (("describe", {}), ("sql", {"query": EVERYTHING}), ("query", {"expression": "@"})):
        assert "outside" in data.error(tool, path="../t.csv", **more)
        assert all("out of reach" in data.error(tool, path=path, **more) for path in ("hub.json", ".mcp.json"))


@pytest.mark.parametrize(
    "content",
    [
        "k,v\na,$1.200\nb,$35.500\n",
        "k,v,lat\na,1.200 €,52.5\nb,35.500 €,48.25\n",
        "k,v\na,710\nb,35.990\n",
        "k\tv\na\t1.200\nb\t35.500\n",
    ],
)
def test_points_that_may_part_thousands_are_asked_about(data, content):
    assert "reading.decimal" in data.select(content, "SELECT sum(v) FROM data")
    assert data.select(content, "SELECT sum(v) FROM data", reading={"decimal": ","}) == [[36700]]


@pytest.mark.parametrize("title", ["", "Visits\n"])
def test_tables_in_one_file_are_read_one_at_a_time(data, title):
    content = f"city,n\nOslo,5\nRome,7\n\n{title}page,views\nhome,100\nshop,300\n"
    names = 5 + bool(title)
    assert f"line {names} may hold the column names" in data.select(content, "SELECT count(*) FROM data")
    assert data.select(content, reading={"last_line": 3}) == [["Oslo", 5], ["Rome", 7]]
    assert data.select(content, reading={"header_line": names}) == [["home", 100], ["shop", 300]]


def test_a_row_with_no_value_under_an_empty_line_begins_no_table(data):
    assert data.select("name,n\nAl,3\nBo,4\n\nCy,n/a\nDi,5\n", "SELECT sum(n) FROM data") == [[12]]
    assert "another table" in data.select("day,x\n2024-01-01,a\n2024-01-02,b\n\nwhen,y\n2024-01-03,c\n")
