"""The SQL functions that take the place of SQLite's arithmetic, which counts text as 0 and adds decimals in binary."""

import decimal
import functools
import math
import re
import sqlite3
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any, NamedTuple

from requisite_hub import ToolError
from requisite_hub_servers.support import times
from requisite_hub_servers.support.cells import fits_a_double
from requisite_hub_servers.support.tables import DataTable

SqlNumber = int | float
NUMBER_TEXT = re.compile(r"\s*[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?\s*").fullmatch
ISO_TIME = re.compile(r"(?:\d{4}-\d\d-\d\d|\d\d:\d\d|now$)").match
CONTEXT = decimal.Context(700, decimal.ROUND_HALF_UP)
"""Wide enough to add any two doubles exactly."""
_QUOTIENT = decimal.Context(40)
_PLACES = 12
"""A window's sum is taken in two native parts: the whole numbers, and the rest in units of this many places."""
_BATCH = 4096
_ROUNDED = "Some results have more digits than a number holds, and are rounded to about 16."
_BY_ZERO = "Something was divided by zero. That gives NULL, which sums and averages leave out."
MOST_PLACES = 15
MOST_UNITS = 10**15
"""A double gives back any decimal of 15 digits."""


class Scale(NamedTuple):
    """Says that some numbers are whole in units of a decimal place, and have at most `most` such units."""

    places: int
    most: int
    real: bool
    """False if SQLite has them as integers."""


def as_decimal(number: SqlNumber) -> Decimal:
    """Give a number as it was written, which is the shortest decimal that reads as the same double."""
    return Decimal(repr(number))


def exact_sum(numbers: Iterable[SqlNumber]) -> Decimal:
    numbers = list(numbers)
    # Most amounts have a few decimal places, and those add up far sooner as whole numbers.
    if max(map(abs, numbers), default=0) < 1e10 and all(round(number, 4) == number for number in numbers[:3]):
        units = [round(number * 10_000) for number in numbers]
        if [unit / 10_000 for unit in units] == numbers:
            return CONTEXT.scaleb(sum(units), -4)
    with decimal.localcontext(CONTEXT):
        return sum(map(Decimal, map(repr, numbers)), Decimal(0))


class ExactFunctions:
    """Adds the functions that `rewriting.py` calls to a connection. One query uses them at a time."""

    def __init__(self, connection: sqlite3.Connection, table: DataTable) -> None:
        self._table = table
        self._refusals: list[str] = []
        self.notes: set[str] = set()
        scalars: dict[str, Callable[..., Any]] = {
            "number": self._number,
            "time": self._time,
            "no_time": self._no_time,
            "compare": self._compare,
            "add": functools.partial(self._operate, CONTEXT.add),
            "sub": functools.partial(self._operate, CONTEXT.subtract),
            "mul": functools.partial(self._operate, CONTEXT.multiply),
            "mod": lambda a, b: self._operate(CONTEXT.remainder, a, b) if b else None,
            "terms": self._terms,
            "div": self._divide,
            "ratio": self._ratio,
            "round": self._round,
            "whole": lambda value: None if value is None else int(value),
            "rest": self._rest,
            "join": self._join,
        }
        for name, function in scalars.items():
            connection.create_function(f"exact_{name}", -1, function, deterministic=True)
        for name in ("sum", "avg"):
            aggregate: Any = functools.partial(_Sum, functools.partial(self._finish, name))
            connection.create_aggregate(f"exact_{name}", 1, aggregate)

    def begin(self, refusals: list[str]) -> None:
        """Start a query. SQLite drops the words of an error in a function, so they are put in this list."""
        self._refusals = refusals
        self.notes = set()

    def _refusal(self, message: str) -> ValueError:
        self._refusals.append(message)
        return ValueError(message)

    def _number(self, value: Any, column: int | None = None) -> SqlNumber | None:
        """Text that a query made, such as a year, may be a number. Text straight from a `column` never is."""
        if value is None or isinstance(value, int | float):
            return value
        if column is None and value == "":
            return None
        if column is None and isinstance(value, str) and NUMBER_TEXT(value):
            return self._result(Decimal(value), whole=value.strip().lstrip("+-").isdigit())
        found, why = self._locate(value, column)
        raise self._refusal(
            f"{found} is text, so it cannot be computed with or compared with a number. {why}"
            "To compare it as text, put the other side in 'single quotes'. To take the number out of it, "
            "remove all else first, as in CAST(replace(x, ' M', '') AS REAL)."
        )

    def _time(self, value: Any, column: int) -> Any:
        if value is None or (isinstance(value, str) and ISO_TIME(value)):
            return value
        found, why = self._locate(value, column)
        if isinstance(value, int | float):
            why = "If it counts days as a spreadsheet does, write date('1899-12-30', x || ' days')."
        raise self._refusal(f"{found} is not a date like 2024-01-31 or a time like 09:30. {why}".strip())

    def _no_time(self, function: str, *arguments: Any) -> None:
        """SQLite's date functions give NULL for whatever they do not understand."""
        if None not in arguments and "" not in arguments:
            raise self._refusal(
                f"SQLite does not understand {function}({', '.join(repr(each)[:80] for each in arguments)}). It takes "
                "dates like '2024-01-31', seconds with 'unixepoch', steps in days, months or years such as '-7 days', "
                "'start of month' and 'weekday 1'. strftime takes the format first, with %Y %m %d %H %M %S %j %w %W."
            )

    def _compare(self, a: Any, b: Any, operator: str) -> int | None:
        try:
            return None if a is None or b is None else times.compare(str(a), str(b), operator)
        except ToolError as error:
            raise self._refusal(str(error)) from error

    def _locate(self, value: Any, position: int | None) -> tuple[str, str]:
        """Name the cell that holds a value, and say why its column is text."""
        columns = self._table.columns
        shown = repr(value)[:80]
        for column in columns if position is None else [columns[position]]:
            if value in column.values:
                found = f"In column '{column.name}', {shown} ({self._table.place(column.values.index(value))})"
                why = "For dates, use julianday() or strftime()." if column.kind == "date" else column.why_text
                return found, why and f"{why} "
        return shown, ""

    def _result(self, number: Decimal, *, whole: bool) -> SqlNumber:
        if whole and abs(number) < 2**63:
            return int(number)
        result = float(number)
        if whole or math.isinf(result):
            raise self._refusal("A result is too large to be exact. For a rounded one, multiply a part of it by 1.0.")
        if _ROUNDED not in self.notes and as_decimal(result) != number and not fits_a_double(number):
            self.notes.add(_ROUNDED)
        return result

    def _operate(self, operation: Callable[[Decimal, Decimal], Decimal], a: Any, b: Any) -> SqlNumber | None:
        if a is None or b is None:
            return None
        return self._result(operation(as_decimal(a), as_decimal(b)), whole=type(a) is type(b) is int)

    def _terms(self, operator: str, a: Any, b: Any) -> SqlNumber | None:
        """Add or subtract on the way into a sum."""
        if (a is None) != (b is None):
            raise self._refusal(
                f"A row has {b if a is None else a} on one side of + or - and no value on the other, so the sum would "
                "leave it out. To count an empty cell as 0, write coalesce(x, 0). To leave such rows out, write "
                "WHERE x IS NOT NULL."
            )
        return self._operate(CONTEXT.add if operator == "add" else CONTEXT.subtract, a, b)

    def _divide(self, a: Any, b: Any, cut: bool = False) -> SqlNumber | None:
        """With `cut`, the query itself makes a whole number of the quotient."""
        if a is not None and b == 0:
            self.notes.add(_BY_ZERO)
        if a is None or not b:
            return None
        if type(a) is type(b) is int and a % b:
            if not cut:
                raise self._refusal(
                    f"{a} / {b} has two readings, since SQLite drops the remainder of whole numbers. "
                    "Write 1.0 * a / b to keep it, or CAST(a / b AS INTEGER) to drop it."
                )
            return int(CONTEXT.divide_int(a, b))
        return self._operate(_QUOTIENT.divide, a, b)

    def _ratio(self, a: int | None, b: int | None, up: int, down: int) -> SqlNumber | None:
        """Divide whole numbers of units. Python gives the nearest double, so only the note needs decimals."""
        if a is None or not b:
            return self._divide(a, b)
        if _ROUNDED in self.notes:
            return a * up / (b * down)
        return self._result(_QUOTIENT.divide(a * up, b * down), whole=False)

    def _round(self, value: Any, places: Any = 0) -> SqlNumber | None:
        if value is None or places is None:
            return None
        unit = Decimal(1).scaleb(-max(min(int(places), 300), -300))
        rounded = CONTEXT.quantize(as_decimal(value), unit)
        return self._result(rounded, whole=type(value) is int and abs(value) > 2**53)

    def _finish(self, name: str, total: Decimal, count: int, whole: bool) -> SqlNumber | None:
        if not count:
            return None
        return (
            self._result(total, whole=whole)
            if name == "sum"
            else self._result(_QUOTIENT.divide(total, count), whole=False)
        )

    def _rest(self, value: Any) -> int | None:
        if not isinstance(value, float):
            return None
        rest = CONTEXT.remainder(as_decimal(value), 1).scaleb(_PLACES, CONTEXT)
        if rest != round(rest):
            self.notes.add(f"Sums over a window are rounded to {_PLACES} decimal places.")
        return round(rest)

    def _join(self, name: str, wholes: int | None, rests: int | None, count: int) -> SqlNumber | None:
        total = CONTEXT.add(wholes or 0, CONTEXT.scaleb(rests or 0, -_PLACES))
        return self._finish(name, total, count, rests is None)


class _Sum:
    def __init__(self, finish: Callable[[Decimal, int, bool], SqlNumber | None]) -> None:
        self._finish = finish
        self._waiting: list[SqlNumber] = []
        self._total = Decimal(0)
        self._count = 0
        self._whole = True

    def step(self, value: SqlNumber | None) -> None:
        if value is not None:
            self._waiting.append(value)
            if len(self._waiting) == _BATCH:
                self._add()

    def finalize(self) -> SqlNumber | None:
        self._add()
        return self._finish(self._total, self._count, self._whole)

    def _add(self) -> None:
        self._total = CONTEXT.add(self._total, exact_sum(self._waiting))
        self._count += len(self._waiting)
        self._whole = self._whole and float not in set(map(type, self._waiting))
        self._waiting.clear()
