"""Carries long decimals through a program, whose sandbox has only floats."""

import re
from decimal import Decimal
from typing import Any

from requisite_hub._runtime.codec import LongFloat

_LONG_DECIMAL = re.compile(r"(?<![\w.])(?=[\d.]{17})(?:0|[1-9]\d*+)\.\d++(?:[eE][-+]?\d{1,2})?(?!\w|\.\d)")
_FLOAT_DIGITS = 17
"""So many digits are how a float is printed in full, as in 0.10000000000000001."""
_UNLIKELY_DIGITS = 14
"""A program will not come upon a float of so many digits by chance."""


class Digits:
    """The long decimals that a program has been given. A float that comes back unchanged gets its digits again."""

    def __init__(self) -> None:
        self._written: dict[float, dict[Decimal, str]] = {}

    def note(self, text: str) -> None:
        for written in _LONG_DECIMAL.findall(text):
            number = float(written)
            exact = Decimal(written)
            if exact != Decimal(repr(number)) and (_count(written) > _FLOAT_DIGITS or _is_unlikely(number)):
                self._written.setdefault(number, {})[exact] = written

    def restored(self, value: Any, *, exactly: bool) -> Any:
        """Return JSON values with their digits. With `exactly`, raises `ValueError` for a float that is in doubt."""
        if not self._written:
            return value
        if isinstance(value, dict):
            return {key: self.restored(item, exactly=exactly) for key, item in value.items()}
        if isinstance(value, list):
            return [self.restored(item, exactly=exactly) for item in value]
        if not isinstance(value, float) or not (found := self._written.get(abs(value))):
            return value
        written = "-" * (value < 0) + next(iter(found.values()))
        if len(found) == 1 and _is_unlikely(value):
            return LongFloat(written)
        if exactly:
            raise ValueError(f"{value} may stand for {written}, which a program cannot hold. Call the tool directly.")
        return value


def _count(written: str) -> int:
    return len(written.lower().partition("e")[0].replace(".", "").strip("-0"))


def _is_unlikely(number: float) -> bool:
    return _count(repr(number)) >= _UNLIKELY_DIGITS
