"""A limit on requests a minute."""

import asyncio
import bisect
import secrets
import time
from typing import Never

from requisite_hub._runtime import portal
from requisite_hub.core.requisite_spellings import refuse_unknown
from requisite_hub.errors import ConfigError, LimitError

MAX_WAIT = 60.0

_booked: dict[str, list[float]] = {}
"""For each key, when each booked request leaves the window, in order."""
_sweep_at = 1024


class RateLimiter:
    """At most `per_minute` requests in any minute.

    Each request books the next free moment. So requests go in order, and one that would wait more than `max_wait`
    seconds is refused at once. Limiters with the same `key` count together: in this process, or in all that name the
    same Redis or Postgres URL as `shared`.
    """

    window = 60.0

    def __init__(
        self,
        per_minute: int = 0,
        *,
        max_wait: float = MAX_WAIT,
        key: str | None = None,
        shared: str | None = None,
        **unknown: Never,
    ) -> None:
        refuse_unknown("A RateLimiter", unknown, ("per_minute", "max_wait", "key", "shared"))
        if not isinstance(per_minute, int) or per_minute < 1 or not max_wait >= 0:
            raise ConfigError("A rate limit is a whole number from 1 up, and its max_wait is not negative.")
        if shared and not shared.startswith(("redis://", "rediss://", "postgres://", "postgresql://", "postgresql+")):
            raise ConfigError("A rate limit is shared through a redis:// or postgresql:// URL.")
        self.per_minute, self.max_wait, self.shared = per_minute, min(max_wait, 1e9), shared
        self.key = key or ("default" if shared else secrets.token_hex(8))

    async def acquire(self) -> None:
        """Wait for a turn. Raises `LimitError`."""
        wait = await portal.hop(self._book())
        if wait is None:
            raise LimitError(
                f"The limit of {self.per_minute} requests a minute is reached, and the next turn is more than "
                f"{self.max_wait:g} s away. Try later, or raise the limit or its longest wait."
            )
        if wait > 0:
            await asyncio.sleep(wait)

    async def _book(self) -> float | None:
        """How long to wait, or None if that is too long."""
        if self.shared:
            from requisite_hub.models.shared_limits import book

            return await book(self.shared, self.key, self.per_minute, self.window, self.max_wait)
        now = time.monotonic()
        _sweep(now)
        ends = _booked.setdefault(self.key, [])
        del ends[: bisect.bisect_right(ends, now)]
        wait = ends[-self.per_minute] - now if len(ends) >= self.per_minute else 0.0
        if wait > self.max_wait:
            return None
        bisect.insort(ends, now + wait + self.window)
        return wait


def _sweep(now: float) -> None:
    global _sweep_at
    if len(_booked) > _sweep_at:
        for key in [key for key, ends in _booked.items() if not ends or ends[-1] < now]:
            del _booked[key]
        _sweep_at = max(1024, 2 * len(_booked))
