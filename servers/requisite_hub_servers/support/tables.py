"""A table, from CSV as spreadsheets and people save it, or from JSON records."""

import csv
import io
import json
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise
from operator import itemgetter
from typing import Any

from requisite_hub import ToolError
from requisite_hub_servers.support import totals
from requisite_hub_servers.support.cells import Mark, date_in, number_in
from requisite_hub_servers.support.columns import MISSING, Column, Reading, Typing, as_text

MOST_COLUMNS = 2000
"""SQLite's limit."""

_YEAR = re.compile(r"(19|20)\d\d").fullmatch
_AS_FORMULA = re.compile(r'="([^"]*)"').fullmatch
CsvRow = tuple[int, tuple[str, ...]]
"""With the number of its first line. The garbage collector skips tuples of text, unlike lists."""
Place = Callable[[int], str]
"""Says where the row at an index is in the file."""


@dataclass
class DataTable:
    columns: list[Column]
    place: Place
    notes: list[str] = field(default_factory=list)

    def rows(self) -> Iterator[tuple[Any, ...]]:
        return zip(*(column.values for column in self.columns), strict=True)


def from_csv(text: str, reading: Reading) -> DataTable:
    separator = reading.separator
    if declared := re.match(r'(?i)\s*"?sep=(.)"?[,;\t]*$', text[:100], re.MULTILINE):
        separator, text = separator or declared[1], "\n" * declared[0].count("\n") + text[declared.end() :]
    separator = separator or _separator_of(text[:200_000])
    skipped = set(reading.skip_lines)
    rows = [row for row in _rows(text, separator, strict=True) if row[0] not in skipped]
    if reading.last_line:
        rows = [row for row in rows if row[0] <= reading.last_line]
    if not rows:
        raise ToolError("it has no rows.")
    notes: list[str] = []
    header, rows = _split_header(rows, reading.header_line, notes)
    _drop_footer(rows, len(header), notes)
    gaps = _after_empty_lines(rows, skipped)
    if not reading.last_line:
        _refuse_another_table(rows, gaps)
    width = len(header)
    uneven = [row for row in rows if len(row[1]) != width]
    for line, cells in uneven:
        if any(cells[len(header) :]):
            raise ToolError(
                f"line {line} has {len(cells)} fields, and the header {len(header)}. Put quotes round values that hold "
                f"{separator!r}, or set reading.header_line, reading.separator or reading.skip_lines."
            )
    # A comma that separates fields is seldom a decimal mark too, and one that does not very often is.
    likely: Mark | None = "." if separator == "," else None
    if short := next((line for line, cells in uneven if any(header[len(cells) :])), None):
        notes.append(f"Some rows have too few fields, the first on line {short}. The last columns were taken as empty.")
    padded = [cells + ("",) * (width - len(cells)) if uneven else cells for _, cells in rows]
    # zip(*rows) would make an iterator for each row, which keeps the garbage collector busy.
    columns = [tuple(map(itemgetter(index), padded)) for index in range(width)]
    kept = [index for index, name in enumerate(header) if name or any(columns[index])]
    names = _distinct([header[index] or f"column_{index + 1}" for index in kept], notes)
    named: dict[str, Sequence[Any]] = {name: columns[index] for name, index in zip(names, kept, strict=True)}
    lines = [line for line, _ in rows]

    def typed(named: dict[str, Sequence[Any]], place: Place) -> list[Column]:
        return _typed(named, reading, likely, place)

    return _table(named, "line", lines, gaps, reading, notes, typed)


def _after_empty_lines(rows: list[CsvRow], skipped: set[int]) -> list[int]:
    """Give the index of each row that has an empty line above it."""
    if not rows or rows[-1][0] - rows[0][0] < len(rows):
        return []
    gaps = []
    for index, ((above, cells), (line, _)) in enumerate(pairwise(rows), 1):
        if line > above + 1 and not skipped.issuperset(range(above + 1 + "".join(cells).count("\n"), line)):
            gaps.append(index)
    return gaps


def _refuse_another_table(rows: list[CsvRow], gaps: list[int]) -> None:
    """Exports often stack tables. A row of names has no figure, where the rows on both sides of it have some."""

    def has_figures(index: int) -> bool:
        return any(map(_is_figure, filter(None, rows[index][1])))

    for index in gaps if 2 * len(gaps) < len(rows) else ():
        # The table may have a title.
        names = index + (sum(map(bool, rows[index][1])) == 1)
        is_between_figures = names + 1 < len(rows) and has_figures(index - 1) and has_figures(names + 1)
        if is_between_figures and sum(map(bool, rows[names][1])) > 1 and not has_figures(names):
            raise ToolError(
                f"line {rows[names][0]} may hold the column names of another table. To read one table, set "
                "reading.header_line to the line of its names, and reading.last_line to its last."
            )


def _is_figure(cell: str) -> bool:
    """Tell whether a cell is a number or a date, or stands for a missing one."""
    is_date = date_in(cell, True, 2000) or date_in(cell, False, 2000)
    return bool(is_date or number_in(cell, ".") or number_in(cell, ",") or cell.lower() in MISSING)


def from_records(records: object, reading: Reading) -> DataTable:
    if not isinstance(records, list) or not records or not all(isinstance(record, dict) for record in records):
        raise ToolError("SQL needs a list of objects. Give `rows`, a JMESPath expression that selects one.")
    keys = list(dict.fromkeys(key for record in records for key in record))
    if not keys:
        raise ToolError("The objects in the list are empty.")
    notes: list[str] = []
    skipped = set(reading.skip_lines)
    numbers = [number for number in range(1, len(records) + 1) if number not in skipped]
    named: dict[str, Sequence[Any]] = {
        name: [_flat(records[number - 1].get(key), reading) for number in numbers]
        for name, key in zip(_distinct(keys, notes), keys, strict=True)
    }

    def columns(named: dict[str, Sequence[Any]], place: Place) -> list[Column]:
        return [_json_column(name, values, reading, place) for name, values in named.items()]

    return _table(named, "record", numbers, [], reading, notes, columns)


def _flat(value: Any, reading: Reading) -> Any:
    if isinstance(value, dict | list) or (type(value) is int and abs(value) >= 2**63):
        return json.dumps(value, ensure_ascii=False)
    return None if value in reading.missing else value


def _json_column(name: str, values: Sequence[Any], reading: Reading, place: Place) -> Column:
    """JSON says what is a number, so text stays text unless the caller asks."""
    types = set(map(type, values)) - {type(None)}
    if name in reading.text_columns or (name in reading.typed_columns and str in types):
        cells = ["" if value is None else value if isinstance(value, str) else json.dumps(value) for value in values]
        return _typed({name: cells}, reading, ".", place)[0]
    if types == {bool}:
        return Column(name, "boolean", values)
    if types and types <= {int, float}:
        return Column(name, "number", values)
    why = "JSON text stays text. To read the column as numbers or dates, list it in reading.typed_columns."
    return Column(name, "text", [json.dumps(value) if type(value) is bool else value for value in values], why_text=why)


def _table(
    named: dict[str, Sequence[Any]],
    row_word: str,
    numbers: list[int],
    after_gaps: list[int],
    reading: Reading,
    notes: list[str],
    typed: Callable[[dict[str, Sequence[Any]], Place], list[Column]],
) -> DataTable:
    """Type the columns, and deal with rows that may be totals. `numbers` are those of the rows in the file."""
    if unknown := [name for name in (*reading.text_columns, *reading.typed_columns) if name not in named]:
        raise ToolError(f"`reading` names a column '{unknown[0]}', and there are only: {', '.join(named)[:2000]}.")

    def without(dropped: set[int]) -> tuple[DataTable, list[int]]:
        kept = [index for index in range(len(numbers)) if index not in dropped]
        cells = named
        if dropped:
            cells = {name: [values[index] for index in kept] for name, values in named.items()}

        def place(index: int) -> str:
            return f"{row_word} {numbers[kept[index]]}"

        return DataTable(typed(cells, place), place, notes), kept

    if reading.totals == "keep":
        return without(set())[0]
    labelled = totals.labelled(list(named.values()))
    table, kept = without(labelled)
    gaps = [bisect_left(kept, index) for index in after_gaps if index not in labelled]
    others = {kept[index] for index in totals.unlabelled(table.columns, gaps)}
    if not (suspects := sorted(labelled | others)):
        return table
    listed = ", ".join(str(numbers[index]) for index in suspects[:20])
    if len(suspects) > 20:
        listed += f" and {len(suspects) - 20} more"
    first = [values[suspects[0]] for values in named.values()]
    plain = suspects == [len(numbers) - 1] and totals.is_plain_total(first) and totals.sums(first, table.columns)
    if reading.totals is None and not plain:
        shown = ", ".join(str(cell) for cell in first if cell not in ("", None))[:120]
        raise ToolError(
            f"{row_word} {numbers[suspects[0]]} ({shown}) may be a total, which would count twice. The {row_word}s in "
            f"doubt are: {listed}. Set reading.totals to drop to leave them all out, or to keep if they are data. If "
            "only some are totals, keep, and list those in reading.skip_lines."
        )
    notes.append(f"Totals were left out, at {row_word}s: {listed}.")
    return without(set(suspects))[0] if others else table


def _typed(named: dict[str, Sequence[Any]], reading: Reading, likely: Mark | None, place: Place) -> list[Column]:
    def typed(name: str, likely: Mark | None) -> Column:
        cells = ["" if cell in reading.missing else cell for cell in named[name]] if reading.missing else named[name]
        if name in reading.text_columns:
            return as_text(name, cells)
        return Typing(name, cells, place, reading).column(likely)

    columns = [typed(name, None) for name in named]
    # Columns that leave no doubt about the decimal mark settle it for those that do.
    marks = {column.mark for column in columns if column.mark}
    for index, column in enumerate(columns):
        if column.problem and len(marks) < 2:
            guess = None if any("," in cell for cell in named[column.name]) else likely
            columns[index] = typed(column.name, next(iter(marks), guess))
    return columns


def _rows(text: str, separator: str, *, strict: bool) -> Iterator[CsvRow]:
    """Those that are not blank."""
    csv.field_size_limit(max(csv.field_size_limit(), 2**27))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != " ", strict=strict)
    line = 1
    has_formulas = '="' in text
    try:
        for fields in reader:
            cells = tuple(map(str.strip, fields))
            if has_formulas:  # Exports write ="00123" so that a spreadsheet shows 00123.
                cells = tuple(found[1].strip() if (found := _AS_FORMULA(cell)) else cell for cell in cells)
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


def _split_header(rows: list[CsvRow], line: int | None, notes: list[str]) -> tuple[Sequence[str], list[CsvRow]]:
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
        if any(date_in(rows[at][1][0], day_first, 2000) for day_first in (True, False)):
            raise ToolError(
                f"line {rows[at][0]} begins with a date, so it may be data and not column names. "
                "Set reading.header_line to the line of the names, or to 0 if there are none."
            )
        if at:
            notes.append(f"The column names are on line {rows[at][0]}. What is above them was left out.")
    header = rows[at][1]
    # Files that were joined repeat their header.
    data = [row for row in rows[at + 1 :] if row[1] != header or len(header) == 1]
    if len(data) < len(rows) - at - 1:
        notes.append("Rows that repeat the column names were left out.")
    return header, data


def _drop_footer(rows: list[CsvRow], width: int, notes: list[str]) -> None:
    """Remarks under the table, after an empty line."""
    start = len(rows)
    while start > 1 and width > 1 and not any(rows[start - 1][1][1:]):
        start -= 1
        if number_in(rows[start][1][0], "."):  # A figure is no remark.
            return
        if rows[start][0] > rows[start - 1][0] + 1 and not any("\n" in cell for cell in rows[start - 1][1]):
            notes.append(f"The remarks from line {rows[start][0]} on were left out.")
            del rows[start:]


def _distinct(names: list[str], notes: list[str]) -> list[str]:
    """SQL ignores case in names."""
    if len(names) > MOST_COLUMNS:
        raise ToolError(f"it has {len(names)} columns, and the most is {MOST_COLUMNS}.")
    taken: dict[str, str] = {}
    for name in (" ".join(name.split()) for name in names):
        free, number = name, 1
        while free.lower() in taken:
            number += 1
            free = f"{name}_{number}"
        if number == 2:
            notes.append(f"More than one column is called '{name}'. The second is '{free}' here.")
        taken[free.lower()] = free
    return list(taken.values())
