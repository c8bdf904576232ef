"""Arithmetic."""

import ast
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any

from pydantic import Field

from requisite_hub import BuiltinSetup, Permission, Tool, ToolError
from requisite_hub_servers.support.tools import offer

MOST_DIGITS = 4000
_TOO_LARGE = 10**MOST_DIGITS
_SIGNS = str.maketrans({"^": "**", "×": "*", "·": "*", "÷": "/", "−": "-", "π": "pi", "\n": " "})
_NAMES = {"pi": math.pi, "e": math.e, "tau": math.tau}


@dataclass
class Answer:
    result: int | float | None
    text: str

    def as_text(self) -> str:
        return self.text


def _power(base: Any, exponent: Any) -> Any:
    if abs(base) > 1 and exponent * math.log10(abs(base)) > MOST_DIGITS:
        raise OverflowError
    if isinstance(base, int | Fraction) and isinstance(exponent, int):
        digits = abs(exponent) * math.log10(max(abs(base.numerator), base.denominator))
        return (Fraction(base) if digits <= MOST_DIGITS else float(base)) ** exponent
    return base**exponent


def _divide(top: Any, bottom: Any) -> Any:
    return (Fraction(top) if isinstance(top, int) else top) / bottom


def _exact(number: Any) -> Any:
    """A decimal as it was written: in binary, 100.1 - 100 is wrong from the 14th digit and 0.3 // 0.1 is 2."""
    return Fraction(repr(number)) if isinstance(number, float) and math.isfinite(number) else number


def _round(number: Any, places: int = 0) -> Fraction:
    """Halves go away from zero, as on paper: Python's own gives 2 for 2.5, and 2.67 for 2.675."""
    if abs(operator.index(places)) > MOST_DIGITS:
        raise OverflowError
    step = Fraction(10) ** -places
    steps: int = math.floor(abs(_exact(number)) / step + Fraction(1, 2))
    return step * (-steps if number < 0 else steps)


def _counting(function: Callable[..., int]) -> Callable[..., int]:
    def bounded(*numbers: int) -> int:
        # The last argument is how many factors the product has.
        if numbers and numbers[-1] > MOST_DIGITS:
            raise OverflowError
        if len(numbers) == 2 and numbers[0] > 1 and numbers[1] * math.log10(numbers[0]) > 10 * MOST_DIGITS:
            raise OverflowError
        return function(*numbers)

    return bounded


def _real(function: Callable[..., Any]) -> Callable[..., Any]:
    def checked(*arguments: Any) -> Any:
        value = function(*arguments)
        if isinstance(value, complex):
            raise ValueError("the result is not a real number")
        if not abs(value) < _TOO_LARGE:
            raise OverflowError
        if isinstance(value, Fraction):
            return int(value) if value.denominator == 1 else value if value.denominator < _TOO_LARGE else float(value)
        return value

    return checked


_FROM_MATH = "sqrt cbrt exp log log2 log10 sin cos tan asin acos atan atan2 sinh cosh tanh degrees radians floor ceil"
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in (*_FROM_MATH.split(), "hypot", "gcd", "lcm")},
    **{name: _counting(getattr(math, name)) for name in ("factorial", "comb", "perm")},
    "ln": math.log,
    "abs": abs,
    "min": min,
    "max": max,
    "round": _round,
    "pow": _power,
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Pow: _power,
}
_SYNTAX = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.Call, ast.Name, ast.Load, *_OPERATORS)


def _evaluate(expression: str) -> int | float:
    import simpleeval  # type: ignore[import-untyped]

    tree = ast.parse(expression.translate(_SIGNS).strip(), mode="eval")
    for node in ast.walk(tree):
        if isinstance(node, ast.Tuple):
            raise ToolError("Write numbers with a decimal point and no commas, such as 1234.5.")
        if not isinstance(node, _SYNTAX) and not (isinstance(node, ast.Constant) and type(node.value) in (int, float)):
            raise SyntaxError
    evaluator = simpleeval.SimpleEval(
        {kind: _real(function) for kind, function in _OPERATORS.items()},
        {name: _real(function) for name, function in _FUNCTIONS.items()},
        _NAMES,
    )
    evaluator.nodes[ast.Constant] = _real(lambda node: _exact(node.value))
    try:
        value = _real(evaluator.eval)(expression, tree.body)
    except simpleeval.InvalidExpression as error:
        raise ToolError(f"A name in it is unknown. There are: {', '.join([*_NAMES, *_FUNCTIONS])}.") from error
    return value if isinstance(value, int) else float(value)


def build(setup: BuiltinSetup) -> list[Tool]:
    @offer(Permission.READ_ONLY)
    def calculator(expression: Annotated[str, Field(max_length=2000)]) -> Answer:
        """Work out an arithmetic expression. Whole numbers are exact, and others have 15 digits.

        Args:
            expression: With + - * / // % ^, pi, e, and functions such as sqrt, ln, log10, sin (radians) and round.
        """
        try:
            value = _evaluate(expression)
        except ZeroDivisionError as error:
            raise ToolError("It divides by zero.") from error
        except ArithmeticError as error:
            raise ToolError(f"A number is too large: over {MOST_DIGITS} digits if whole, else over 1e308.") from error
        except (RecursionError, MemoryError) as error:
            raise ToolError("It has too many terms or brackets. Work it out in parts.") from error
        except SyntaxError as error:
            raise ToolError("That is not arithmetic. Write it like 2 * (3 + sqrt(16)) ^ 2.") from error
        except (ValueError, TypeError) as error:
            raise ToolError(f"It cannot be worked out: {error}.") from error
        text = str(value) if isinstance(value, int) else f"{value:.15g}"
        # JSON readers hold numbers as doubles, so a larger one is given as text alone.
        number = float(text) if isinstance(value, float) else value if abs(value) <= 2**53 else None
        return Answer(number, text)

    return [calculator]
