"""Progress across the sources of one call."""

from requisite_hub.core.context import Progress


class MonotonicProgress:
    """Progress may never fall, so each source counts on from where the one before it stopped."""

    def __init__(self, report: Progress) -> None:
        self._report = report
        self._base = 0.0
        self._highest = -1.0

    def __call__(self, done: float, total: float | None, message: str | None) -> None:
        if self._base:
            done += self._base
            if total:
                total += self._base
        self._highest = done
        self._report(done, total, message)

    def next_source(self) -> None:
        self._base = self._highest + 1
