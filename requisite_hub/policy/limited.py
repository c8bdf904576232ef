"""Refuses calls beyond the hub's limits, at once."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from requisite_hub.config.limits import Limits
from requisite_hub.core.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.core.results import Result
from requisite_hub.core.tools import Toolset


@dataclass
class Limited:
    inner: Toolset
    limits: Limits = field(default_factory=Limits)
    in_flight: int = 0

    async def tools(self, context: CallContext) -> Sequence[Json]:
        return await self.inner.tools(context)

    async def call(self, name: str, arguments: Json, context: CallContext) -> Result:
        if self.in_flight >= self.limits.calls_in_flight:
            message = f"Not called: {self.in_flight} calls are in flight. Try again, or raise limits.calls_in_flight."
            return Result.error(message, "limit")
        self.in_flight += 1
        try:
            return await self.inner.call(name, arguments, context)
        finally:
            self.in_flight -= 1
