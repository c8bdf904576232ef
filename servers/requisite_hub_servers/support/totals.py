"""Finds the rows of a table that may be totals, which a sum would count twice."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from requisite_hub_servers.support.cells import Mark, number_in
from requisite_hub_servers.support.columns import Column

_PLAIN_LABEL = re.compile(r"(?i)(grand[- ]?)?(totals?|totale|totaal|summe|gesamt|итого|合计|合計):?|sum:?").fullmatch
_LABEL = re.compile(
    r"(?i)(?<![^\W_])(?:(?:sub|grand)?tota(?:l[seti]?|les|al|ux)|sum|summa|suma|soma|somme|razem|celkem|yhteensä"
    r"|összesen|toplam|i alt|итого?|всего|разом|σύνολο|ogółem|łącznie|spolu|ukupno|skupaj|kokku|kopā|iš viso|samlet"
    r"|jumlah|tổng cộng|всього|общо|סה.כ|कुल|รวม)(?![^\W_])|summe\b|gesamt|[合总總小]\s?[计計]|[합총소]계|المجموع"
    r"|^(?:overall|all|average|avg|mean|median|durchschnitt|moyenne|promedio|média|gemiddelde|średnia|среднее|平均"
    r"|gj\.?snitt|gjennomsnitt|genomsnitt|gennemsnit|keskiarvo|mittelwert|Σ|∑):?$"
).search
_LONGEST_LABEL = 50
_MOST_KEYS = 100
_BY_CHANCE = 20
"""Whole numbers below this often add up by chance."""


def labelled(columns: Sequence[Sequence[Any]]) -> set[int]:
    """Give the rows in which a short text holds a word for total."""
    rows: set[int] = set()
    for cells in columns:
        # Most cells are numbers or repeats, and the search is slow.
        words = (cell for cell in set(cells) if isinstance(cell, str) and len(cell) <= _LONGEST_LABEL)
        if labels := {cell for cell in words if cell.strip("0123456789.,-") and _LABEL(cell)}:
            rows.update(index for index, cell in enumerate(cells) if cell in labels)
    return rows


def is_plain_total(row: Sequence[Any]) -> bool:
    """Tell whether a row is called Total and nothing else."""
    label = next(filter(None, row), "")
    return isinstance(label, str) and _PLAIN_LABEL(label) is not None


def sums(row: Sequence[Any], columns: Sequence[Column]) -> bool:
    """Tell whether a figure in a row is the sum of its column."""
    marks: tuple[Mark, ...] = (".", ",")
    for cell, column in zip(row, columns, strict=True):
        if column.kind == "number" and len(column.values) > 1 and (whole := math.fsum(filter(None, column.values))):
            readings = filter(None, (number_in(str(cell), mark) for mark in marks))
            if any(math.isclose(number.value, whole) for number in readings):
                return True
    return False


def adding_up(columns: Sequence[Column]) -> set[int]:
    """Give the rows whose figure is the sum of the rows beside them, whatever they are called."""
    figures = [column.values for column in columns if column.kind == "number"]
    labels = [column.values for column in columns if column.kind != "number"]
    unnamed = _unnamed([column.values for column in columns], labels)
    rows: set[int] = set()
    for values in figures:
        # In a column that counts 1, 2, 3, the third is the sum of those before it by chance.
        if list(values) not in ([1, 2, 3], [3, 2, 1]):
            rows.update(_sums_in([value or 0 for value in values], unnamed))
    return rows


def _unnamed(columns: Sequence[Sequence[Any]], labels: Sequence[Sequence[Any]]) -> set[int]:
    """Give the rows that leave blank a first column or a label that most rows fill."""
    rows: set[int] = set()
    for values in (*columns[:1], *labels):
        if 0 < 2 * values.count(None) <= len(values):
            rows.update(index for index, value in enumerate(values) if value is None)
    return rows


def _sums_in(values: list[Any], unnamed: set[int]) -> Iterator[int]:
    last = len(values) - 1
    if last < 2 or len(values) - values.count(0) < 3:
        return
    whole = math.fsum(values)
    for end in (0, last):
        # Figures that were rounded for show do not quite add up, and a row with no name is given more slack.
        near = values[end] and math.isclose(values[end], whole - values[end], rel_tol=5e-3)
        if near and (end in unnamed or abs(2 * values[end] - whole) <= _rounding(values)):
            yield end
    # Each group may have its total above it. Those sums too would not run through the table by chance.
    headings = [last - index for index in _subtotals(values[::-1], set())]
    if len(headings) > 1 and headings[-1] <= 1 and (headings[-1] == 0 or math.isclose(3 * values[0], whole)):
        yield from {0, *headings}
        return
    subtotals = _subtotals(values, unnamed)
    grand_total = len(subtotals) > 1 and math.isclose(values[last], math.fsum(values[at] for at in subtotals))
    # By chance a row may equal those before it, but the sums would not then run to the end of the table.
    if grand_total or last in subtotals[-1:]:
        yield from (*subtotals, last)
    elif subtotals and len(unnamed.intersection(subtotals)) * 2 > len(unnamed):
        yield from unnamed.intersection(subtotals)
    elif subtotals and _sums_all_above(values, subtotals[0]):
        yield subtotals[0]


def _subtotals(values: list[Any], unnamed: set[int]) -> list[int]:
    """Give the rows that are each the sum of the rows since the one before."""
    subtotals = []
    running = count = 0
    for index, value in enumerate(values):
        if count and value and abs(value - running) <= 1e-12 * abs(value) and (count > 1 or index in unnamed):
            subtotals.append(index)
            running = count = 0
        else:
            running += value
            count += value != 0
    return subtotals


def _rounding(values: list[Any]) -> float:
    """Tell how far a sum can be off if each figure was rounded to its last place."""
    places = next((places for places in range(9) if all(round(value, places) == value for value in values)), 9)
    return len(values) / 2 / 10.0**places


def among(records: Sequence[dict[str, Any]], key: str) -> set[int]:
    """Give the JSON objects that may be totals of the others' numbers under this key."""
    names = dict.fromkeys(name for record in records for name in record)
    cells = ([record.get(name) for record in records] for name in islice(names, _MOST_KEYS))
    texts = [
        [cell or None if isinstance(cell, str) else None for cell in column]
        for column in cells
        if str in set(map(type, column))
    ]
    named = labelled(texts)
    kept = [index for index in range(len(records)) if index not in named]
    columns = [Column("", "text", [column[index] for index in kept]) for column in texts]
    columns.append(Column(key, "number", [records[index][key] for index in kept]))
    return named | {kept[index] for index in adding_up(columns)}


def _sums_all_above(values: list[Any], index: int) -> bool:
    """Tell a total with more rows under it, such as a tax, from the third step of 10, 20, 30, 40."""
    before, value, after = values[index - 1 : index + 2]
    return bool(abs(value) >= _BY_CHANCE or value % 1) and not math.isclose(value - before, after - value)
