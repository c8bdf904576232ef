"""How long to wait before trying again."""

import math
import time

_STABLE = 10
"""Seconds after which a stream counts as having worked."""
_LONGEST_REOPENING = 60


def doubling(attempt: int, first: float, longest: float) -> float:
    """Returns the pause before the retry of this number, counted from 1."""
    return min(first * 2.0 ** min(attempt - 1, 30), longest)


class Reopening:
    """The pauses between openings of a stream. They double, and begin again after one that has lasted."""

    def __init__(self) -> None:
        self._failures = 0
        self._opened_at = 0.0

    def opening(self) -> None:
        self._opened_at = time.monotonic()

    def next_pause(self) -> float:
        has_lasted = time.monotonic() - self._opened_at > _STABLE
        self._failures = 1 if has_lasted else self._failures + 1
        return doubling(self._failures, 1, _LONGEST_REOPENING)


def retry_after_seconds(header: str) -> float | None:
    """Reads a Retry-After header, which holds seconds or a date. A date that has passed gives 0."""
    try:
        seconds = float(header)
    except ValueError:
        from email.utils import parsedate_to_datetime  # It is slow to import, and few servers write a date.

        try:
            return max(parsedate_to_datetime(header).timestamp() - time.time(), 0)
        except (ValueError, OverflowError):
            return None
    return seconds if 0 <= seconds < math.inf else None
