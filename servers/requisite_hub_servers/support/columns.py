"""Gives a column of text its type. Where a value could mean two things, it says so and does not guess."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

Kind = Literal["number", "date", "boolean", "text"]
Mark = Literal[".", ","]

_MISSING = frozenset({"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"})
_PLAIN = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?").fullmatch
_CODE = re.compile(r"0[0-9]+|[0-9]{19,}|\+[0-9 ]{8,}").fullmatch
_IP_ADDRESS = re.compile(r"(?:[12]?\d?\d\.){3}[12]?\d?\d").fullmatch
_CURRENCY = "[$€£¥₹₩₽]"
_DRESSED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])?(?P<before>{_CURRENCY}|(?:USD|EUR|GBP|CHF|JPY)(?= ))? ?(?P<inner>-)?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?)(?P<exponent>[eE][-+]?[0-9]{1,2})?(?(open)\)|(?P<last>-)?)"
    rf"(?P<after> ?(?:%|{_CURRENCY})| [^\s\d.,-][^\s]{{0,3}})?"
).fullmatch
_SHAPES: dict[Mark, Callable[[str], object]] = {
    ".": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[,' ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d+)?").fullmatch,
    ",": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,\d+)?").fullmatch,
}
_TIME = r"(?:[T ](\d\d?):(\d\d(?::\d\d(?:\.\d+)?)?) ?([AaPp][Mm])?(Z|[-+]\d\d:?\d\d)?)?"
_DATE = re.compile(
    rf"(\d{{1,4}}|[A-Za-z]{{3,9}})[-/. ](\d\d?|[A-Za-z]{{3,9}})(?:[-/. ]|, )(\d{{1,4}}){_TIME}"
).fullmatch
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:end]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for end in (3, 4, 9)}


@dataclass
class Column:
    name: str
    kind: Kind
    values: Sequence[Any]
    unit: str | None = None
    problem: str | None = None
    """Why it cannot be queried as it is. Other columns still can."""
    mark: Mark | None = None
    """The decimal mark, if its values leave no doubt."""


def number_in(cell: str, mark: Mark) -> tuple[int | float, str] | None:
    """The value and its unit."""
    if mark == "." and _PLAIN(cell):
        return float(cell) if "." in cell else int(cell), ""
    found = len(cell) < 60 and _DRESSED(unicodedata.normalize("NFKC", cell).replace("−", "-").replace("’", "'"))
    if not found or not _SHAPES[mark](found["digits"]):
        return None
    digits = re.sub(f"[^0-9{mark}]", "", found["digits"]).replace(",", ".") + (found["exponent"] or "")
    value = int(digits) if digits.isdigit() and len(digits) < 19 else float(digits)
    negative = found["open"] or found["inner"] or found["last"] or found["sign"] == "-"
    return -value if negative else value, (found["before"] or found["after"] or "").strip()


def _date_in(cell: str, day_first: bool) -> str | None:
    if not (found := _DATE(cell)):
        return None
    first, second, third, hour, minutes, half, zone = found.groups()
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, third
    elif len(third) == 4 or (len(third) == 2 and ("/" in cell or not (first + second).isdigit())):
        in_order = second.isalpha() or (day_first and first.isdigit())
        year, month, day = (third, second, first) if in_order else (third, first, second)
    else:
        return None
    try:
        # Two digits stand for 1930 to 2029, as in spreadsheets.
        full_year = int(year) if len(year) == 4 else (int(year) - 30) % 100 + 1930
        written = date(full_year, _MONTHS.get(month.lower()) or int(month), int(day)).isoformat()
    except ValueError:
        return None
    if hour is None:
        return written
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
    return f"{written} {hours:02}:{minutes}{zone or ''}"


def as_text(name: str, cells: Sequence[str]) -> Column:
    return Column(name, "text", [cell or None for cell in cells])


class Typing:
    """`place` says where the cell at an index is, for messages."""

    def __init__(self, name: str, cells: Sequence[str], place: Callable[[int], str]) -> None:
        self._name, self._cells, self._place = name, cells, place
        self._distinct = [cell for cell in dict.fromkeys(cells) if len(cell) > 4 or cell.lower() not in _MISSING]

    def column(self, mark: Mark | None, likely_mark: Mark | None, day_first: bool | None) -> Column:
        """`likely_mark` decides only between readings that fit equally."""
        distinct = self._distinct
        if not distinct or any(map(_CODE, distinct)) or all(map(_IP_ADDRESS, distinct)):
            return as_text(self._name, self._cells)
        if all(cell.lower() in ("true", "false") for cell in distinct):
            return self._typed("boolean", {cell: cell.lower() == "true" for cell in distinct})
        return self._numbers(mark, likely_mark) or self._dates(day_first) or as_text(self._name, self._cells)

    def _numbers(self, given: Mark | None, likely: Mark | None) -> Column | None:
        if given != "," and all(map(_PLAIN, self._distinct)):
            # The usual case, and quick. Only 1.234 could also be a whole number.
            pointed = [cell for cell in self._distinct if "." in cell]
            if not pointed or not all(map(_SHAPES[","], (cell.lstrip("-") for cell in pointed))):
                values = {cell: float(cell) if "." in cell else int(cell) for cell in self._distinct}
                return self._typed("number", values, mark="." if pointed else None)
        marks: list[Mark] = [given] if given else [".", ","]
        readings = self._best_readings(number_in, marks)
        if not readings:
            return None
        mark = likely if likely in readings else next(iter(readings))
        numbers = readings[mark]
        units = {unit: cell for cell, (_, unit) in numbers.items() if unit}
        # Such as house numbers with their streets: not one quantity.
        if len(units) > 3:
            return None
        if problem := self._stray(numbers, "number"):
            return problem
        if len(units) > 1:
            return self._unclear(list(units.values())[1], f"is in another unit than '{next(iter(units.values()))}'.")
        if likely not in readings and (cell := _disagreement(readings.values())):
            return self._unclear(cell, "could have a decimal point or a decimal comma. Set reading.decimal.")
        values = {cell: value for cell, (value, _) in numbers.items()}
        return self._typed("number", values, unit=next(iter(units), None), mark=mark if len(readings) == 1 else None)

    def _dates(self, day_first: bool | None) -> Column | None:
        if day_first is None and all(cell.count(".") >= 2 and "/" not in cell for cell in self._distinct):
            day_first = True  # Nobody writes the month first with points.
        readings = self._best_readings(_date_in, [True, False] if day_first is None else [day_first])
        if not readings:
            return None
        dates = next(iter(readings.values()))
        if problem := self._stray(dates, "date"):
            return problem
        if cell := _disagreement(readings.values()):
            return self._unclear(cell, "could have the day or the month first. Set reading.day_first.")
        return self._typed("date", dates)

    def _best_readings(self, read: Callable[[str, Any], Any], ways: Sequence[Any]) -> dict[Any, dict[str, Any]]:
        """The values by each way of reading that fits the most cells. Empty unless that is at least half."""
        sample = self._cells[:: len(self._cells) // 200 + 1]
        filled = [cell for cell in sample if cell.lower() not in _MISSING] or self._distinct[:200]
        if 2 * sum(any(read(cell, way) for way in ways) for cell in filled) < len(filled):
            return {}
        readings = {way: {cell: value for cell in self._distinct if (value := read(cell, way))} for way in ways}
        most = max(map(len, readings.values()))
        return {way: values for way, values in readings.items() if len(values) == most}

    def _stray(self, values: Collection[str], kind: Kind) -> Column | None:
        """SQL would count such a cell as 0, or sort it last, without a word."""
        if len(values) == len(self._distinct):
            return None
        cell = next(cell for cell in self._distinct if cell not in values)
        return self._unclear(
            cell,
            f"is not a {kind} like the rest. If it stands for no value, list it in reading.missing. "
            "If its line is not data, list that in reading.skip_lines.",
        )

    def _typed(self, kind: Kind, values: dict[str, Any], **more: Any) -> Column:
        return Column(self._name, kind, list(map(values.get, self._cells)), **more)

    def _unclear(self, cell: str, why: str) -> Column:
        column = as_text(self._name, self._cells)
        column.problem = (
            f"In column '{self._name}', '{cell[:80]}' ({self._place(self._cells.index(cell))}) {why} "
            "To take the column as it is written, list it in reading.text_columns."
        )
        return column


def _disagreement(readings: Collection[dict[str, Any]]) -> str | None:
    first, *others = readings
    return next((cell for other in others for cell in first if first[cell] != other.get(cell)), None)
