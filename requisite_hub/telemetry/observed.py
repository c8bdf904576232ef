"""Puts each call on the event stream, and in a trace if there is a tracer."""

from collections.abc import Callable, Coroutine, Sequence
from time import monotonic, perf_counter
from typing import TYPE_CHECKING, Any

import msgspec

from requisite_hub._runtime.arguments import Arguments, parsed
from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.core.events import Events
from requisite_hub.core.results import Result
from requisite_hub.core.tools import Toolset
from requisite_hub.errors import describe
from requisite_hub.telemetry.outcomes import LONGEST_NAME, outcome_of, outcome_of_error, shortened, source_of

if TYPE_CHECKING:
    from requisite_hub.telemetry.service import Telemetry

Handler = Callable[[Json, CallContext], Coroutine[None, None, Result]]
REFUSALS_A_MINUTE = 60


class Refusals:
    """Notes requests that were turned away. Only so many in a minute, or strangers could fill the audit log."""

    def __init__(self, events: Events) -> None:
        self._events = events
        self._since = float("-inf")
        self._count = 0

    def note(self, status: int, reason: str, client: tuple[str, int] | None) -> None:
        if monotonic() - self._since >= 60:
            self._since = monotonic()
            self._count = 0
        self._count += 1
        if self._count <= REFUSALS_A_MINUTE:
            self._events.emit("turned_away", status=status, reason=reason, address=client and client[0])


class Observed:
    def __init__(self, inner: Toolset, events: Events, telemetry: "Telemetry") -> None:
        self._inner = inner
        self._events = events
        self._telemetry = telemetry

    async def tools(self, context: CallContext) -> Sequence[Json]:
        return await self._inner.tools(context)

    def call(self, name: str, arguments: Arguments, context: CallContext) -> Coroutine[Any, Any, Result]:
        # Not async, so that a call which nobody watches pays for no further coroutine.
        if self._telemetry.tracing or self._events.wants("call"):
            return self._call(name, arguments, context)
        return self._inner.call(name, arguments, context)

    async def _call(self, name: str, arguments: Arguments, context: CallContext) -> Result:
        facts = {
            "tool": name if len(name) <= LONGEST_NAME else shortened(name),
            "caller": context.caller.id,
            "source": None,
            "outcome": "error",
            "seconds": 0.0,
            "run": context.run and context.run.id,
        }
        if self._events.wants_arguments:
            # A copy, because a tool may change its arguments before they are written down.
            facts["arguments"] = msgspec.to_builtins(parsed(arguments), enc_hook=str)
        started = perf_counter()
        try:
            if tracing := self._telemetry.tracing:
                result = await tracing.call(self._inner, name, arguments, context)
            else:
                result = await self._inner.call(name, arguments, context)
            facts["source"] = source_of(result)
            facts["outcome"] = outcome = outcome_of(result)
            if outcome not in ("ok", "pending"):
                facts["reason"] = shortened(result.text)
            return result
        except BaseException as error:
            # A durable run that waits for a person is put to rest by cancelling its calls.
            resting = context.run and context.run.steps.resting
            facts["outcome"] = "pending" if resting else outcome_of_error(error)
            if isinstance(error, Exception):
                facts["reason"] = shortened(describe(error))
            raise
        finally:
            facts["seconds"] = perf_counter() - started
            self._events.publish("call", facts)


class ObservedRead:
    """The same for a request that reads a resource or gets a prompt."""

    def __init__(self, method: str, inner: Handler, events: Events, telemetry: "Telemetry") -> None:
        self._telemetry = telemetry
        self._method = method
        self._inner = inner
        self._events = events

    async def _read(self, params: Json, context: CallContext) -> Result:
        if tracing := self._telemetry.tracing:
            return await tracing.read(self._method, self._inner, params, context)
        return await self._inner(params, context)

    async def __call__(self, params: Json, context: CallContext) -> Result:
        if not self._events.wants("read"):
            return await self._read(params, context)
        started = perf_counter()
        source = None
        outcome = "error"
        try:
            result = await self._read(params, context)
            source = source_of(result)
            outcome = outcome_of(result)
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
