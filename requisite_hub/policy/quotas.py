"""The limits and quotas of the config in force, for all that is counted against them."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.config.limits import Limits
from requisite_hub.config.loading import Config
from requisite_hub.config.variables import Unset, expand
from requisite_hub.core.context import CallContext
from requisite_hub.core.events import Events
from requisite_hub.core.results import Result

if TYPE_CHECKING:
    from requisite_hub.policy.rates import Rates
    from requisite_hub.policy.spending import Spending

_Read = Callable[[Json, CallContext], Coroutine[None, None, Result]]


class Quotas:
    def __init__(self, events: Events) -> None:
        self.limits = Limits()
        self.rates: Rates | None = None
        self._events = events
        self._spending: Spending | None = None
        self._stop_charging: Callable[[], None] = lambda: None
        self._in_force: object = None
        self._counts_servers = False

    def configure(self, config: Config) -> None:
        self.limits = config.settings.limits
        quotas = config.settings.quotas
        try:
            url = quotas and (expand(quotas.shared, config.variables) or config.store_url())
        except Unset as error:
            raise config.error(("quotas", "shared"), str(error)) from error
        # Counts go on across a reload that leaves the quotas as they are.
        if (quotas, url) != self._in_force:
            self._in_force = None
            self._set_quotas(config, url or "")
            self._in_force = quotas, url

    def _set_quotas(self, config: Config, url: str) -> None:
        quotas = config.settings.quotas
        if self._spending:
            self._stop_charging()
            portal.spawn(self._spending.close())
        self.rates = self._spending = None
        if quotas is None:
            return
        from requisite_hub.policy.rates import Rates
        from requisite_hub.policy.spending import Spending

        self.rates = Rates(quotas, config.project, None if url.startswith("sqlite") else url)
        self._counts_servers = bool(quotas.servers)
        if quotas.usd_per_day:
            self._spending = Spending(quotas.usd_per_day, config.project, url)
            self._stop_charging = self._events.subscribe(self._spending.charge, "step")

    def admit_to_server(self, server: str) -> Awaitable[None] | None:
        """Returns what a call to this server must await, or None if no quota counts it."""
        if self.rates and self._counts_servers:
            return self.rates.admit_to_server(server)
        return None

    async def admit_model(self, context: CallContext) -> None:
        if self._spending:
            await self._spending.admit(context)

    def counted(self, read: _Read) -> _Read:
        """Makes a read of a prompt or resource count against the caller's rate, as a tool call does."""

        async def count_and_read(params: Json, context: CallContext) -> Result:
            if self.rates:
                await self.rates.admit_caller(context.caller.id)
            return await read(params, context)

        return count_and_read

    async def close(self) -> None:
        if self._spending:
            await self._spending.close()
