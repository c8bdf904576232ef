"""A table, from CSV as spreadsheets and people save it, or from JSON records."""

import csv
import io
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from requisite_hub import ToolError
from requisite_hub_servers.support.columns import Column, Kind, Mark, Typing, as_text, number_in

MOST_COLUMNS = 2000
"""SQLite's limit."""

_TOTAL = re.compile(r"(?i)((grand|sub)[- ]?)?(totals?|totale|totaal|summe|gesamt|итого|合计|合計):?|sum:?").fullmatch
_YEAR = re.compile(r"(19|20)\d\d").fullmatch
Row = tuple[int, tuple[str, ...]]
"""With the number of its first line. The garbage collector skips tuples of text, unlike lists."""


class Reading(BaseModel):
    """Leave this out unless an error asks for it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    encoding: str | None = None
    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    header_line: Annotated[int, Field(ge=0)] | None = None
    skip_lines: tuple[int, ...] = ()
    totals: Literal["keep", "drop"] | None = None
    decimal: Mark | None = None
    day_first: bool | None = None
    missing: tuple[str, ...] = ()
    text_columns: tuple[str, ...] = ()


@dataclass
class Table:
    columns: list[Column]
    notes: list[str] = field(default_factory=list)

    def rows(self) -> Iterator[tuple[Any, ...]]:
        return zip(*(column.values for column in self.columns), strict=True)


def from_csv(text: str, reading: Reading) -> Table:
    separator = reading.separator
    if declared := re.match(r'(?i)\s*"?sep=(.)"?[,;\t]*$', text[:100], re.MULTILINE):
        separator, text = separator or declared[1], "\n" * declared[0].count("\n") + text[declared.end() :]
    separator = separator or _separator_of(text[:200_000])
    skipped = set(reading.skip_lines)
    rows = [row for row in _rows(text, separator, strict=True) if row[0] not in skipped]
    if not rows:
        raise ToolError("it has no rows.")
    notes: list[str] = []
    header, rows = _split_header(rows, reading.header_line, notes)
    _drop_footer(rows, len(header), notes)
    for line, cells in rows:
        if len(cells) > len(header) and any(cells[len(header) :]):
            raise ToolError(
                f"line {line} has {len(cells)} fields, and the header {len(header)}. Put quotes round values that hold "
                f"{separator!r}, or set reading.header_line, reading.separator or reading.skip_lines."
            )
    # A comma that separates fields is seldom a decimal mark too, and one that does not very often is.
    likely: Mark | None = None if separator == ";" else "."
    rows = _without_totals(rows, reading.totals, notes)
    by_column = list(zip_longest(*(cells for _, cells in rows), fillvalue=""))
    blank = ("",) * len(rows)
    columns = [by_column[index] if index < len(by_column) else blank for index in range(len(header))]
    kept = [index for index, name in enumerate(header) if name or any(columns[index])]
    names = _distinct([header[index] or f"column_{index + 1}" for index in kept])
    named: dict[str, Sequence[str]] = {name: columns[index] for name, index in zip(names, kept, strict=True)}
    return Table(_typed(named, reading, likely, lambda index: f"line {rows[index][0]}"), notes)


def from_records(records: object, reading: Reading) -> Table:
    if not isinstance(records, list) or not records or not all(isinstance(record, dict) for record in records):
        raise ToolError("SQL needs a list of objects. Give `rows`, a JMESPath expression that selects one.")
    keys = list(dict.fromkeys(key for record in records for key in record))
    columns = []
    for name, key in zip(_distinct(keys), keys, strict=True):
        values = [record.get(key) for record in records]
        types = set(map(type, values)) - {type(None)}
        if types <= {bool} or (types <= {int, float} and all(abs(value or 0) < 2**63 for value in values)):
            kind: Kind = "boolean" if bool in types else "number"
            columns.append(Column(name, kind, values))
        else:
            cells = [
                "" if v is None else v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in values
            ]
            columns += _typed({name: cells}, reading, ".", lambda index: f"record {index + 1}")
    return Table(columns)


def _typed(
    named: dict[str, Sequence[str]], reading: Reading, likely: Mark | None, place: Callable[[int], str]
) -> list[Column]:
    def typed(name: str, likely: Mark | None) -> Column:
        cells = ["" if cell in reading.missing else cell for cell in named[name]] if reading.missing else named[name]
        if name in reading.text_columns:
            return as_text(name, cells)
        return Typing(name, cells, place).column(reading.decimal, likely, reading.day_first)

    columns = [typed(name, None) for name in named]
    # Columns that leave no doubt about the decimal mark settle it for those that do.
    marks = {column.mark for column in columns if column.mark}
    for index, column in enumerate(columns):
        if column.problem and len(marks) < 2:
            guess = None if any("," in cell for cell in named[column.name]) else likely
            columns[index] = typed(column.name, next(iter(marks), guess))
    return columns


def _rows(text: str, separator: str, *, strict: bool) -> Iterator[Row]:
    """Those that are not blank."""
    csv.field_size_limit(max(csv.field_size_limit(), 2**27))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != " ", strict=strict)
    line = 1
    try:
        for fields in reader:
            cells = tuple(map(str.strip, fields))
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ToolError(
            f"a quote that opens on line {line} is not closed at the end of its field. Close it, or write it twice."
        ) from error


def _separator_of(start: str) -> str:
    """The one that gives the most rows of one width."""

    def fit(separator: str) -> tuple[int, int]:
        widths = Counter(len(cells) for _, cells in islice(_rows(start, separator, strict=False), 100))
        single = widths.pop(1, 0)
        best = max(((count, width) for width, count in widths.items()), default=(0, 0))
        return best if widths.total() >= min(single, 5) and 5 * widths.total() >= single else (0, 0)

    fits = {separator: fit(separator) for separator in "\t;|,"}
    return max(fits, key=fits.__getitem__) if any(count for count, _ in fits.values()) else ","


def _split_header(rows: list[Row], line: int | None, notes: list[str]) -> tuple[Sequence[str], list[Row]]:
    if line == 0:
        return [""] * max(len(cells) for _, cells in rows), rows
    if line:
        at = next((index for index, row in enumerate(rows) if row[0] == line), None)
        if at is None:
            raise ToolError(f"no row starts on line {line}. Correct reading.header_line.")
    else:
        filled = [sum(map(bool, cells)) for _, cells in rows[:100]]
        usual = sorted(filled)[len(filled) * 3 // 4]
        # Titles and export details fill few cells, and are often set off by an empty line.
        at = next(index for index, count in enumerate(filled) if 2 * count > usual)
        for index in range(at + 1, min(len(filled), 20)):
            if filled[index] > max(filled[:index]) and rows[index][0] > rows[index - 1][0] + 1:
                at = index
                break
        if number := next((cell for cell in rows[at][1] if number_in(cell, ".") and not _YEAR(cell)), None):
            raise ToolError(
                f"line {rows[at][0]} holds the number {number}, so it may be data and not column names. "
                "Set reading.header_line to the line of the names, or to 0 if there are none."
            )
        if at:
            notes.append(f"The column names are on line {rows[at][0]}. What is above them was left out.")
    header = rows[at][1]
    # Files that were joined repeat their header.
    return header, [row for row in rows[at + 1 :] if row[1] != header or len(header) == 1]


def _drop_footer(rows: list[Row], width: int, notes: list[str]) -> None:
    """Remarks under the table, after an empty line."""
    start = len(rows)
    while start > 1 and width > 1 and not any(rows[start - 1][1][1:]):
        start -= 1
        if rows[start][0] > rows[start - 1][0] + 1 and not any("\n" in cell for cell in rows[start - 1][1]):
            notes.append(f"The remarks from line {rows[start][0]} on were left out.")
            del rows[start:]


def _without_totals(rows: list[Row], choice: str | None, notes: list[str]) -> list[Row]:
    totals = [row for row in rows if _TOTAL(row[1][0] or next(filter(None, row[1])))]
    if not totals or choice == "keep":
        return rows
    lines = {line for line, _ in totals}
    data = [row for row in rows if row[0] not in lines]
    if choice is None and not (totals == rows[-1:] and _adds_up(totals[0][1], data)):
        raise ToolError(f"line {totals[0][0]} may be a total, which would count twice. Set reading.totals.")
    notes.append(f"Totals were left out, the first on line {totals[0][0]}.")
    return data


def _adds_up(total: Sequence[str], rows: list[Row]) -> bool:
    marks: tuple[Mark, ...] = (".", ",")
    for index, cell in enumerate(total):
        for mark in marks:
            if (stated := number_in(cell, mark)) and stated[0] and len(rows) > 1:
                numbers = (number_in(cells[index], mark) for _, cells in rows if index < len(cells))
                if math.isclose(math.fsum(number[0] for number in numbers if number), stated[0], rel_tol=1e-6):
                    return True
    return False


def _distinct(names: list[str]) -> list[str]:
    """SQL ignores case in names."""
    if len(names) > MOST_COLUMNS:
        raise ToolError(f"it has {len(names)} columns, and the most is {MOST_COLUMNS}.")
    taken: dict[str, str] = {}
    for name in (" ".join(name.split()) for name in names):
        free, number = name, 1
        while free.lower() in taken:
            number += 1
            free = f"{name}_{number}"
        taken[free.lower()] = free
    return list(taken.values())
