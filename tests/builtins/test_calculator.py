import gc
import math
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.builtins import builtin


def test_answers(make_hub):
    calculator = builtin(make_hub, "calculator")
    answers = {
        "2 + 3 * 4 ^ 2": "50",
        "-2^2": "-4",
        "0.1 + 0.2": "0.3",
        "7 // 2 + 7 % 2 + 1 / 4": "4.25",
        "6 × 7 ÷ 2 − 1": "20",
        "sqrt(16) + ln(e) + cos(pi) + log(8, 2)": "7",
        "round(2.5) + round(2.675, 2)": "5.68",
        "round(1250, -2)": "1300",
        "100.1 - 100": "0.1",
        "0.3 // 0.1 + floor(4.35 * 100)": "438",
        "1e16 + 1 - 1e16": "1",
        "(10^30 + 10) / 10": "100000000000000000000000000001",
        "round(1.15 * 3, 1) - round(-0.5)": "4.5",
        "round(1000 * 1.05^30, 2) + 2^-1": "4322.44",
        "round(1.000001^1000000, 4)": "2.7183",
        "2^0.5 * 0.5^100000": "1.41562622567271e-30103",
        "comb(52, 5) + comb(52,5) + max(1,2)": "5197922",
        "floor(log(1000, 10)) + ceil(log10(0.001)) + log(8, 4)": "1.5",
        "12345678901234567890.5 - 12345678901234567890": "0.5",
        "99999999999999999.99 * 100": "9999999999999999999",
        "floor(sqrt(2) * 10^20)": "141421356237309504880",
        "floor(cbrt(-27)) + floor(1000^(1/3)) + floor(hypot(3, 4))": "12",
        "sqrt(10^40 + 1) - 10^20": "5e-21",
        "10 % (-3) + 10%3": "-1",
        "sin(pi)": "0",
        "degrees(asin(1)) + degrees(acos(-1)) + tanh(0) + max(pi, 4)": "274",
        "2**100": "1267650600228229401496703205376",
    }
    assert {expression: calculator("calculator", expression=expression)["text"] for expression in answers} == answers
    assert calculator("calculator", expression="1 / 8")["result"] == 0.125
    assert calculator("calculator", expression="2**100")["result"] is None


@pytest.mark.parametrize(
    ("words", "expressions"),
    [
        (
            "too large",
            ["9**9**9", "999999**400000", "factorial(10**9)", "perm(10**3000, 4000)", "exp(10^9)", "1e999999999"],
        ),
        ("too large", ["pow(9, 10**9)", "round(1, 10**9)", "10**3000 * 10**3000"]),
        ("not arithmetic", ["pi.__class__", "'a' * 9", "1 << 99", "2 +", "", "True", "lambda: 1", "2pi", "2 # 3"]),
        ("divides by zero", ["1 / 0", "0 ^ -1", "log(2, 1)"]),
        ("percentage", ["200 * 15% + 10", "100 + 10% - 5", "15% * 200", "15% of 200", "15%(200)", "10 % -3", "5%"]),
        ("one number or two", ["max(1,200, 950)", "log(1,000)", "min(1,5, 2,5)", "round(2,5)", "round(1234 + 1,500)"]),
        ("base e or 10", ["log(100)"]),
        ("too near an edge", ["floor(sqrt(2)^2)", "tan(pi / 2)", "1 / sin(pi)"]),
        ("no commas", ["1,000 + 1"]),
        ("unknown", ["x + 1", "open(1)"]),
        ("cannot be worked out", ["sqrt(-1)", "(-8) ^ 0.5", "sqrt(1, 2)", "sqrt"]),
    ],
)
def test_refusals(make_hub, words, expressions):
    calculator = builtin(make_hub, "calculator")
    for expression in expressions:
        assert words in calculator.error("calculator", expression=expression), expression


def test_only_what_is_exact_is_given_as_exact(make_hub):
    calculator = builtin(make_hub, "calculator")
    for expression in ("1 / 3", "sqrt(2) * 10^20", "round(1 / 3, 200) * 3", "sin(pi)", "1 + 10^-200"):
        result = calculator.result("calculator", expression=expression)
        assert not result.structured["exact"] and "Rounded" in result.text, expression
    assert (
        calculator.result("calculator", expression="1.23456789012 * 1.00000000001").text == "1.2345678901323456789012"
    )


def test_functions_agree_with_the_math_library(make_hub):
    calculator, pick = builtin(make_hub, "calculator"), random.Random(19)
    names = "sqrt cbrt exp log2 log10 sin cos tan asin acos atan sinh cosh tanh degrees radians"
    for name in names.split() * 3:
        x = round(pick.uniform(0.01 if name[:3] in ("sqr", "log") else -0.99, 0.99), 3)
        result = calculator("calculator", expression=f"{name}({x})")["result"]
        assert result == pytest.approx(getattr(math, name)(x), rel=1e-13), (name, x)
    for y, x in ((1, -2), (-1, -2), (0, -1), (3, 0)):
        assert calculator("calculator", expression=f"atan2({y}, {x})")["result"] == pytest.approx(math.atan2(y, x))


def test_a_date_is_not_worked_out_as_arithmetic(make_hub):
    calculator = builtin(make_hub, "calculator")
    for expression in ("2024-10-15 - 2024-10-11", "(12/25/2024 - 12/20/2024) * 8", "2024/1/5+30", "25-12-2024"):
        assert "could be a date" in calculator.error("calculator", expression=expression)
    for expression, answer in {"2024 - 10 - 15": 1999, "2024-1987": 37, "72000/12/30": 200}.items():
        assert calculator("calculator", expression=expression)["result"] == answer


def test_calls_at_the_same_time_are_all_answered(make_hub):
    calculator = builtin(make_hub, "calculator")

    def count(terms):
        return calculator("calculator", expression=" + ".join(["1"] * terms))["result"]

    def give_way(phase, info):  # As a finalizer may, in the middle of parsing.
        time.sleep(0.001)

    gc.callbacks.append(give_way)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(count, range(100, 200))) == list(range(100, 200))
    finally:
        gc.callbacks.remove(give_way)
