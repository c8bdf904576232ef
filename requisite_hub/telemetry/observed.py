"""Puts each call in the call log, on the event stream, and in a trace if there is a tracer."""

from collections.abc import Callable, Coroutine, Sequence
from time import monotonic, perf_counter, time
from typing import TYPE_CHECKING

import msgspec

from requisite_hub._runtime.arguments import Arguments, parsed
from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.core.events import Events
from requisite_hub.core.results import Result
from requisite_hub.core.tools import Toolset
from requisite_hub.errors import describe
from requisite_hub.telemetry.call_log import CallLog, LoggedCall
from requisite_hub.telemetry.outcomes import LONGEST_NAME, outcome_of, outcome_of_error, shortened, source_of
from requisite_hub.telemetry.usage import size_of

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
    """Every call passes here, so the path of one that works and that nobody watches is kept short."""

    def __init__(self, inner: Toolset, events: Events, telemetry: "Telemetry", calls: CallLog) -> None:
        self._inner = inner
        self._events = events
        self._telemetry = telemetry
        self._calls = calls

    async def tools(self, context: CallContext) -> Sequence[Json]:
        return await self._inner.tools(context)

    async def call(self, name: str, arguments: Arguments, context: CallContext) -> Result:
        # A copy, because a tool may change its arguments before they are written down.
        copied = msgspec.to_builtins(parsed(arguments), enc_hook=str) if self._events.wants_arguments else None
        log = self._calls
        log.begun = number = log.begun + 1
        tool = name if len(name) <= LONGEST_NAME else shortened(name)
        run = context.run
        call = LoggedCall(number, time(), tool, context.caller.id, run and run.stored_id, context.pauses)
        log.going[number] = call
        size = 0
        started = perf_counter()
        try:
            if tracing := self._telemetry.tracing:
                result = await tracing.call(self._inner, name, arguments, context)
            else:
                result = await self._inner.call(name, arguments, context)
            call.source = result.answered_by or source_of(result)
            fields = result.fields
            call.outcome = outcome = outcome_of(result) if "isError" in fields or "resultType" in fields else "ok"
            if outcome != "ok" and outcome != "pending":
                call.reason = shortened(result.text)
            size = size_of(result)
            return result
        except BaseException as error:
            # A durable run that waits for a person is put to rest by cancelling its calls.
            call.outcome = "pending" if run and run.steps.resting else outcome_of_error(error)
            if isinstance(error, Exception):
                call.reason = shortened(describe(error))
            raise
        finally:
            call.seconds = perf_counter() - started
            log.end(call, size)
            if self._events.wants("call"):
                self._publish(call, run and run.id, copied)

    def _publish(self, call: LoggedCall, run: str | None, arguments: Json | None) -> None:
        facts: Json = {
            "tool": call.tool,
            "caller": call.caller,
            "source": call.source,
            "outcome": call.outcome,
            "seconds": call.seconds,
            "run": run,
        }
        if arguments is not None:
            facts["arguments"] = arguments
        if call.reason is not None:
            facts["reason"] = call.reason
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
