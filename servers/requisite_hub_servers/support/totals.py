"""Finds the rows of a table that may be totals, which a sum would count twice."""

import contextlib
import math
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, islice, pairwise
from typing import Any

from requisite_hub_servers.support.cells import Mark, number_in
from requisite_hub_servers.support.columns import Column
from requisite_hub_servers.support.shapes import NEAR, is_word_for_all, set_apart

_PLAIN_LABEL = re.compile(r"(?i)(grand[- ]?)?(totals?|totale|totaal|summe|gesamt|итого|合计|合計):?|sum:?").fullmatch
_LABEL = re.compile(
    r"(?i)(?<![^\W_])(?:(?:sub|grand)?tota(?:l[seti]?|les|al|ux)|sum|summa|suma|soma|somme|razem|celkem|yhteensä"
    r"|összesen|toplam|i alt|итого?|всего|разом|σύνολο|ogółem|łącznie|spolu|ukupno|skupaj|kokku|kopā|iš viso|samlet"
    r"|celkom|samtals|gjithsej|укупно|jumlah|jumla|kabuuan|tổng cộng|[ву]сього|общо|סה.כ|कुल|মোট|รวม)(?![^\W_])"
    r"|(?<![^\W_])(?:(?:carried|brought) forward|übertrag|of which|davon|darunter|both sexes)(?![^\W_])"
    # The balances of a bank's statement, and the results of an income statement.
    r"|\b(?:(?:opening|closing|beginning|starting|ending|previous) balance|(?:anfangs|end|schluss|begin|eind)saldo"
    r"|kontostand|(?:alter|neuer) saldo|saldo (?:anterior|ini[cz]iale?|finale?)|(?:ancien|nouveau) solde"
    r"|solde (?:précédent|initial|final|au)|(?:gross|net|operating) (?:profit|income|loss))\b"
    r"|summe\b|gesamt|[合总總総小累]\s?[计計]|[总總総][和额額]|[합총소누]계|مجموع|[اإ]جمالي|جمع کل"
    # A spreadsheet's formula over other rows of one column.
    r"|^=.*?\b([a-z]{1,2})\$?\d+ ?[:+] ?\$?\1\$?\d"
    r"|^(?:overall|all|average|avg|mean|median|durchschnitt|moyenne|promedio|média|gemiddelde|średnia|среднее|平均"
    r"|gj\.?snitt|gjennomsnitt|genomsnitt|gennemsnit|keskiarvo|mittelwert|Σ|∑|計|전체|全体|tổng|ø|⌀|schnitt"
    r"|(?:sub)?tot\.?|ges\.|maximum|minimum|count|variance|st(?:d\.?|andard)? ?dev(?:\.|iation)?):?$"
).search
_ONLY_FIGURES = re.compile(r"[-0-9.,:/ ]*").fullmatch
_LONGEST_LABEL = 50
_EXTREMES = {"max": max, "min": min}
_MOST_KEYS = 100


def labelled(columns: Sequence[Sequence[Any]]) -> set[int]:
    """Give the rows in which a short text holds a word for total, or a formula for one."""
    rows: set[int] = set()
    for cells in columns:
        # Most cells are numbers or repeats, and the search is slow.
        with contextlib.suppress(TypeError):  # JSON has more than text.
            if _ONLY_FIGURES("".join(cells)):
                continue
        words = (cell for cell in set(cells) if isinstance(cell, str) and len(cell) <= _LONGEST_LABEL)
        if labels := {cell for cell in words if not _ONLY_FIGURES(cell) and _LABEL(cell)}:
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


def unlabelled(columns: Sequence[Column], after_a_gap: list[int]) -> set[int]:
    """Give the rows that may be totals by their figures, look or place, whatever they are called."""
    figures = [[value or 0 for value in column.values] for column in columns if column.kind == "number"]
    figures = [values for values in figures if len(values) - values.count(0) > 2 and not _counts(values)]
    rows = set_apart(columns, figures, after_a_gap) if figures else set()
    for values in figures:
        # Figures that were rounded for show do not quite add up.
        places = next((places for places in range(9) if all(round(one, places) == one for one in values[:1000])), 9)
        rows.update(_ends(values, 0.5 / 10**places), _groups(values, 0.5 / 10**places))
        rows.update(_wholes(columns, values, 0.5 / 10**places), _statistics(columns, values, 0.5 / 10**places))
    return rows


def _counts(values: list[Any]) -> bool:
    """In a column that counts 1, 2, 3, the third is the sum of those before it by chance."""
    step = values[1] - values[0]
    return abs(step) == 1 and all(after - before == step for before, after in pairwise(values))


def _ends(values: list[Any], rounding: float) -> Iterator[int]:
    """Yield the first or the last row if it is the sum of the others, or towers over them and comes close to that."""
    last = len(values) - 1
    for end, rest in ((0, values[1:]), (last, values[:last])):
        value, whole = values[end], math.fsum(rest)
        if not value or not whole:
            continue
        if _adds_up(value, whole, len(values) * rounding):
            yield end
            continue
        height = abs(value) / max(max(rest), -min(rest))
        # A ranking often begins with one that is about as large as all the others.
        if height < 2 or (end == 0 and rest == sorted(rest, reverse=True)) or not _is_telling(value):
            continue
        near = height >= 2.5 and math.isclose(value, whole, rel_tol=NEAR)
        far = height >= 5 and 0.5 <= value / whole <= 2
        # A spreadsheet's range may have missed a row, or the rows that were added later.
        partial = chain(accumulate(rest), (whole - missed for missed in rest))
        if near or (end == last and (far or any(math.isclose(value, part) for part in partial))):
            yield end


def _wholes(columns: Sequence[Column], values: list[Any], rounding: float) -> Iterator[int]:
    """Yield the rows of a label that stands for all the others, wherever they are, as a country among its regions."""
    top, whole = max(values), sum(values)
    if min(values) < 0 or not _is_telling(top):
        return
    peak = values.index(top)
    for labels in (column.values for column in columns if column.kind == "text"):
        label = labels[peak]
        count, is_named = labels.count(label), isinstance(label, str) and is_word_for_all(label)
        # Two labels may well have equal shares, as debits and credits do.
        if 5 * count > 2 * len(values) or not (is_named or count * top >= 0.49 * whole):
            continue
        rows = [index for index, other in enumerate(labels) if other == label]
        own = math.fsum(values[index] for index in rows)
        stands_out = is_named and own / count >= 3 * (whole - own) / (len(values) - count)
        if stands_out or (_adds_up(own, whole - own, rounding * len(values) ** 0.5) and own >= 50 * _step(values)):
            yield from rows


def _step(values: list[Any]) -> int:
    """Give what all the figures are multiples of. Round ones, like small ones, often add up by chance."""
    return 0 if any(value % 1 for value in values) else math.gcd(*map(int, values))


def _statistics(columns: Sequence[Column], values: list[Any], rounding: float) -> Iterator[int]:
    """Yield the last rows that are the mean of the others to the last digit, or their Max or Min by name too."""
    end = len(values)
    texts = [column.values for column in columns if column.kind == "text"]
    for _ in range(min(2, end - 3)):
        names = {str(labels[end - 1]).lower().rstrip(".:") for labels in texts}
        if any(name in names and values[end - 1] == pick(values[: end - 1]) for name, pick in _EXTREMES.items()):
            end -= 1
            yield end
    rest, last = values[: end - 1], values[end - 1]
    # Among figures that are round or lie close together, the mean is hit by chance.
    is_mean = abs(last - sum(rest) / len(rest)) <= 1.01 * rounding and max(rest) - min(rest) > 1000 * rounding
    if is_mean and ((step := _step(rest)) < 2 or last % step):
        yield end - 1


def _adds_up(value: float, whole: float, slack: float) -> bool:
    return abs(value - whole) <= min(slack, 5e-3 * abs(value)) + 1e-12 * abs(value)


def _is_telling(value: float) -> bool:
    """Small whole numbers often add up by chance."""
    return bool(abs(value) >= 20 or value % 1)


def _groups(values: list[Any], rounding: float) -> Iterator[int]:
    """Yield the totals of groups. By chance a row may equal those before it, but not all the way through the table."""
    last = len(values) - 1
    headings = [last - index for index in _subtotals(values[::-1], rounding)]
    if (
        len(headings) > 1
        and headings[-1] <= 1
        and (headings[-1] == 0 or math.isclose(3 * values[0], sum(values), rel_tol=5e-3))
    ):
        yield from {0, *headings}
        return
    subtotals = _subtotals(values, rounding)
    whole = math.fsum(values[at] for at in subtotals)
    if (len(subtotals) > 1 and _adds_up(values[last], whole, len(values) * rounding)) or last in subtotals[-1:]:
        yield from (*subtotals, last)
    elif len(subtotals) > 1 and all(_is_telling(values[at]) for at in subtotals) and subtotals[1] > 5:
        yield from subtotals
    elif subtotals and _sums_all_above(values, subtotals[0]):
        yield subtotals[0]


def _subtotals(values: list[Any], rounding: float) -> list[int]:
    """Give the rows that are each the sum of the rows since the one before."""
    subtotals = []
    running = count = 0
    out_of_reach = 1.01 * max(values) if min(values) >= 0 else math.inf
    for index, value in enumerate(values):
        if (
            count > 1
            and value
            and abs(value - running) < abs(value)
            and _adds_up(value, running, (count + 1) * rounding)
        ):
            subtotals.append(index)
            running = count = 0
        else:
            running += value
            count += value != 0
            if running > out_of_reach:
                break
    return subtotals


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
    return named | {kept[index] for index in unlabelled(columns, [])}


def among_keys(whole: dict[str, Any]) -> list[str]:
    """Give the keys of a JSON object whose values may be totals of its other values."""
    keys = [key for key, value in whole.items() if type(value) in (int, float)]
    found = [keys[index] for index in among([{"key": key, "value": whole[key]} for key in keys], "value")]
    objects = [key for key, value in whole.items() if isinstance(value, dict)]
    named = [objects[index] for index in labelled([objects])]
    return sorted(found * (len(found) < len(keys)) + named * (len(named) < len(objects)))


def _sums_all_above(values: list[Any], index: int) -> bool:
    """Tell a total with more rows under it, such as a tax, from the third step of 10, 20, 30, 40."""
    before, value, after = values[index - 1 : index + 2]
    exact = math.isclose(value, math.fsum(values[:index])) or index > 3
    return exact and _is_telling(value) and not math.isclose(value - before, after - value)
