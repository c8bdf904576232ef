"""What benchmark modules share. Each has `measure(quick) -> Iterable[Row]`, and checks the answers that it times."""

import statistics
import time
from dataclasses import dataclass, field


@dataclass
class Row:
    what: str
    unit: str
    """Higher is better for a unit that ends in `/s`, and lower for any other."""
    ours: float
    peers: dict[str, float] = field(default_factory=dict)
    """The same job, in the same run."""
    target: float | None = None
    """How many times better than the best peer ours should be. Below 1 allows being that much worse."""
    limit: float | None = None
    """An absolute target, in `unit`."""

    @property
    def ratio(self):
        if not self.peers:
            return None
        if self.unit.endswith("/s"):
            return self.ours / max(self.peers.values())
        return min(self.peers.values()) / max(self.ours, 1e-9)

    @property
    def met(self):
        """None if it has no target."""
        if self.limit is not None:
            return self.ours >= self.limit if self.unit.endswith("/s") else self.ours <= self.limit
        return None if self.target is None else self.ratio >= self.target


def median_ms(action, seconds=1.0):
    """After one run to warm up."""
    action()
    times, end = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < 3:
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


async def amedian_ms(action, seconds=1.0):
    await action()
    times, end = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < 3:
        await action()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000
