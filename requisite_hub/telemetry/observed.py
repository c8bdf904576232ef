"""Puts each call on the event stream, and in a trace if there is a tracer."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from time import monotonic, perf_counter
from typing import TYPE_CHECKING

import msgspec

from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import redact
from requisite_hub.core.context import CallContext
from requisite_hub.core.events import Events
from requisite_hub.core.results import ERROR_KEY, Result
from requisite_hub.core.tools import Toolset
from requisite_hub.errors import CapabilityError, LimitError
from requisite_hub.telemetry.service import Telemetry

if TYPE_CHECKING:
    pass

Handler = Callable[[Json, CallContext], Coroutine[None, None, Result]]
LONGEST_NAME = 500
REFUSALS_A_MINUTE = 60


def source_of(result: Result) -> str | None:
    """Who answered, or who was called and did not."""
    if result.answered_by or not result.error_kind:
        return result.answered_by
    source = result.meta[ERROR_KEY].get("source")
    return source if isinstance(source, str) else None


def outcome_of(result: Result) -> str:
    if result.is_error:
        return str(result.error_kind or "error")[:40]  # Another hub's kind passes through, so any server's could.
    return "ok" if result.is_complete else "pending"


def outcome_of_error(error: BaseException) -> str:
    if isinstance(error, LimitError):
        return "limited"
    if isinstance(error, CapabilityError):
        return "refused"
    if isinstance(error, asyncio.CancelledError):
        return "cancelled"
    return "error" if isinstance(error, Exception) else "pending"


def shortened(name: str) -> str:
    """A caller chooses the name. It is redacted first, so that no secret is cut in half and missed."""
    return redact(name)[:LONGEST_NAME]


class Refusals:
    """Notes requests that were turned away. Only so many in a minute, or strangers could fill the audit log."""

    def __init__(self, events: Events) -> None:
        self._events, self._since, self._count = events, float("-inf"), 0

    def note(self, status: int, reason: str, client: tuple[str, int] | None) -> None:
        if monotonic() - self._since >= 60:
            self._since, self._count = monotonic(), 0
        self._count += 1
        if self._count <= REFUSALS_A_MINUTE:
            self._events.emit("turned_away", status=status, reason=reason, address=client and client[0])


class Observed:
    def __init__(self, inner: Toolset, events: Events, telemetry: Telemetry) -> None:
        self._inner = inner
        self._events = events
        self._telemetry = telemetry

    async def tools(self, context: CallContext) -> Sequence[Json]:
        return await self._inner.tools(context)

    async def call(self, name: str, arguments: Json, context: CallContext) -> Result:
        events, tracing = self._events, self._telemetry.tracing
        if not (tracing or events.wants("call")):
            return await self._inner.call(name, arguments, context)
        # A copy, because a tool may change its arguments before they are written down.
        asked = {"arguments": msgspec.to_builtins(arguments, enc_hook=str)} if events.wants_arguments else None
        started, source, outcome = perf_counter(), None, "error"
        try:
            if tracing:
                result = await tracing.call(self._inner, name, arguments, context)
            else:
                result = await self._inner.call(name, arguments, context)
            source, outcome = source_of(result), outcome_of(result)
            return result
        except BaseException as error:
            outcome = outcome_of_error(error)
            raise
        finally:
            facts = {
                "tool": name if len(name) <= LONGEST_NAME else shortened(name),
                "caller": context.caller.id,
                "source": source,
                "outcome": outcome,
                "seconds": perf_counter() - started,
                "run": context.run and context.run.id,
            }
            events.publish("call", facts | asked if asked else facts)


class ObservedRead:
    """The same for a request that reads a resource or gets a prompt."""

    def __init__(self, method: str, inner: Handler, events: Events) -> None:
        self._method, self._inner, self._events = method, inner, events

    async def __call__(self, params: Json, context: CallContext) -> Result:
        if not self._events.wants("read"):
            return await self._inner(params, context)
        started, source, outcome = perf_counter(), None, "error"
        try:
            result = await self._inner(params, context)
            source, outcome = source_of(result), outcome_of(result)
            return result
        except BaseException as error:
            outcome = outcome_of_error(error)
            raise
        finally:
            self._events.emit(
                "read",
                method=self._method,
                name=shortened(str(params.get("name" if self._method == "prompts/get" else "uri"))),
                caller=context.caller.id,
                source=source,
                outcome=outcome,
                seconds=perf_counter() - started,
            )
