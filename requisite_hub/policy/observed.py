"""Puts each call on the event stream."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter

from requisite_hub.core.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.core.events import Events
from requisite_hub.core.results import Result
from requisite_hub.core.tools import Toolset


@dataclass(frozen=True)
class Observed:
    inner: Toolset
    events: Events

    async def tools(self, context: CallContext) -> Sequence[Json]:
        return await self.inner.tools(context)

    async def call(self, name: str, arguments: Json, context: CallContext) -> Result:
        if not self.events.wants("call"):
            return await self.inner.call(name, arguments, context)
        started, source, outcome = perf_counter(), None, "refused"
        try:
            result = await self.inner.call(name, arguments, context)
            source, outcome = result.answered_by, (result.error_kind or "error") if result.is_error else "ok"
            return result
        except asyncio.CancelledError:
            outcome = "cancelled"
            raise
        finally:
            self.events.emit(
                "call",
                tool=name,
                caller=context.caller.id,
                source=source,
                outcome=outcome,
                seconds=perf_counter() - started,
                run=context.run and context.run.id,
            )
