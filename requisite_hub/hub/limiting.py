"""Wires the limits and quotas onto the path of calls."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from requisite_hub._runtime import portal
from requisite_hub.config.loading import Config
from requisite_hub.config.variables import Unset, expand
from requisite_hub.core.context import CallContext
from requisite_hub.core.tools import Toolset
from requisite_hub.hub.part import Part
from requisite_hub.policy.limited import Limited

if TYPE_CHECKING:
    from requisite_hub.policy.spending import Spending


class Limiting(Part):
    _spending: "Spending | None" = None
    _quotas: object = None
    _stop_charging: Callable[[], None]

    def wrap(self, toolset: Toolset) -> Toolset:
        self._limited = Limited(toolset, self.engine.guard)
        return self._limited

    def configure(self, config: Config) -> None:
        self._limited.most_in_flight = config.settings.limits.calls_in_flight
        quotas = config.settings.quotas
        try:
            url = quotas and (expand(quotas.shared, config.variables) or config.settings.store_url(config))
        except Unset as error:
            raise config.error(("quotas", "shared"), str(error)) from error
        # Counts go on across a reload that leaves the quotas as they are.
        if (quotas, url) != self._quotas:
            self._quotas = None
            self._set_quotas(config, url or "")
            self._quotas = quotas, url

    def _set_quotas(self, config: Config, url: str) -> None:
        engine, quotas = self.engine, config.settings.quotas
        if self._spending:
            self._stop_charging()
            engine.runner.model_gates.remove(self._admit)
            portal.spawn(self._spending.close())
        self._limited.rates = engine.environment.admit = engine.dispatcher.admit = self._spending = None
        if quotas is None:
            return
        from requisite_hub.policy.rates import Rates
        from requisite_hub.policy.spending import Spending

        self._limited.rates = rates = Rates(quotas, config.project, None if url.startswith("sqlite") else url)
        engine.dispatcher.admit = rates.admit_caller
        engine.environment.admit = rates.admit_to_server if quotas.servers else None
        if quotas.usd_per_day:
            self._spending = Spending(quotas.usd_per_day, config.project, url)
            self._stop_charging = engine.events.subscribe(self._spending.charge, "step")
            engine.runner.model_gates.append(self._admit)

    async def _admit(self, context: CallContext) -> None:
        if self._spending:
            await self._spending.admit(context)

    async def stop(self) -> None:
        if self._spending:
            await self._spending.close()
