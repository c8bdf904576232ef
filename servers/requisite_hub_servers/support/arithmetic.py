"""Numbers that are either exact fractions, or intervals that surely hold the true value."""

import decimal
import functools
import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from requisite_hub import ToolError

MOST_DIGITS = 4000
DIGITS = 15
"""Those of an answer that is rounded."""
_LONGEST_DECIMAL = 100
_TOO_LARGE = 10**MOST_DIGITS
_LARGEST_EXPONENT = 10**6
_CONSTANTS = ("pi", "e", "tau")
_NOT_REAL = "the result is not a real number"
Number = Any
"""A `Fraction`, or one of mpmath's intervals."""


class Undecided(Exception):
    """An interval is too wide to give the answer."""


def bounded(number: Fraction) -> Fraction:
    if not abs(number) < _TOO_LARGE:
        raise OverflowError
    return number


class Arithmetic:
    """Operators and functions, at one precision for what cannot be exact."""

    def __init__(self, precision: int) -> None:
        self._precision = precision
        self._functions: dict[str, Callable[..., Number]] = {
            "+": functools.partial(self._combine, operator.add),
            "-": functools.partial(self._combine, operator.sub),
            "*": functools.partial(self._combine, operator.mul),
            "/": self._divide,
            "//": lambda a, b: self._stepped(math.floor, self._divide(a, b)),
            "%": lambda a, b: self.apply("-", [a, self.apply("*", [b, self.apply("//", [a, b])])]),
            "**": self._power,
            "pow": self._power,
            "sqrt": lambda x: self._power(x, Fraction(1, 2)),
            "cbrt": self._cube_root,
            "hypot": lambda *sides: self._power(self._sum_of_squares(sides), Fraction(1, 2)),
            "exp": lambda x: self._power(self.constant("e"), x),
            "ln": lambda x: self._logarithm(x, self.constant("e")),
            "log": self._logarithm,
            "log2": lambda x: self._logarithm(x, Fraction(2)),
            "log10": lambda x: self._logarithm(x, Fraction(10)),
            **{name: functools.partial(self._circular, name) for name in ("sin", "cos", "tan")},
            "asin": lambda x: self._angle(x, self._other_side(x)),
            "acos": lambda x: self._angle(self._other_side(x), x),
            "atan": lambda x: self._angle(x, Fraction(1)),
            "atan2": self._angle,
            "sinh": lambda x: self._hyperbolic("-", x),
            "cosh": lambda x: self._hyperbolic("+", x),
            "tanh": lambda x: self._divide(self._hyperbolic("-", x), self._hyperbolic("+", x)),
            "degrees": lambda x: self._divide(x * 180, self.constant("pi")),
            "radians": lambda x: self.apply("*", [x / 180, self.constant("pi")]),
            "abs": abs,
            "floor": lambda x: self._stepped(math.floor, x),
            "ceil": lambda x: self._stepped(math.ceil, x),
            "round": self._round,
            "min": functools.partial(self._extreme, min),
            "max": functools.partial(self._extreme, max),
            **{name: functools.partial(_whole, name) for name in ("gcd", "lcm", "factorial", "comb", "perm")},
        }

    @functools.cached_property
    def _intervals(self) -> Any:
        from mpmath.ctx_iv import MPIntervalContext  # type: ignore[import-untyped]

        context = MPIntervalContext()
        context.dps = self._precision
        return context

    def constant(self, name: str) -> Number:
        if name in self._functions:
            raise ValueError(f"{name} is a function, so write {name}(…)")
        if name not in _CONSTANTS:
            raise self._unknown()
        return self._intervals.pi * 2 if name == "tau" else +getattr(self._intervals, name)

    def apply(self, name: str, arguments: list[Number]) -> Number:
        if name not in self._functions:
            raise self._unknown()
        value = self._functions[name](*arguments)
        if isinstance(value, Fraction):
            return bounded(value) if value.denominator < _TOO_LARGE else self._interval(value)
        low, high = self._ends(value)
        bounded(min(abs(low), abs(high)))
        return value

    def written(self, value: Number, *, last_try: bool) -> tuple[str, bool]:
        """Give the digits of a value, and whether they are exact."""
        if isinstance(value, Fraction):
            if value.denominator == 1:
                return str(value.numerator), True
            context = decimal.Context(_LONGEST_DECIMAL + len(str(abs(int(value)))))
            digits = context.divide(value.numerator, value.denominator)
            if not context.flags[decimal.Inexact]:
                return _spelled(digits, plain_up_to=MOST_DIGITS), True
        low, high = self._ends(value)
        if low <= 0 <= high and last_try and high - low < Fraction(1, 10 ** (self._precision - 100)):
            return "0", False  # Such as sin(pi), which no precision tells from zero.
        ends = {_spelled(_rounded(end), plain_up_to=DIGITS) for end in (low, high)}
        if len(ends) > 1:
            raise Undecided
        return ends.pop(), False

    def _unknown(self) -> ToolError:
        names = ", ".join(name for name in (*_CONSTANTS, *self._functions) if name.isalnum())
        return ToolError(f"A name in it is unknown. There are: {names}.")

    def _interval(self, number: Number) -> Any:
        return self._intervals.mpf(number.numerator) / number.denominator if isinstance(number, Fraction) else number

    def _ends(self, number: Number) -> tuple[Fraction, Fraction]:
        if isinstance(number, Fraction):
            return number, number
        low, high = (_fraction(*end) for end in number._mpi_)
        return low, high

    def _sign(self, number: Number) -> int:
        low, high = self._ends(number)
        if low != high and low <= 0 <= high:
            raise Undecided
        return (low > 0) - (high < 0)

    def _combine(self, how: Callable[[Any, Any], Any], a: Number, b: Number) -> Number:
        if isinstance(a, Fraction) and isinstance(b, Fraction):
            return how(a, b)
        return how(self._interval(a), self._interval(b))

    def _divide(self, a: Number, b: Number) -> Number:
        if not self._sign(b):
            raise ZeroDivisionError
        return self._combine(operator.truediv, a, b)

    def _stepped(self, step: Callable[[Fraction], Fraction | int], number: Number) -> Fraction:
        low, high = map(step, self._ends(number))
        if low != high:
            raise Undecided
        return Fraction(low)

    def _round(self, number: Number, places: Number = Fraction(0)) -> Fraction:
        """Halves go away from zero, as on paper: Python's own gives 2 for 2.5, and 2.67 for 2.675."""
        if abs(_integer(places)) > MOST_DIGITS:
            raise OverflowError
        unit = Fraction(10) ** -_integer(places)
        return self._stepped(lambda x: unit * math.floor(abs(x) / unit + Fraction(1, 2)) * (-1 if x < 0 else 1), number)

    def _extreme(self, choose: Callable[..., Any], first: Number, *others: Number) -> Number:
        ends = [self._ends(number) for number in (first, *others)]
        low, high = (choose(side) for side in zip(*ends, strict=True))
        return low if low == high else self._intervals.mpf([self._interval(low).a, self._interval(high).b])

    def _power(self, base: Number, exponent: Number) -> Number:
        whole = isinstance(exponent, Fraction) and exponent.denominator == 1
        if whole and 0 <= exponent <= 2:
            return base ** int(exponent) if exponent else Fraction(1)
        sign = self._sign(base)
        if sign == 0:
            return self._divide(Fraction(0), Fraction(self._sign(exponent) > 0))
        if sign < 0 and not whole:
            raise ValueError(_NOT_REAL)
        if sign < 0:
            return self._power(-base, exponent) * (-1 if exponent % 2 else 1)
        if isinstance(base, Fraction) and isinstance(exponent, Fraction):
            root = _exact_root(base, exponent.denominator)
            if root and Fraction(math.log10(max(root.as_integer_ratio()))) * abs(exponent.numerator) <= MOST_DIGITS:
                return root**exponent.numerator
        logarithm = self._intervals.ln(self._interval(base)) * self._interval(exponent)
        if max(map(abs, self._ends(logarithm))) > _LARGEST_EXPONENT / 4:
            raise OverflowError
        return self._intervals.exp(logarithm)

    def _cube_root(self, x: Number) -> Number:
        return self._power(abs(x), Fraction(1, 3)) * self._sign(x)

    def _sum_of_squares(self, sides: tuple[Number, ...]) -> Number:
        return functools.reduce(self._functions["+"], (side**2 for side in sides))

    def _logarithm(self, x: Number, base: Number = None) -> Number:
        if base is None:
            raise ToolError("log could be to base e or 10. Write ln(x), log10(x) or log(x, base).")
        if self._sign(x) <= 0 or self._sign(base) <= 0:
            raise ValueError(_NOT_REAL)
        if isinstance(x, Fraction) and x == 1 and self._sign(self.apply("-", [base, x])):
            return Fraction(0)
        value = self._divide(*(self._intervals.ln(self._interval(number)) for number in (x, base)))
        if isinstance(x, Fraction) and isinstance(base, Fraction):
            guess = self._ends(value)[0].limit_denominator(12)
            power = self._power(base, guess) if abs(guess - self._ends(value)[0]) < 1e-30 else None
            if isinstance(power, Fraction) and power == x:
                return guess
        return value

    def _circular(self, name: str, x: Number) -> Number:
        if isinstance(x, Fraction) and x == 0:
            return Fraction(name == "cos")
        return getattr(self._intervals, name)(self._interval(x))

    def _other_side(self, x: Number) -> Number:
        return self._power(self.apply("-", [Fraction(1), x**2]), Fraction(1, 2))

    def _angle(self, y: Number, x: Number) -> Number:
        if isinstance(y, Fraction) and y == 0:
            return self.constant("pi") if self._sign(x) < 0 else y
        return self._intervals.atan2(self._interval(y), self._interval(x))

    def _hyperbolic(self, sign: str, x: Number) -> Number:
        return self.apply(sign, [self.apply("exp", [x]), self.apply("exp", [-x])]) / 2


def _fraction(sign: int, mantissa: int, exponent: int, _bits: int) -> Fraction:
    """Read the end of an interval. With no mantissa and an exponent, it is infinite."""
    if exponent and not mantissa:
        raise Undecided
    if abs(exponent) > _LARGEST_EXPONENT:
        raise OverflowError
    return (-1 if sign else 1) * int(mantissa) * Fraction(2) ** int(exponent)


def _integer(number: Number) -> int:
    if not isinstance(number, Fraction) or number.denominator != 1:
        raise ValueError("a whole number is needed")
    return number.numerator


def _whole(name: str, *arguments: Number) -> Fraction:
    numbers = list(map(_integer, arguments))
    if name == "comb" and len(numbers) == 2 and numbers[1] <= numbers[0]:
        numbers[1] = min(numbers[1], numbers[0] - numbers[1])
    # The last argument is how many factors the product has.
    counts = name in ("factorial", "comb", "perm") and numbers and numbers[0] > 1
    if counts and (numbers[-1] > MOST_DIGITS or numbers[-1] * math.log10(numbers[0]) > 10 * MOST_DIGITS):
        raise OverflowError
    return Fraction(getattr(math, name)(*numbers))


def _exact_root(number: Fraction, degree: int) -> Fraction | None:
    if degree == 1 or number == 1:
        return number
    roots = []
    for whole in number.as_integer_ratio():
        if whole > 1 and degree >= whole.bit_length():
            return None
        root = 1 if whole == 1 else 1 << -(-whole.bit_length() // degree)
        while root > 1 and (nearer := ((degree - 1) * root + whole // root ** (degree - 1)) // degree) < root:
            root = nearer
        if root**degree != whole:
            return None
        roots.append(root)
    return Fraction(*roots)


def _rounded(number: Fraction) -> decimal.Decimal:
    # Only the leading digits go into a decimal: turning a huge denominator into one takes seconds.
    shift = DIGITS + 5 - int((number.numerator.bit_length() - number.denominator.bit_length()) * math.log10(2))
    context = decimal.Context(DIGITS, decimal.ROUND_HALF_UP)
    return context.scaleb(round(number * Fraction(10) ** shift), -shift).normalize(context)


def _spelled(number: decimal.Decimal, plain_up_to: int) -> str:
    return f"{number:f}" if -7 < number.adjusted() < plain_up_to else f"{number:e}"
