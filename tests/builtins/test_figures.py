"""`data` gives the right figure, or an error that says where the doubt is."""

import csv
import io
import json
import random
from fractions import Fraction

import pytest

from tests.support.builtins import builtin, put

SHOP = """\
item,price,size,day,zip,n,paid,x
a,0.1,2.1 M,2024-01-31,01234,7,true,kr 1200
b,0.2,900 k,2024-02-01,00501,2,false,kr 99
c,1.005,5 M,2025-03-01,10001,4,true,
"""


@pytest.fixture
def ask(make_hub, tmp_path):
    data = builtin(make_hub, "data", root=tmp_path)

    def ask(content, query, name="t.csv", **more):
        put(tmp_path, {name: content})
        if query.upper().startswith(("SELECT", "WITH")):
            result = data.result("sql", path=name, query=query, **more)
        else:
            result = data.result("query", path=name, expression=query, **more)
        ask.answer = result.structured
        return result.text if result.is_error else ask.answer.get("rows", ask.answer.get("result"))

    return ask


def test_queries_are_worked_exactly(ask):
    answers = {
        "SELECT sum(price), sum(x), avg(n * 3), total(n) FROM data": [[1.305, 1299, 13, 13]],
        "SELECT count(*) FROM data WHERE price + 0.2 = 0.3": [[1]],
        "SELECT round(price, 2), round(1250, -2), 1 + 7.5 % 2 * 2, -n - -1 FROM data WHERE n = '4'": [
            [1.01, 1300, 4, -3]
        ],
        "SELECT 1.0 * n / 2, CAST(n / 2 AS INTEGER), 14 / n, n / 0 FROM data LIMIT 1": [[3.5, 3, 2, None]],
        "SELECT sum(price) OVER (ORDER BY day) FROM data": [[0.1], [0.3], [1.305]],
        "SELECT avg(n) OVER (ORDER BY day ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING) FROM data": [[None], [7], [4.5]],
        "SELECT sum(DISTINCT paid), sum(price) FILTER (WHERE paid), sum(n > 3) FROM data;": [[1, 1.105, 2]],
        "SELECT count(*) FROM data WHERE strftime('%Y', day) = 2024 AND n <> '' -- Why not": [[2]],
        "SELECT strftime('%Y', day) y, count(*) FROM data GROUP BY y HAVING y > 2024": [["2025", 1]],
        "SELECT sum(CAST(zip AS INTEGER)), max(zip), min(day) FROM data": [[11736, "10001", "2024-01-31"]],
        "SELECT item FROM data ORDER BY size COLLATE BINARY DESC LIMIT 1": [["b"]],
        "SELECT group_concat(item || '!', ', ') FROM data WHERE n IN (SELECT n FROM data WHERE x IS NULL)": [["c!"]],
        "SELECT iif(n > 3, 'big', 'small'), printf('%.1f', price), substr(day, 1, 7) FROM data WHERE item LIKE 'B'": [
            ["small", "0.2", "2024-02"]
        ],
        "SELECT item FROM data WHERE n = 2 UNION SELECT 'z' ORDER BY 1 DESC": [["z"], ["b"]],
        "SELECT a.item FROM data a JOIN data b ON a.n = b.n * 2 WHERE a.item NOT IN ('x')": [["c"]],
        "SELECT CASE WHEN x IS NOT NULL THEN x ELSE 0 END * 2 FROM data": [[2400], [198], [0]],
        "SELECT count(*) FROM data WHERE day >= '2024' AND day < '2024-02' AND day <= '2024-01-31'": [[1]],
        "SELECT sum(price / 3) * 3, avg(n / 1.3), total((n / 0.13)) FROM data": [[1.305, 10 / 3, 100]],
        "WITH t AS (SELECT paid, sum(price * n) s FROM data GROUP BY 1) SELECT sum(s), max(t.s - 0.4) FROM t": [
            [5.12, 4.32]
        ],
        "SELECT sum(n), total(price) FROM data WHERE 0": [[None, 0]],
        "WITH RECURSIVE c(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM c WHERE i < 4) SELECT sum(i) FROM c": [[10]],
    }
    assert {query: ask(SHOP, query) for query in answers} == answers
    ask(SHOP, "SELECT sum(x), n + 1 AS m, n, n FROM data")
    assert ask.answer["columns"] == ["sum(x)", "m", "n", "n"]
    assert ask.answer["notes"] == ["Column 'x' was read as numbers: 'kr 1200' is 1200."]


@pytest.mark.parametrize(
    ("words", "queries"),
    [
        ("'2.1 M' (line 2)", ["sum(size)", "avg(size)", "size * 2", "-size", "abs(size)", "CAST(size AS REAL)"]),
        ("'2.1 M' (line 2)", ["size > 5", "size IN (1, 2)", "size BETWEEN 1 AND 9", "n < size", "sum(trim(size))"]),
        ("'2.1 M' (line 2)", ["CASE size WHEN 1 THEN 2 END", "sum(size) OVER ()", "NOT size", "date(size)"]),
        ("'2.1 M' (line 2)", ["(SELECT sum(s) FROM (SELECT size AS s FROM data))", "1 IN (SELECT size FROM data)"]),
        ("letter by letter", ["max(size)", "size > '5'", "rank() OVER (ORDER BY size)", "min(lower(size))"]),
        ("begins with a zero", ["zip = 501", "sum(zip)"]),
        ("'2.1 M' (line 2)", ["printf('%s %d', item, size)", "(size, 1) > (2, 1)", "iif(size, 1, 0)"]),
        ("'a' (line 2)", ["CASE WHEN item THEN 1 END"]),
        ("as later than '2024-01'", ["day <= '2024-01'", "day BETWEEN '2023' AND '2024-01'", "day = '2024-01'"]),
        ("julianday", ["day + 1", "day > 2024"]),
        ("like '2024-01-31'", ["day > '1/31/2024'"]),
        ("'true' is text", ["paid = 'true'"]),
        ("two readings", ["n / 2", "sum(n) / count(*)"]),
        ("too large", ["n * 9223372036854775807"]),
    ],
)
def test_text_is_never_taken_for_a_number(ask, words, queries):
    for query in queries:
        assert words in ask(SHOP, f"SELECT {query} FROM data"), query


def test_amounts_are_never_sorted_as_text(ask):
    for query in ("* FROM data ORDER BY 3", "size AS s FROM data ORDER BY s", "item FROM data ORDER BY data.size DESC"):
        assert "letter by letter" in ask(SHOP, f"SELECT {query}")
    for values in (["9", "10"], ["9:30", "10:15"], ["01/02/2024", "15/01/2025"], [9, "10"], ["May 2024", "June 2024"]):
        records = json.dumps([{"v": value} for value in values])
        assert "letter by letter" in ask(records, "SELECT max(v) FROM data", "t.json"), values
    assert "letter by letter" in ask('[{"v": "9"}, {"v": "10"}]', "max_by(@, &v)", "t.json")


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("a", ["12 Oak", "14 Oak"]),
        ("a", ["1E5", "12E3"]),
        ("a", ["9007199254740993", "12"]),
        ("a", ["0.12345678901234567891", "1.5"]),
        ("a", ["09.30", "10.15"]),
        ("a", ["9:30", "10:15"]),
        ("a", ["4711-3-2", "4712-1-9"]),
        ("a", ["1.2.10", "1.2.9"]),
        ("a", ["10²", "10³"]),
        ("a", ["5 m", "6 m"]),
        ("a", ["2024-01-01T10:00Z", "2024-01-01T10:30+02:00"]),
        ("app_version", ["3.10", "3.11"]),
        ("Phone", ["555 123 456", "555 123 457"]),
    ],
)
def test_a_column_that_would_lose_something_stays_as_written(ask, name, cells):
    assert ask("\n".join([name, *cells]), "SELECT * FROM data") == [[cell] for cell in cells]


def test_json_keeps_its_types_and_digits(ask):
    record = {"a": "1.10", "b": "12%", "c": "1/2/24", "d": "true", "e": "", "f": "NA", "g": 2**62 + 1, "h": 0.1 + 0.2}
    assert ask(json.dumps([record]), "SELECT * FROM data", "t.json") == [list(record.values())]
    assert ask('[{"a": 1.123456789012345678}]', "[0].a", "t.json") == "1.123456789012345678"
    assert ask(SHOP, "sum([:2].price)") == 0.3
    assert "compares a number" in ask(SHOP, "[?zip == `501`]")
    assert "not plainly a number" in ask(SHOP, "sum([].to_number(size))")
    assert "has the key 'prise'" in ask(SHOP, "sum([].prise)")
    assert ask(SHOP, "[].prise") == [] and "has the key 'prise'" in ask.answer["notes"][-1]


@pytest.mark.parametrize(
    "rows",
    [
        *(f"North,100\nSouth,250\n{label},350" for label in ("Total revenue", "North Total", "Gesamtsumme", "", "Σ")),
        "a,100\nb,200\nNet,300\nTax,50",
        "World,350\nNorth,100\nSouth,250",
        "North,100\nSouth,250\nAverage,175",
        "North,100\nSouth,250\n,351",
        "a,100\nb,50\nNorth Total,150\nc,200\nSouth Total,200\nGrand Total,350",
        "a,100\nb,50\nNorth,150\nc,120\nd,80\nSouth,200\nWorld,350",
        "a,100\nb,50\n,150\nc,120\nd,80",
        "Europe,150\na,100\nb,50\nAsia,200\nc,120\nd,80",
        "World,350\nEurope,150\na,100\nb,50\nAsia,200\nc,120\nd,80",
        "a,117\nb,117\nc,116\nEU,351",
        "North,100\nSouth,250\nOgółem,360",
    ],
)
def test_a_row_that_may_be_a_total_is_asked_about(ask, rows):
    query = "SELECT sum(amount) FROM data"
    records = [{"region": row[0], "amount": int(row[1])} for row in csv.reader(rows.splitlines())]
    for content, name in ((f"region,amount\n{rows}\n", "t.csv"), (json.dumps(records).replace('""', "null"), "t.json")):
        assert "reading.totals" in ask(content, query, name)
        assert ask(content, query, name, reading={"totals": "drop"}) == [[350]]
        assert "reading.totals" in ask(content, "[].amount | sum(@)", name)
        assert ask(content, "sum([?amount > `0`].amount)", name, reading={"totals": "drop"}) == 350


def test_json_totals_are_asked_about_only_where_they_would_count_twice(ask):
    content = json.dumps([{"n": "a", "x": 30}, {"n": "b", "x": 45}, {"n": "Total", "x": 75}])
    assert ask(content, "[].x", "t.json") == [30, 45, 75]
    assert ask(content, "sum([?n != 'Total'].x)", "t.json") == ask(content, "sum([?n == 'Total'].x)", "t.json") == 75
    assert ask(content, "sum([].x)", "t.json", reading={"skip_lines": [3]}) == 75
    assert ask(content, "sum([].x)", "t.json", reading={"totals": "keep"}) == 150


def test_other_languages_get_right_answers(ask):
    content = (
        "city;price;day;jp\nÖrebro;1.200,-;1. März 2024;2024年10月1日\nÅs [5%];99,-;5. Februar 2024;2024年9月1日\n"
    )
    for test in ("lower(city) = 'örebro'", "city LIKE 'ö_e%'", "city = 'örebro' COLLATE NOCASE"):
        assert ask(content, f"SELECT upper(city), price FROM data WHERE {test}") == [["ÖREBRO", 1200]]
    assert ask(content, "SELECT price FROM data WHERE city LIKE '%[_!%]' ESCAPE '!'") == [[99]]
    for column in ("day", "jp"):
        assert "sorts letter by letter" in ask(content, f"SELECT city FROM data ORDER BY {column}")


def test_what_a_sum_passes_over_is_noted(ask):
    assert ask("n,a,A\nx,8,2\ny,5,0\n", "SELECT sum(a / A_2) FROM data") == [[4]]
    assert "The second is 'A_2'" in ask.answer["notes"][0] and "divided by zero" in ask.answer["notes"][1]


def spelled(amount, style):
    """An amount with two decimal places, as one spreadsheet or another shows it."""
    group, mark, positive, negative = style
    cents = abs(int(amount * 100))
    digits = f"{cents // 100:,}".replace(",", group) + f"{mark}{cents % 100:02}"
    return (negative if amount < 0 else positive).format(digits)


def test_every_figure_equals_exact_arithmetic(ask):
    styles = [
        ("", ".", "{}", "-{}"),
        (",", ".", "${}", "(${})"),
        (".", ",", "{} €", "-{} €"),
        ("'", ".", "CHF {}", "CHF -{}"),
    ]
    styles += [(" ", ",", "kr {}", "kr {}-"), ("\u202f", ",", "{} kg", "−{} kg"), (",", ".", "$ {}", "$ ({})")]
    queries = {
        "sum(amount)": lambda rows: sum(amount for amount, _, _ in rows),
        "avg(amount)": lambda rows: sum(amount for amount, _, _ in rows) / len(rows),
        "max(amount) - min(amount)": lambda rows: max(rows)[0] - min(rows)[0],
        "sum(amount * (1 - rate) * n)": lambda rows: sum(amount * (1 - rate) * n for amount, rate, n in rows),
        "sum(amount + rate > 0.3)": lambda rows: sum(amount + rate > Fraction(3, 10) for amount, rate, _ in rows),
    }
    pick, answered = random.Random(19), 0
    for _ in range(150):
        size, style = 10 ** pick.randint(2, 9), pick.choice(styles)
        rows = [
            (Fraction(pick.randint(-size, size), 100), Fraction(pick.randint(0, 1000), 1000), pick.randint(1, 99))
            for _ in range(pick.randint(2, 30))
        ]
        lines = [
            (f"item {'abcdefg'[n % 7]}", spelled(amount, style), f"{float(rate * 100):.1f}%".replace(".", style[1]), n)
            for amount, rate, n in rows
        ]
        if label := pick.choice([None, None, None, "Total", "Totale 2024", "Όλα", " "]):
            lines.append((label, spelled(queries["sum(amount)"](rows), style), "", ""))
        written = io.StringIO()
        csv.writer(written, delimiter=pick.choice(",;\t")).writerows([("item", "amount", "rate", "n"), *lines])
        answer = ask(written.getvalue(), f"SELECT {', '.join(queries)} FROM data")
        if isinstance(answer, str):
            assert "line " in answer, answer
            continue
        answered += 1
        assert answer == [[float(exact(rows)) for exact in queries.values()]], written.getvalue()
    assert answered > 70


def an_expression(pick, depth):
    """Gives some arithmetic as SQL, and as a function of a row of fractions."""
    if not depth or pick.random() < 0.2:
        leaf = pick.choice(["a", "b", "t.n", "a", "b", "3", "0.07", "100.0", "1e2", "12345.678"])
        return leaf, lambda row: row[leaf[-1]] if leaf[-1] in row else Fraction(leaf)
    (x, left), (y, right) = an_expression(pick, depth - 1), an_expression(pick, depth - 1)
    forms = {
        f"({x} + {y})": lambda x, y: x + y,
        f"({x} - -{y})": lambda x, y: x + y,
        f"({x} - {y})": lambda x, y: x - y,
        f"({x} * {y})": lambda x, y: x * y,
        f"({x} / 2.5)": lambda x, _: x / Fraction(5, 2),
        f"({x} % 0.3)": lambda x, _: x - int(x / Fraction(3, 10)) * Fraction(3, 10),
        f"round({x}, 1)": lambda x, _: Fraction(int(x * 10 + Fraction(1 if x > 0 else -1, 2)), 10),
        f"max({x}, abs({y}))": lambda x, y: max(x, abs(y)),
        f"CASE WHEN {x} >= {y} THEN {x} ELSE 1 END": lambda x, y: x if x >= y else Fraction(1),
    }
    sql = pick.choice(list(forms))
    return sql, lambda row: forms[sql](left(row), right(row))


def test_any_arithmetic_is_exact_or_says_that_it_is_rounded(ask):
    pick, exact = random.Random(20), 0
    for _ in range(120):
        size, places = 10 ** pick.randint(1, 14), pick.randint(0, 6)
        units = [(pick.randint(-size, size), pick.randint(-999, 999) * 5, pick.randint(-50, 50)) for _ in range(6)]
        rows = [{"a": Fraction(a, 10**places), "b": Fraction(b, 1000), "n": n} for a, b, n in units]
        content = json.dumps([{**row, "a": float(row["a"]), "b": float(row["b"])} for row in rows])
        sql, value = an_expression(pick, 3)
        values = [Fraction(value(row)) for row in rows]
        # Behind a UNION no column's size is known, so the work is done another way.
        inner = pick.choice(["data", "(SELECT * FROM data)", "(SELECT a * 1 a, -(-b) AS b, n FROM data)"])
        for source in (inner, "(SELECT * FROM data UNION ALL SELECT * FROM data WHERE 0)"):
            query = f"SELECT sum({sql}), avg({sql}), min({sql}) FROM {source} t"
            answer = ask(content, query, "t.json", reading={"totals": "keep"})
            expected = [float(sum(values)), float(sum(values) / 6), float(min(values))]
            exact += answer == [expected]
            assert answer == [expected] or "rounded" in ask.answer["notes"][-1], query
    assert exact > 200


def test_a_name_that_only_looks_like_a_column_is_not_taken_for_it(ask):
    for query in (
        "SELECT sum(n * 2) FROM (SELECT n FROM data WHERE 0 UNION ALL SELECT 0.0625)",
        "SELECT sum(n * 2) FROM (SELECT n / 112.0 AS n FROM data WHERE n = 7)",
        "SELECT sum(n * 2) FROM (SELECT 0.0625 AS n, * FROM data WHERE item = 'a')",
        "WITH t(n, m) AS (SELECT 0.0625, n FROM data WHERE n = 7) SELECT sum(n * 2) FROM t",
        "WITH t AS (SELECT n FROM data) SELECT (WITH t AS (SELECT 0.0625 AS n) SELECT sum(n * 2) FROM t)",
        "WITH data AS (SELECT 0.0625 AS n) SELECT sum(n * 2) FROM data",
        "SELECT (SELECT t.n * 2 FROM data LIMIT 1) FROM (SELECT 0.0625 AS n) t",
        "SELECT 0.0625 * 2 AS n FROM data WHERE n + 0 = 7",
        "SELECT n / 56.0 FROM data WHERE n = 7 UNION SELECT 0.125 ORDER BY n / 56.0",
    ):
        assert ask(SHOP, query) == [[0.125]], query
    assert ask(SHOP, f"SELECT {' + '.join(['price'] * 60)} FROM data LIMIT 1") == [[6]]


def test_a_sum_drops_no_row_for_one_empty_term(ask):
    bank = "text,debit,credit\nRent,700.50,\nPay,,2500\nSwap,3,1\nNote,,\n"
    for query in (
        "SELECT sum(credit - debit) FROM data",
        "SELECT sum(round(2 * credit + debit, 2)) OVER () FROM data",
        "WITH t AS (SELECT credit - debit AS net FROM data) SELECT sum(net) FROM t",
    ):
        assert "coalesce(x, 0)" in ask(bank, query)
    assert ask(bank, "SELECT sum(coalesce(credit, 0) - coalesce(debit, 0)) FROM data") == [[1797.5]]
    assert ask(bank, "SELECT sum(credit - debit) FROM data WHERE text IN ('Swap', 'Note')") == [[-2]]
    assert ask(bank, "SELECT sum(credit) - sum(debit), sum(credit + 1) FROM data") == [[1797.5, 2503]]
    assert ask(bank, "SELECT credit - debit AS net FROM data") == [[None], [None], [-2], [None]]


def test_cells_that_an_export_wrote_as_formulas_read_as_a_spreadsheet_shows_them(ask):
    export = 'id,amount\n="00123",="5.50"\n"=""00124""",7\n'
    assert ask(export, "SELECT sum(amount) FROM data WHERE id IN ('00123', '00124')") == [[12.5]]


def test_january_and_october_do_not_become_one_number(ask):
    assert "'2024.10' (line 3)" in ask("period,x\n2024.1,1\n2024.10,5\n", "SELECT DISTINCT period FROM data")
