"""Says how long a server or caller that sends messages without end has to rest, since they take everyone's time."""

from time import monotonic

PER_SECOND = 2000
BURST = 1
"""Seconds' worth of messages that may come at once."""
MESSAGE_BYTES = 16 * 1024
"""A message counts once more for each time that it has this size."""


class Throttle:
    def __init__(self) -> None:
        self._paid_until = 0.0

    def count(self, size: int) -> bool:
        """Counts one message, and returns whether reading should now stop for the seconds that are `owed`."""
        now = monotonic()
        self._paid_until = max(self._paid_until, now - BURST) + (1 + size // MESSAGE_BYTES) / PER_SECOND
        return self._paid_until > now + 0.01

    @property
    def owed(self) -> float:
        return max(self._paid_until - monotonic(), 0)

    @property
    def is_rested(self) -> bool:
        """Whether it is as if nothing had been counted."""
        return self._paid_until < monotonic() - BURST

    def forgive(self) -> None:
        self._paid_until = min(self._paid_until, monotonic())
