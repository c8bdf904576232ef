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
        "2^0.5 * 0.5^100000": "0",
        "comb(52, 5)": "2598960",
        "2**100": "1267650600228229401496703205376",
    }
    assert {
        expression: calculator.result("calculator", expression=expression).text for expression in answers
    } == answers
    assert calculator("calculator", expression="1 / 8")["result"] == 0.125
    assert calculator("calculator", expression="2**100")["result"] is None


@pytest.mark.parametrize(
    ("words", "expressions"),
    [
        (
            "too large",
            ["9**9**9", "999999**400000", "factorial(10**9)", "perm(10**3000, 4000)", "exp(709) * 10", "1e999"],
        ),
        ("too large", ["pow(9, 10**9)", "round(1, 10**9)", "10**3000 * 10**3000"]),
        ("not arithmetic", ["pi.__class__", "'a' * 9", "1 << 99", "2 +", "", "True", "lambda: 1", "2pi"]),
        ("divides by zero", ["1 / 0"]),
        ("no commas", ["1,000 + 1"]),
        ("unknown", ["x + 1", "open(1)"]),
        ("cannot be worked out", ["sqrt(-1)", "(-8) ^ 0.5", "sqrt(1, 2)", "sqrt"]),
    ],
)
def test_refusals(make_hub, words, expressions):
    calculator = builtin(make_hub, "calculator")
    for expression in expressions:
        assert words in calculator.error("calculator", expression=expression), expression
