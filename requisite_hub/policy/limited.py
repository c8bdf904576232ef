"""Refuses calls beyond the hub's limits, at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.core.results import Result
from requisite_hub.core.tools import Toolset
from requisite_hub.errors import LimitError
from requisite_hub.policy.guard import Guard
from requisite_hub.policy.quotas import Quotas

if TYPE_CHECKING:
    from requisite_hub.policy.rates import Rates


@dataclass
class Limited:
    inner: Toolset
    guard: Guard
    quotas: Quotas
    in_flight: int = 0

    async def tools(self, context: CallContext) -> Sequence[Json]:
        return await self.inner.tools(context)

    async def call(self, name: str, arguments: Json, context: CallContext) -> Result:
        if self.in_flight >= self.quotas.limits.calls_in_flight:
            message = f"Not called: {self.in_flight} calls are in flight. Try again, or raise limits.calls_in_flight."
            return Result.error(message, "limit")
        self.in_flight += 1
        try:
            if self.quotas.rates and (refusal := await self._over_rate(self.quotas.rates, name, context)):
                return refusal
            return await self.inner.call(name, arguments, context)
        finally:
            self.in_flight -= 1

    async def _over_rate(self, rates: "Rates", name: str, context: CallContext) -> Result | None:
        try:
            await rates.take("callers", context.caller.id)
            if entry := self.guard.view(context).entries.get(name) or await self.guard.entry(name, context):
                await rates.take("capabilities", entry.capability)
        except LimitError as error:
            return Result.error(f"Not called: {error}", "limit")
        return None
