"""Compares dates and times as moments. As text, 10:00 is before 10:00:00, and any time after a T is after a space."""

import re
from collections.abc import Iterable
from datetime import datetime
from itertools import pairwise
from typing import Any

from requisite_hub import ToolError

MOMENT = re.compile(r"(\d{4}(?:-\d\d){0,2})(?:[T ](\d\d[\d:.]*) ?(Z|[-+]\d\d:?\d\d)?)?").fullmatch
DAY, TIME = "0000-00-00", "0000-00-00 00:00:00"
_ZEROS = str.maketrans("123456789", "0" * 9)


def layouts(values: Iterable[Any]) -> set[str]:
    """Give the ways in which dates are written, such as `DAY`. It is empty if any value is not a date."""
    found = set()
    for value in values:
        if value is None or value == "":
            continue
        moment = MOMENT(value) if isinstance(value, str) else None
        if not moment or len(moment[1]) < len(DAY):
            return set()
        zone = moment[3] or ""
        found.add(value.removesuffix(zone).translate(_ZEROS) + zone)
    return found


def check_order(times: Iterable[str | None]) -> None:
    """Refuse times of one zone whose order as text is wrong, as 10:00:00.5Z comes before 10:00:00Z."""
    moments = (moment for time in sorted(filter(None, times)) if (moment := MOMENT(time)))
    for first, second in pairwise(moments):
        if _digits(first) > _digits(second):
            raise ToolError(
                f"These times are written in several ways, so '{first[0]}' would come before '{second[0]}'. "
                "In sql, use strftime('%Y-%m-%d %H:%M:%f', x) in place of x."
            )


def _digits(moment: re.Match[str]) -> str:
    return re.sub(r"\D", "", moment[1] + (moment[2] or "")).rstrip("0")


def compare(a: str, b: str, operator: str) -> int:
    """Give -1, 0 or 1. Refuse where the operator, such as `lte`, would take a day or a month for its first moment."""
    first, second = MOMENT(a), MOMENT(b)
    if not (first and second):
        return (a > b) - (a < b)
    x: Any
    y: Any
    if first[3] and second[3] and first[3] != second[3]:
        try:
            x, y = datetime.fromisoformat(a), datetime.fromisoformat(b)
        except ValueError as error:
            raise ToolError(f"'{a[:80]}' or '{b[:80]}' is not a time like 2024-01-31T09:30:00Z.") from error
    else:
        x, y = _digits(first), _digits(second)
    for time, period, clear in ((a, b, ("gte", "lt")), (b, a, ("lte", "gt"))):
        if x != y and len(period) <= len(DAY) and time.startswith(period) and operator not in clear:
            raise ToolError(
                f"'{time}' would count as later than '{period}'. Compare only its first {len(period)} characters, "
                "or write < and the start of the next period."
            )
    return int(x > y) - int(x < y)
