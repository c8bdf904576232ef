"""Calls a minute, for each caller, capability and server."""

from typing import Literal

from requisite_hub.config.access import QuotaSettings
from requisite_hub.errors import LimitError, Unavailable
from requisite_hub.models.rate_limiter import RateLimiter

Kind = Literal["callers", "capabilities", "servers"]


class Rates:
    def __init__(self, settings: QuotaSettings, project: str, shared: str | None) -> None:
        self._settings, self._project, self._shared = settings, project, shared
        self._limiters: dict[tuple[Kind, str], RateLimiter] = {}

    async def take(self, kind: Kind, name: str) -> None:
        """Never waits. Raises `LimitError`."""
        rates: dict[str, int] = getattr(self._settings, kind)
        if (rate := rates.get(name) or rates.get("*")) is None:
            return
        if (kind, name) not in self._limiters:
            key = f"{self._project}/{kind}/{name}"
            self._limiters[kind, name] = RateLimiter(rate, max_wait=0, key=key, shared=self._shared)
        try:
            await self._limiters[kind, name].acquire()
        except LimitError as error:
            if error.__cause__:  # The shared count could not be reached, which is another matter.
                raise
            message = f"'{name}' has had its {rate} calls a minute. Try again shortly, or raise quotas.{kind}."
            raise LimitError(message) from error

    async def admit_caller(self, caller: str) -> None:
        await self.take("callers", caller)

    async def admit_to_server(self, name: str) -> None:
        """A server that has had its share is unavailable, so that another source may take the call."""
        try:
            await self.take("servers", name)
        except LimitError as error:
            raise Unavailable(str(error)) from error
