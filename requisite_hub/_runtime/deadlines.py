"""Time-outs that stand still while a person is being asked."""

import asyncio
from time import monotonic


class Pauses:
    """Adds up the time during which at least one `with` block on it was open."""

    __slots__ = ("_closed", "_since", "open")

    def __init__(self) -> None:
        self.open, self._since, self._closed = 0, 0.0, 0.0

    def __enter__(self) -> None:
        if not self.open:
            self._since = monotonic()
        self.open += 1

    def __exit__(self, *_: object) -> None:
        self.open -= 1
        if not self.open:
            self._closed += monotonic() - self._since

    @property
    def seconds(self) -> float:
        return self._closed + (monotonic() - self._since if self.open else 0)


class Expired(TimeoutError):
    """Its own class, so that a tool's `TimeoutError` is not taken for the hub's."""


class Deadline:
    """Cancels the `with` block after `seconds` of unpaused time, and raises `Expired`."""

    __slots__ = ("_credited", "_expired", "_pauses", "_seconds", "_task", "_timer")

    def __init__(self, seconds: float, pauses: Pauses) -> None:
        self._seconds, self._pauses, self._credited, self._expired = seconds, pauses, pauses.seconds, False

    def __enter__(self) -> None:
        task = asyncio.current_task()
        assert task is not None
        self._task = task
        self._timer = task.get_loop().call_later(self._seconds, self._check)

    def _check(self) -> None:
        paused = self._pauses.seconds
        owed, self._credited = paused - self._credited, paused
        if owed > 0:
            self._timer = self._task.get_loop().call_later(max(owed, 0.01), self._check)
        else:
            self._expired = True
            self._task.cancel()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._timer.cancel()
        if self._expired and self._task.uncancel() == 0 and kind is asyncio.CancelledError:
            raise Expired(f"no answer within {self._seconds:g} s") from None
