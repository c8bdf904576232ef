"""Slows down a server that sends messages without end, since reading them takes the time of every other server."""

from time import monotonic

PER_SECOND = 2000
"""Messages other than replies. A second's worth may come at once."""
_MESSAGE_BYTES = 16 * 1024
"""A message counts once more for each time that it has this size."""


class Throttle:
    def __init__(self) -> None:
        self._paid_until = 0.0

    def count(self, size: int) -> bool:
        """Counts one message, and returns whether reading should now stop for the seconds that are `owed`."""
        now = monotonic()
        self._paid_until = max(self._paid_until, now - 1) + (1 + size // _MESSAGE_BYTES) / PER_SECOND
        return self._paid_until > now + 0.01

    @property
    def owed(self) -> float:
        return max(self._paid_until - monotonic(), 0)
