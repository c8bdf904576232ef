"""Time-outs that stand still while a person is being asked."""

import asyncio
from time import monotonic
from typing import Any

import msgspec

from requisite_hub._runtime.lingering import DELAY, Lingering

_STALL = 0.25
"""A timer that is this many seconds late shows that the process was stopped, or the machine asleep."""
_lingering = Lingering()


class Pauses(msgspec.Struct, eq=False, gc=False):
    """Adds up the time during which at least one `with` block on it was open."""

    open: int = 0
    _since: float = 0.0
    _closed: float = 0.0

    def __enter__(self) -> None:
        if not self.open:
            self._since = monotonic()
        self.open += 1

    def __exit__(self, *_: object) -> None:
        self.open -= 1
        if not self.open:
            self._closed += monotonic() - self._since

    def seconds(self) -> float:
        return self._closed + (monotonic() - self._since if self.open else 0)


class Expired(TimeoutError):
    """Its own class, so that a tool's `TimeoutError` is not taken for the hub's."""


class Deadline(msgspec.Struct, eq=False):
    """Cancels the `with` block after `seconds` of unpaused time, and raises `Expired`."""

    _seconds: float
    _pauses: Pauses
    _task: Any = None
    _due: float = 0.0
    _credited: float = 0.0
    _expired: bool = False
    _timer: asyncio.TimerHandle | None = None

    def __enter__(self) -> None:
        loop = asyncio.get_running_loop()
        self._task = asyncio.current_task(loop)
        self._credited = self._pauses.seconds()
        self._due = monotonic() + self._seconds
        if self._seconds > DELAY:
            _lingering.add(self, loop)
        else:
            self.linger()

    def linger(self) -> None:
        self._timer = self._task.get_loop().call_later(max(self._due - monotonic(), 0), self._check)

    def _check(self) -> None:
        now = monotonic()
        paused = self._pauses.seconds()
        owed = paused - self._credited
        self._credited = paused
        if now - self._due > _STALL:
            # The hub itself stood still, so an answer that came in time may not have been read yet.
            owed = max(owed, _STALL)
        if owed > 0:
            self._due = now + max(owed, 0.01)
            self.linger()
        else:
            self._expired = True
            self._task.cancel()

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: object) -> None:
        if self._timer:
            self._timer.cancel()
        else:
            _lingering.waiting.discard(self)
        if self._expired and self._task.uncancel() == 0 and kind is asyncio.CancelledError:
            raise Expired(f"no answer within {self._seconds:g} s") from None
