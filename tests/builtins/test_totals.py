"""Any row that looks like a total is asked about, and ordinary data hardly ever is."""

import json
import random

import pytest

from tests.support.builtins import builtin, put

SUM = "SELECT sum(amount) FROM data"
FOUR = "name,amount\nAda,120\nBo,75\nCy,98\nDi,57\n"
DATED = "day,shop,amount\n2024-01-02,Ada,120\n2024-01-03,Bo,75\n2024-01-04,Cy,98\n2024-01-05,Di,57\n"
LOOKS_LIKE_A_TOTAL = {
    "near the sum": FOUR + "Llyfr,362",
    "near the sum, on top": FOUR.replace("Ada", "Llyfr,340\nAda"),
    "a range that stops short": FOUR + "Llyfr,293",
    "a range that misses a row": FOUR + "Llyfr,275",
    "far above many rows": "name,amount\n" + "a,30\nb,40\n" * 5 + "Llyfr,520",
    "under an empty line": FOUR + "\nLlyfr,500",
    "with no name": FOUR + ",500",
    "with a colon": FOUR + "Llyfr:,500",
    "in capitals": FOUR + "LLYFR,500",
    "in bold": FOUR + "**Llyfr**,500",
    "with a word for the whole": FOUR + "All shops,900",
    "a mean with no name": FOUR + ",87.5",
    "a formula": FOUR + "Llyfr,=B2+B3+B4+B5",
    "a formula in another language": FOUR + "Llyfr,=SZUM(B2:B5)",
    "in another script": FOUR + "総計,7",
    "a word among dates": DATED + "Llyfr,Ed,500",
    "with no date": DATED + ",Llyfr,500",
    "with neither label": DATED + "Llyfr,,7",
    "with no id": "id,name,amount\n1,Ada,120\n2,Bo,75\n3,Cy,98\n4,Di,57\n,Llyfr,500",
    "with no price": "name,price,amount\nAda,4,120\nBo,5,75\nCy,2,98\nDi,3,57\nLlyfr,,500",
    "small, in the middle": "name,amount\na,3\nb,4\n,7\nc,200\nd,143",
    "subtotals that are off": "area,shop,amount\nN,a,120\nN,b,75\nN,,210\nS,c,98\nS,d,57\nS,,190\n,,400",
    "subtotals above": "area,shop,amount\nN,,210\nN,a,120\nN,b,75\nS,,190\nS,c,98\nS,d,57",
    "the sum of the rows on both sides": FOUR.replace("Cy", "Llyfr,350\nCy"),
    "the world among countries": FOUR.replace("Cy", "World,900\nCy"),
    "a whole for each year": "area,year,amount\na,2023,120\na,2024,75\nb,2023,98\nb,2024,57\nc,2023,218\nc,2024,132",
    "a mean with any name": FOUR + "Llyfr,87.5",
    "statistics": FOUR + "Ø,88\nCount,4\nStd. dev.,27.4\nMin,57\nMax,120",
    "carried forward": FOUR.replace("Cy", "Carried forward,190\nCy"),
    "a closing balance": DATED + "2024-01-31,Closing balance,41",
    "an opening balance": DATED.replace("2024-01-02", "2024-01-01,Solde précédent,41\n2024-01-02"),
    "a profit": FOUR.replace("Cy", "Gross Profit,45\nCy"),
    "a part of the row above": FOUR.replace("Bo", "of which online,20\nBo"),
    "rounded subtotals": "name,amount\na,1120\nb,-1005\nc,100\nNord,216\nd,400\ne,-265\nSüd,135\nLand,351",
}


@pytest.fixture
def data(make_hub, tmp_path):
    return builtin(make_hub, "data", root=tmp_path)


def test_a_total_that_has_an_unknown_label_and_does_not_add_up_is_asked_about(data, tmp_path):
    for name, content in LOOKS_LIKE_A_TOTAL.items():
        path = str(put(tmp_path, {f"{name}.csv": content}) / f"{name}.csv")
        assert "reading.totals" in data.result("sql", path=path, query=SUM).text, name
        assert data("sql", path=path, query=SUM, reading={"totals": "drop"})["rows"] == [[350]], name


def test_a_total_under_a_key_is_asked_about(data, tmp_path):
    flat = {"north": 100, "south": 250, "total": 360}
    put(tmp_path, {"t.json": json.dumps({"flat": flat, "deep": {key: {"x": x} for key, x in flat.items()}})})
    for expression in ("sum(values(flat))", "sum(flat.*)", "sum(deep.*.x)", "sum(values(deep)[].x)"):
        assert "reading.totals" in data.error("query", path="t.json", expression=expression)
        assert data("query", path="t.json", expression=expression, reading={"totals": "drop"})["result"] == 350
    assert data("query", path="t.json", expression="values(flat)")["result"] == [100, 250, 360]


@pytest.mark.parametrize(
    "content",
    [
        "name,amount\nChrome,64\nSafari,19\nEdge,15\nFirefox,13\nOpera,12\n",
        "year,rate,amount\n2020,1.5,100\n2021,2.5,105\n2022,8.1,112\n2023,,120\n",
        "name,amount\n" + "".join(f"n{n},{2**n}\n" for n in range(7)),
        FOUR + ",130\n",
        FOUR + "Ed,900\n",
        FOUR + ",280\n",
        FOUR + "Max,110\n",
        "side,amount\ndebit,120\ncredit,75\ncredit,98\ndebit,53\n",
        "name,amount\nFood,450\nRent,1200\nCar,350\nSavings,400\n",
        FOUR.replace("Di", '"Di\nand Al"') + "Ed,500\n",
        "name,remark,amount\nAda,,120\nBo,,75\nCy,,98\nDi,a good year,900\n",
        FOUR.replace("Cy", "") + "\nEd,80\n",
    ],
)
def test_data_that_is_merely_uneven_is_not(data, tmp_path, content):
    put(tmp_path, {"t.csv": content})
    assert not data("sql", path="t.csv", query=SUM)["notes"]


def an_ordinary_table(pick):
    amount = pick.choice(
        [
            lambda: pick.randint(1, 1000),
            lambda: round(pick.uniform(-500, 500), 2),
            lambda: round(pick.lognormvariate(4, 1), 2),
            lambda: round(10 * pick.paretovariate(1.2)),
        ]
    )
    amounts = [amount() for _ in range(pick.randint(5, 40))]
    if pick.random() < 0.3:
        amounts.sort(reverse=True)
    names = ["Oslo", "New York", "USA", "Lima", "Area 51", "Rome", "Bern", "Kyiv", "All Saints", ""]
    rows = (f"{n + 1},{pick.choice(names)},{amount}\n" for n, amount in enumerate(amounts))
    return "id,place,amount\n" + "".join(rows)


def test_ordinary_tables_are_hardly_ever_asked_about(data, tmp_path):
    pick = random.Random(19)
    put(tmp_path, {f"{n}.csv": an_ordinary_table(pick) for n in range(200)})
    assert sum(data.result("describe", path=f"{n}.csv").is_error for n in range(200)) <= 4
