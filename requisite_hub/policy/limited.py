"""Refuses calls beyond the hub's limits, at once."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.shares import Shares
from requisite_hub.core.context import LOCAL, CallContext
from requisite_hub.core.results import Result
from requisite_hub.core.tools import Toolset
from requisite_hub.errors import LimitError
from requisite_hub.policy.guard import Guard
from requisite_hub.policy.quotas import Quotas

if TYPE_CHECKING:
    from requisite_hub.policy.rates import Rates

_STATUS = "hub_status"
"""It says what is wrong, so it answers when the hub is full, or cannot count."""


class Limited:
    def __init__(self, inner: Toolset, guard: Guard, quotas: Quotas) -> None:
        self._inner = inner
        self._guard = guard
        self._quotas = quotas
        self._in_flight = Shares("calls in flight", "limits.calls_in_flight")

    async def tools(self, context: CallContext) -> Sequence[Json]:
        return await self._inner.tools(context)

    async def call(self, name: str, arguments: Any, context: CallContext) -> Result:
        caller = context.caller
        quotas = self._quotas
        try:
            self._in_flight.take(caller.id, quotas.limits.calls_in_flight, alone=caller is LOCAL)
        except LimitError as error:
            if name != _STATUS:
                return Result.error(f"Not called. {error}", "limit")
            self._in_flight.add(caller.id, 1)
        try:
            if quotas.rates and (refusal := await self._over_rate(quotas.rates, name, context)):
                return refusal
            return await self._inner.call(name, arguments, context)
        finally:
            self._in_flight.give_back(caller.id)

    async def _over_rate(self, rates: "Rates", name: str, context: CallContext) -> Result | None:
        from requisite_hub.store.errors import StoreOutage

        try:
            await rates.take("callers", context.caller.id)
            if entry := self._guard.view(context).entries.get(name) or await self._guard.entry(name, context):
                await rates.take("capabilities", entry.capability)
        except StoreOutage as error:
            if name == _STATUS:
                return None
            why = str(error) if context.oversees else "Its quota cannot be counted, since the hub's store is away."
            return Result.error(f"Not called. {why}", "unavailable")
        except LimitError as error:
            return Result.error(f"Not called: {error}", "limit")
        return None
