"""Gives a column of text its type, if nothing is lost by that. Where a value could mean two things, it says so."""

import functools
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from requisite_hub_servers.support.cells import CURRENCY, PLAIN, SHAPES, Mark, Quantity, date_in, is_currency, number_in
from requisite_hub_servers.support.times import layouts

Kind = Literal["number", "date", "boolean", "text"]

MISSING = frozenset({"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"})
_MISSING_AS_WRITTEN = frozenset(
    "".join(letters) for word in MISSING if word for letters in product(*zip(word, word.upper(), strict=True))
)
_IP_ADDRESS = re.compile(r"(?:[12]?\d?\d\.){3}[12]?\d?\d").fullmatch
_NAME_OF_CODES = re.compile(
    r"(?i)(?:^|[\W_])(?:versions?|ver|release|revision|firmware|section|chapter|clause|id|code|sku|part|ref"
    r"|serial|phone|telephone|tel|mobile|fax|zip|postcode|ip)(?:[\W_]*(?:no|nr|num|number))?\W*$"
).search
_VERSION = re.compile(r"(?:\d\d?|20\d\d)(?:\.\d\d?)?").fullmatch
_QUANTITY = re.compile(rf"[-+−(<>~ ]*(?:{CURRENCY}|[vV])? ?[-+(.]*\d[\d.,:/'’\s-]*(?:[eE][-+]\d+)?\D{{0,12}}").fullmatch
_SPELLED_DATE = re.compile(r"\d\d?(?:\.|er)? (?:de )?[^\W\d]{3,12}\.?,? (?:de )?(?:19|20)\d\d(?: г\.| r\.)?").fullmatch
"""In any language, such as 1. März 2024."""
_ISO_DATE = re.compile(r"\d{4}-\d\d(?:-\d\d|$)").match
_ZONE = re.compile(r":\d\d(?:\.\d+)?(Z|[-+]\d\d:?\d\d)?$")
_TO_CONVERT = "To read the column as numbers or dates all the same, list it in reading.typed_columns."
_AS_WRITTEN = "To take the column as it is written, list it in reading.text_columns."


class Reading(BaseModel):
    """Leave this out unless an error asks for it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    encoding: str | None = None
    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    header_line: Annotated[int, Field(ge=0)] | None = None
    last_line: Annotated[int, Field(ge=1)] | None = None
    skip_lines: tuple[int, ...] = ()
    totals: Literal["keep", "drop"] | None = None
    decimal: Mark | None = None
    day_first: bool | None = None
    earliest_year: Annotated[int, Field(ge=1500, le=2100)] | None = None
    missing: tuple[str, ...] = ()
    text_columns: tuple[str, ...] = ()
    typed_columns: tuple[str, ...] = ()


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
    why_text: str = ""
    """For a column that looks like numbers and is text, what to tell a query that computes with it."""
    notes: list[str] = field(default_factory=list)
    """What to tell each query that uses it."""

    @functools.cached_property
    def distinct(self) -> list[Any]:
        return list(dict.fromkeys(self.values))

    @functools.cached_property
    def layouts(self) -> set[str]:
        """How its dates are written, if it holds nothing else. In JSON such a column is still text."""
        return layouts(self.distinct)

    @functools.cached_property
    def misordered(self) -> str | None:
        """A value that shows that this column's order as text is not that of what it stands for."""
        return misordered(self.distinct) if self.kind == "text" else None


def misordered(values: Iterable[Any]) -> str | None:
    """Find a text that stands for an amount, a time or a version, among values that would sort wrongly as text."""
    distinct = [value for value in dict.fromkeys(values) if value is not None and value != ""]
    texts = [value for value in distinct if isinstance(value, str)]
    if len(texts) < len(distinct):
        return texts[0] if texts else None
    if all(map(_ISO_DATE, texts)):
        return texts[0] if len({zone[1] for text in texts if (zone := _ZONE.search(text))}) > 1 else None
    dates = [text for text in texts if _has_year_last(text)]
    if len(texts) > 1 and 2 * len(dates) >= len(texts):
        return dates[0]
    amounts = [text for text in texts if len(text) < 60 and _QUANTITY(re.sub("[年月년월]", "-", text))]
    # Codes of one width, such as 01234 or 09:30, are in order as text.
    shapes = {re.sub(r"\d", "0", text) for text in texts}
    if 2 * len(amounts) >= len(texts) > 1 and (len(shapes) > 1 or amounts[0].startswith(("-", "(", "−"))):
        return amounts[0]
    return None


def _has_year_last(text: str) -> bool:
    if text[:4].isdigit():
        return False
    if _SPELLED_DATE(text):
        return True
    # The last reading is for a month, such as 03/2024 or March 2024.
    dated = date_in(text, True, 2000) or date_in(text, False, 2000) or date_in(f"1 {text}", True, 2000)
    return bool(dated or re.fullmatch(r"\d\d[-.]\d\d[-.]\d\d", text))


def as_text(name: str, cells: Sequence[str], why: str = "") -> Column:
    return Column(name, "text", [cell or None for cell in cells], why_text=why)


class Typing:
    """Types one column. `place` says where the cell at an index is, for messages."""

    def __init__(self, name: str, cells: Sequence[str], place: Callable[[int], str], reading: Reading) -> None:
        self._name = name
        self._cells = cells
        self._place = place
        self._reading = reading
        self._insisted = name in reading.typed_columns
        every = dict.fromkeys(cells)
        self._missing = sorted(every.keys() & _MISSING_AS_WRITTEN, key=cells.index)
        for cell in ("", *self._missing):
            every.pop(cell, None)
        self._distinct = list(every)

    def column(self, likely_mark: Mark | None) -> Column:
        """`likely_mark` decides only between readings that fit equally."""
        distinct = self._distinct
        if not distinct or (all(map(_IP_ADDRESS, distinct)) and not self._insisted):
            return as_text(self._name, self._cells)
        if all(cell.lower() in ("true", "false") for cell in distinct):
            return self._typed("boolean", {cell: cell.lower() == "true" for cell in distinct})
        return self._numbers(likely_mark) or self._dates() or as_text(self._name, self._cells)

    def _numbers(self, likely: Mark | None) -> Column | None:
        given = self._reading.decimal
        if given != "," and all(map(PLAIN, self._distinct)):
            # The usual case, and quick. Only 1.234 could also be a whole number.
            pointed = [cell for cell in self._distinct if "." in cell]
            if not pointed or not all(map(SHAPES[","], (cell.lstrip("-") for cell in pointed))):
                values = {cell: float(cell) if "." in cell else int(cell) for cell in self._distinct}
                padded = next((cell for cell in pointed if cell[-1] == "0" and cell[-2] != "."), None)
                return self._converted(values, padded, mark="." if pointed else None)
        marks: list[Mark] = [given] if given else [".", ","]
        readings = self._best_readings(number_in, marks)
        if not readings:
            return None
        mark = likely if likely in readings else next(iter(readings))
        numbers: dict[str, Quantity] = readings[mark]
        if not self._insisted and (cell := next((cell for cell in numbers if numbers[cell].loss), None)):
            return as_text(self._name, self._cells, f"{self._cite(cell)} {numbers[cell].loss}. {_TO_CONVERT}")
        if problem := self._stray(numbers, "number") or self._mixed_units(numbers):
            return problem
        cell = _disagreement(readings.values())
        if cell and (likely not in readings or (likely == "." and _look_whole(numbers))):
            return self._unclear(cell, "could have a decimal point or a decimal comma. Set reading.decimal.")
        values = {cell: number.value for cell, number in numbers.items()}
        dressed = next((cell for cell, number in numbers.items() if number.unit), None)
        changed = dressed or next((cell for cell in values if cell != str(values[cell])), None)
        unit = numbers[dressed].unit if dressed else None
        return self._converted(values, changed, unit=unit, mark=mark if len(readings) == 1 else None)

    def _converted(self, values: dict[str, Any], changed: str | None, **more: Any) -> Column:
        """`changed` is a cell that its number does not give back as it was written."""
        if not self._insisted:
            fractional = next((cell for cell in values if "." in cell), None)
            if _NAME_OF_CODES(re.sub("(?<=[a-z])(?=[A-Z])", " ", self._name)) and (cell := changed or fractional):
                why = f"Its name is that of a code or a version, as in {self._cite(cell)}. {_TO_CONVERT}"
                return as_text(self._name, self._cells, why)
            if changed and "." in changed and all(map(_VERSION, values)):
                shorter = next((cell for cell in values if cell[-2:-1] == "."), None)
                if shorter and changed[-3] == "." and changed[-1] == "0":
                    return self._unclear(changed, f"may be a version, which comes after '{shorter}'. {_TO_CONVERT}")
        return self._typed("number", values, changed, **more)

    def _mixed_units(self, numbers: dict[str, Quantity]) -> Column | None:
        units = {number.unit: cell for cell, number in numbers.items() if number.unit or number.value}
        # Accounts often show the currency in their first row alone.
        if any(map(is_currency, units)):
            units.pop("", None)
        if len(units) < 2:
            return None
        first, second, *_ = units.values()
        return self._unclear(second, f"is in another unit than '{first}', or one of them has none.")

    def _dates(self) -> Column | None:
        day_first = self._reading.day_first
        if day_first is None and all(cell.count(".") >= 2 and "/" not in cell for cell in self._distinct):
            day_first = True  # Nobody writes the month first with points.
        earliest = self._reading.earliest_year
        ways = [True, False] if day_first is None else [day_first]
        readings = self._best_readings(lambda cell, way: date_in(cell, way, earliest or 2000), ways)
        if not readings or (_NAME_OF_CODES(self._name) and not self._insisted):
            return None
        way, dates = next(iter(readings.items()))
        if problem := self._stray(dates, "date"):
            return problem
        if cell := _disagreement(readings.values()):
            return self._unclear(cell, "could have the day or the month first. Set reading.day_first.")
        shortened = (cell for cell in dates if dates[cell][:4] not in cell or date_in(cell, way, 1800) != dates[cell])
        if not earliest and (cell := next(shortened, None)):
            return self._unclear(
                cell,
                "has a year of two digits. If it is a date with the year last, set reading.earliest_year: "
                "1950 makes such years 1950 to 2049.",
            )
        if len({zone[1] for date in dates.values() if (zone := _ZONE.search(date))}) > 1:
            return as_text(self._name, self._cells, "Its times are in several zones, which datetime() evens out.")
        return self._typed("date", dates, next((cell for cell in dates if cell[:10] != dates[cell][:10]), None))

    def _best_readings(self, read: Callable[[str, Any], Any], ways: Sequence[Any]) -> dict[Any, dict[str, Any]]:
        """The values by each way of reading that fits the most cells. Empty unless that is at least half."""
        sample = self._cells[:: len(self._cells) // 200 + 1]
        filled = [cell for cell in sample if cell.lower() not in MISSING] or self._distinct[:200]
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

    def _typed(self, kind: Kind, values: dict[str, Any], changed: str | None = None, **more: Any) -> Column:
        column = Column(self._name, kind, list(map(values.get, self._cells)), **more)
        if changed:
            column.notes.append(f"Column '{self._name}' was read as {kind}s: '{changed}' is {values[changed]}.")
        if self._missing:
            column.notes.append(f"In column '{self._name}', {self._cite(self._missing[0])} was taken for no value.")
        return column

    def _cite(self, cell: str) -> str:
        return f"'{cell[:80]}' ({self._place(self._cells.index(cell))})"

    def _unclear(self, cell: str, why: str) -> Column:
        column = as_text(self._name, self._cells)
        column.problem = f"In column '{self._name}', {self._cite(cell)} {why} {_AS_WRITTEN}"
        return column


def _look_whole(numbers: dict[str, Quantity]) -> bool:
    """Money seldom has three decimal places, and who writes 35.000 for 35 does not write 990 beside it."""
    if any(is_currency(number.unit) for number in numbers.values()):
        return True
    bare = any(number.value and "." not in cell for cell, number in numbers.items())
    return bare and any(re.search(r"\.\d\d0", cell) for cell in numbers)


def _disagreement(readings: Collection[dict[str, Any]]) -> str | None:
    first, *others = readings
    return next((cell for other in others for cell in first if first[cell] != other.get(cell)), None)
