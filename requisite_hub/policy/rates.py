"""Calls a minute, for each caller, capability and server."""

from collections import OrderedDict
from time import monotonic
from typing import Literal

from requisite_hub.config.access import QuotaSettings
from requisite_hub.errors import LimitError, Unavailable
from requisite_hub.models.rate_limiter import RateLimiter
from requisite_hub.store.errors import StoreOutage

Kind = Literal["callers", "capabilities", "servers"]
_WINDOW = 60


class Rates:
    def __init__(self, settings: QuotaSettings, project: str, shared: str | None) -> None:
        self._settings = settings
        self._project = project
        self._shared = shared
        self._limiters: OrderedDict[tuple[Kind, str], tuple[RateLimiter, float]] = OrderedDict()
        """Each with the time of its last use, oldest first."""

    async def take(self, kind: Kind, name: str) -> None:
        """Raises `LimitError` past the rate, without waiting. It is a `StoreOutage` too if the count is away."""
        rates: dict[str, int] = getattr(self._settings, kind)
        rate = rates.get(name) or rates.get("*")
        if rate is None:
            return
        try:
            await self._limiter(kind, name, rate).acquire()
        except StoreOutage:
            raise
        except LimitError as error:
            message = f"'{name}' has had its {rate} calls a minute. Try again shortly, or raise quotas.{kind}."
            raise LimitError(message) from error

    def _limiter(self, kind: Kind, name: str, rate: int) -> RateLimiter:
        now = monotonic()
        if known := self._limiters.pop((kind, name), None):
            limiter = known[0]
        else:
            limiter = RateLimiter(rate, max_wait=0, key=f"{self._project}/{kind}/{name}", shared=self._shared)
            # One that has been idle for its whole window has nothing left to remember.
            while self._limiters and now - next(iter(self._limiters.values()))[1] > _WINDOW:
                self._limiters.popitem(last=False)
        self._limiters[kind, name] = limiter, now
        return limiter

    async def admit_caller(self, caller: str) -> None:
        await self.take("callers", caller)

    async def admit_to_server(self, name: str) -> None:
        """A server that has had its share is unavailable, so that another source may take the call."""
        try:
            await self.take("servers", name)
        except StoreOutage as error:
            raise Unavailable("its quota cannot be counted, since the hub's store is away") from error
        except LimitError as error:
            raise Unavailable(str(error)) from error
