"""Finds the rows that look unlike the rest of a table, and whose figures stand over those beside them as totals do."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from requisite_hub_servers.support.columns import Column

Figures = Sequence[float]
NEAR = 0.1
"""How far a total may be from the sum, since rows get left out, added later or rounded."""
_LONGEST_FOOT = 4
_WHOLE = re.compile(
    r"(?i)(?:all|alle|alla|tous|toutes|todos|todas|tutti|все|net|netto|gross|brutto|balance|saldo|combined|cumulative"
    r"|aggregate|ensemble|world|worldwide|global|national|ytd|full year|amount due|result|ergebnis|tot|ttl"
    r"|both|in[ck]l)\b"
)
"""Words that data has too, so they count only together with the figures."""


def set_apart(columns: Sequence[Column], figures: Sequence[Figures], after_a_gap: list[int]) -> set[int]:
    """Give the rows that their look, their place and their figures together mark as totals."""
    count = len(columns[0].values)
    looks = [(column, rows) for column in columns for rows in _rare_looks(column)]
    found: set[int] = set()
    for rows in (after_a_gap, *(rows for _, rows in looks)):
        if 0 < 2 * len(rows) <= count:
            for values in figures:
                found.update(_closing(values, rows))
                if rows[0] == 0:  # Each total may be above its group.
                    found.update(count - 1 - at for at in _closing(values[::-1], [count - 1 - at for at in rows[::-1]]))
    # A foot that has figures, but lacks the first column and another label that all other rows have, is no record.
    feet = [(column, rows) for column, rows in looks if _is_foot(rows, count) and 3 * len(rows) <= count]
    if feet and feet[0][0] is columns[0]:
        lacking = {at for column, rows in feet[1:] if column.kind != "number" for at in rows if not column.values[at]}
        found.update(at for at in lacking.intersection(feet[0][1]) if any(values[at] for values in figures))
    return found


def is_word_for_all(label: str) -> bool:
    return _WHOLE.fullmatch(label) is not None


def _rare_looks(column: Column) -> Iterator[list[int]]:
    """Yield the rows of each look but the column's usual one."""
    if column.kind != "text":
        if None in column.values:
            yield [index for index, value in enumerate(column.values) if value is None]
        return
    looks = {value: _look(value) for value in column.distinct}
    if len(set(looks.values())) > 1:
        rows = defaultdict(list)
        for index, value in enumerate(column.values):
            rows[looks[value]].append(index)
        *rare, usual = sorted(rows, key=lambda look: len(rows[look]))
        # Words among dates or ids stand out. A number in one of many names does not, nor does a remark on one row.
        yield from (rows[look] for look in rare if look != "numbered" and (usual, look) != ("blank", "words"))


def _look(label: Any) -> str:
    text = "" if label is None else str(label)
    if not text.strip("-–—*. "):
        return "blank"
    if text[-1] in ":*=" or not text[0].isalnum():
        return "marked"
    if _WHOLE.match(text):
        return "whole"
    if text[0].isdigit() or text[-1].isdigit():
        return "numbered"
    return "capitals" if len(text) > 4 and text.isupper() else "words"


def _is_foot(rows: list[int], count: int) -> bool:
    return len(rows) <= _LONGEST_FOOT and rows[0] + len(rows) == count


def _closing(values: Figures, rows: list[int]) -> list[int]:
    """Give some rows if they close the groups above them. By chance one of many might, but not nearly all."""
    at_foot = _is_foot(rows, len(values))
    # Subtotals that run to the end of the table bear each other out.
    borne_out = len(rows) > 1 and rows[-1] == len(values) - 1
    closing: list[int] = []
    start = misses = 0
    for index in rows:
        value, group = values[index], [value for value in values[start:index] if value]
        start = index + 1
        if not group:  # Such as the grand total, under the last subtotal.
            closes = closing[-1:] == [index - 1]
        elif len(group) == 1:
            closes = value == group[0] and len(rows) > 1
        elif at_foot:
            closes = _is_near(value, group, NEAR) or (
                len(group) > 2 and (_towers(value, group) or _is_mean(value, group))
            )
        else:
            closes = _is_near(value, group, 1e-2) or (
                borne_out and (_is_near(value, group, NEAR) or _towers(value, group))
            )
        closing += [index] * closes
        misses += not closes
        if 4 * misses > len(rows):
            return []
    return closing


def _is_near(value: float, group: Figures, share: float) -> bool:
    return math.isclose(value, math.fsum(group), rel_tol=share)


def _towers(value: float, group: Figures) -> bool:
    largest = max(map(abs, group))
    return abs(value) > largest and abs(value) >= min(math.fsum(map(abs, group)), 3 * largest)


def _is_mean(value: float, group: Figures) -> bool:
    return abs(value - math.fsum(group) / len(group)) < min(max(group) - min(group), abs(value)) / 200
