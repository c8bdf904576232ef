"""Refuses calls beyond the hub's limits, at once."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING

from requisite_hub._runtime.arguments import Arguments
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.shares import Shares
from requisite_hub.core.context import LOCAL, CallContext
from requisite_hub.core.results import Result
from requisite_hub.core.tools import Toolset
from requisite_hub.errors import LimitError
from requisite_hub.namespace.sources import LocalSource, Source
from requisite_hub.policy.guard import Guard
from requisite_hub.policy.quotas import Quotas

if TYPE_CHECKING:
    from requisite_hub.policy.rates import Rates

_STATUS = "hub_status"
"""It says what is wrong, so it answers when the hub is full, or cannot count."""
UNCOUNTED = ContextVar[str | None]("uncounted", default=None)
"""The capability of a call that could not be counted. The durable run that it starts waits until it can be."""


def _starts_durable_run(source: Source) -> bool:
    runnable = getattr(source.tool, "runnable", None) if isinstance(source, LocalSource) else None
    return runnable is not None and bool(runnable.durable)


class Limited:
    def __init__(self, inner: Toolset, guard: Guard, quotas: Quotas) -> None:
        self._inner = inner
        self._guard = guard
        self._quotas = quotas
        self._in_flight = Shares("calls in flight", "limits.calls_in_flight")

    async def tools(self, context: CallContext) -> Sequence[Json]:
        return await self._inner.tools(context)

    async def call(self, name: str, arguments: Arguments, context: CallContext) -> Result:
        quotas = self._quotas
        in_flight = self._in_flight
        holder = None
        if context.caller is LOCAL and in_flight.total < quotas.limits.calls_in_flight:
            in_flight.total += 1  # The hub's own user may have the whole limit, so no share is kept.
        elif name == _STATUS:
            in_flight.total += 1
        else:
            holder = context.caller.id
            try:
                in_flight.take(holder, quotas.limits.calls_in_flight)
            except LimitError as error:
                return Result.error(f"Not called. {error}", "limit")
        try:
            if quotas.rates and (early := await self._unless_counted(quotas.rates, name, arguments, context)):
                return early
            return await self._inner.call(name, arguments, context)
        finally:
            if holder is None:
                in_flight.total -= 1
            else:
                in_flight.give_back(holder)

    async def _unless_counted(
        self, rates: "Rates", name: str, arguments: Arguments, context: CallContext
    ) -> Result | None:
        """Counts a call, or else returns its result."""
        from requisite_hub.store.errors import StoreOutage

        try:
            await rates.take("callers", context.caller.id)
            if entry := self._guard.view(context).entries.get(name) or await self._guard.entry(name, context):
                await rates.take("capabilities", entry.capability)
        except StoreOutage as error:
            if name == _STATUS:
                return None
            entry = await self._guard.entry(name, context)
            if entry and context.run is None and all(map(_starts_durable_run, entry.sources)):
                token = UNCOUNTED.set(entry.capability)
                try:
                    return await self._inner.call(name, arguments, context)
                finally:
                    UNCOUNTED.reset(token)
            why = str(error) if context.oversees else "Its quota cannot be counted, since the hub's store is away."
            return Result.error(f"Not called. {why}", "unavailable")
        except LimitError as error:
            return Result.error(f"Not called: {error}", "limit")
        return None
