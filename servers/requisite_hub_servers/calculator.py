"""Arithmetic. This file reads an expression, and `support/arithmetic.py` works out its parts."""

import ast
import re
import threading
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from typing import Annotated, Any

from pydantic import Field

from requisite_hub import BuiltinSetup, Permission, Tool, ToolError
from requisite_hub_servers.support.arithmetic import DIGITS, MOST_DIGITS, Arithmetic, Undecided, bounded
from requisite_hub_servers.support.tools import offer, with_notice

_SIGNS = str.maketrans({"^": "**", "×": "*", "·": "*", "÷": "/", "−": "-", "π": "(pi)", "\n": " "})
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**"}
_PERCENT = re.compile(r"%\s*(?:[-+*/),]|of\b|$)|\S%[\s(]")
_DATE = re.compile(r"(?<![\w.])(?:(?:19|20)\d\d([-/])[0-3]?\d\1[0-3]?\d|(?:[0-3]?\d[-/]){2}(?:19|20)\d\d)(?![\w.])")
_LITERAL = re.compile(r"[\d_.]+(?:[eE][-+]?[\d_]+)?").fullmatch
_FEWEST_ARGUMENTS = {"log": 1, "round": 1, "min": 2, "max": 2, "gcd": 2, "lcm": 2, "hypot": 2}
"""For the functions that would still make sense if a comma belonged to a number."""
_PRECISIONS = (60, 600)
"""Digits to work with. The second is tried if the first leaves the answer open."""
_PARSING = threading.Lock()
"""Early releases of Python 3.11 and 3.12 count a tree's depth in one place for all threads, and fail if two parse."""


@dataclass
class Calculated:
    result: int | float | None
    """The nearest double. JSON readers hold numbers so, and so a larger one is given as text alone."""
    text: str
    exact: bool

    def as_text(self) -> str:
        return with_notice(self.text, None if self.exact else f"Rounded to {DIGITS} digits.")


class _Expression:
    def __init__(self, written: str) -> None:
        self._text = written.translate(_SIGNS).strip()
        if _PERCENT.search(self._text):
            raise ToolError("% could be a percentage or a remainder. Write 15% as 15 / 100, and a remainder as 7 % 2.")
        if date := _DATE.search(self._text):
            raise ToolError(f"{date[0]} could be a date. If it is arithmetic, put spaces round its signs.")
        if "#" in self._text or not self._text.isascii():
            raise SyntaxError
        with _PARSING:
            self._tree = ast.parse(self._text, mode="eval").body

    def value(self, arithmetic: Arithmetic, node: ast.expr | None = None) -> Any:
        match node := node or self._tree:
            case ast.Constant(value) if type(value) in (int, float):
                return self._literal(node)
            case ast.Name(name):
                return arithmetic.constant(name)
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                return self.value(arithmetic, operand) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return arithmetic.apply(_OPERATORS[type(sign)], [self.value(arithmetic, one) for one in (left, right)])
            case ast.Call(ast.Name(name), arguments, []):
                self._check_commas(name, arguments)
                return arithmetic.apply(name, [self.value(arithmetic, one) for one in arguments])
            case ast.Tuple():
                raise ToolError("Write numbers with a decimal point and no commas, such as 1234.5.")
        raise SyntaxError

    def _literal(self, node: ast.Constant) -> Fraction:
        """Python's own reading of a decimal has lost its digits after the 17th."""
        text = self._text[node.col_offset : node.end_col_offset]
        if not _LITERAL(text):
            return bounded(Fraction(int(text, 0)))
        if abs(Decimal(text).adjusted()) > MOST_DIGITS:
            raise OverflowError
        return bounded(Fraction(Decimal(text)))

    def _check_commas(self, function: str, arguments: list[ast.expr]) -> None:
        if len(arguments) <= _FEWEST_ARGUMENTS.get(function, len(arguments)):
            return
        spaced = any(self._text[left.end_col_offset : right.col_offset] != "," for left, right in pairwise(arguments))
        for left, right in pairwise(arguments):
            before = re.search(r"(?<![\w.])\d+$", self._text[: left.end_col_offset])
            after = re.match(r",(\d+)", self._text[left.end_col_offset :])
            if not (before and after):
                continue
            thousands = len(before[0]) <= 3 and len(after[1]) == 3
            # Nobody rounds a whole number to decimal places.
            decimal_comma = spaced or (
                function == "round" and isinstance(left, ast.Constant) and right is arguments[-1]
            )
            if thousands or decimal_comma:
                raise ToolError(
                    f"{before[0]}{after[0]} could be one number or two. Write numbers with no commas, "
                    "and put a space after each comma between arguments."
                )


def _calculate(written: str) -> Calculated:
    expression = _Expression(written)
    for precision in _PRECISIONS:
        arithmetic = Arithmetic(precision)
        try:
            text, exact = arithmetic.written(expression.value(arithmetic), last_try=precision == _PRECISIONS[-1])
        except Undecided:
            continue
        number = Decimal(text)
        if exact and number.copy_abs() > 2**53:
            return Calculated(None, text, exact)
        if exact and "." not in text and "e" not in text:
            return Calculated(int(text), text, exact)
        return Calculated(float(number) if abs(number.adjusted()) < 308 else None, text, exact)
    raise ToolError(
        "A part of it cannot be worked out exactly, and lies too near an edge (a whole number, a half, or where a "
        "function has no value) to tell the answer. Simplify that part."
    )


def build(setup: BuiltinSetup) -> list[Tool]:
    @offer(Permission.READ_ONLY)
    def calculator(expression: Annotated[str, Field(max_length=2000)]) -> Calculated:
        """Work out an arithmetic expression. The answer is exact unless it says that it is rounded.

        Args:
            expression: With + - * / // ^, % (remainder), pi, e, and such as sqrt, ln, log10, sin (radians) and round.
        """
        try:
            return _calculate(expression)
        except ZeroDivisionError as error:
            raise ToolError("It divides by zero.") from error
        except ArithmeticError as error:
            raise ToolError(f"A number is too large: over {MOST_DIGITS} digits.") from error
        except (RecursionError, MemoryError) as error:
            raise ToolError("It has too many terms or brackets. Work it out in parts.") from error
        except SyntaxError as error:
            raise ToolError("That is not arithmetic. Write it like 2 * (3 + sqrt(16)) ^ 2, with no commas.") from error
        except TypeError as error:
            raise ToolError("It cannot be worked out: a function has too few or too many arguments.") from error
        except ValueError as error:
            raise ToolError(f"It cannot be worked out: {error}.") from error

    return [calculator]
