"""The calls that are going on and the latest that have ended, for the dashboard, and their counts for `usage`."""

from collections import deque
from collections.abc import Sequence
from time import perf_counter, time
from typing import Any

import msgspec

from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.deadlines import Pauses
from requisite_hub.core.context import CallContext
from requisite_hub.core.results import Result
from requisite_hub.core.tools import Toolset
from requisite_hub.errors import describe
from requisite_hub.telemetry.outcomes import LONGEST_NAME, outcome_of, outcome_of_error, shortened, source_of
from requisite_hub.telemetry.usage import UsageCounter, size_of
from requisite_hub.upstream.environment import Environment

RECENT = 1000
"""How many of the calls that have ended are kept."""


class LoggedCall(msgspec.Struct, gc=False):
    """One call, without its arguments or its result."""

    id: int
    time: float
    tool: str
    caller: str
    run: str | None
    pauses: Pauses
    """It is open while the call waits for a person."""
    outcome: str = "running"
    seconds: float = 0.0
    source: str | None = None
    reason: str | None = None


class CallLog:
    """It is always on, since a dashboard is opened after something has gone wrong. So each call must cost it little."""

    def __init__(self, environment: Environment) -> None:
        self.usage = UsageCounter(environment)
        self.going: dict[int, LoggedCall] = {}
        self.ended = deque[LoggedCall](maxlen=RECENT)
        self.begun = 0


class Logged:
    def __init__(self, inner: Toolset, log: CallLog) -> None:
        self._inner = inner
        self._log = log

    async def tools(self, context: CallContext) -> Sequence[Json]:
        return await self._inner.tools(context)

    async def call(self, name: str, arguments: Any, context: CallContext) -> Result:
        log = self._log
        log.begun = number = log.begun + 1
        tool = name if len(name) <= LONGEST_NAME else shortened(name)
        run = context.run
        log.going[number] = call = LoggedCall(number, time(), tool, context.caller.id, run and run.id, context.pauses)
        size = 0
        started = perf_counter()
        try:
            result = await self._inner.call(name, arguments, context)
            call.outcome = outcome_of(result)
            call.source = result.answered_by or source_of(result)
            size = size_of(result)
            if call.outcome not in ("ok", "pending"):
                call.reason = shortened(result.text)
            return result
        except BaseException as error:
            # A durable run that waits for a person is put to rest by cancelling its calls.
            call.outcome = "pending" if run and run.steps.resting else outcome_of_error(error)
            if isinstance(error, Exception):
                call.reason = shortened(describe(error))
            raise
        finally:
            call.seconds = perf_counter() - started
            del log.going[number]
            log.ended.append(call)
            if call.outcome != "refused":  # A name that is no tool is whatever a caller made up.
                usage = log.usage
                if not usage.unsaved:
                    usage.save_soon()
                tally = usage.unsaved[tool]
                tally.last_used = call.time
                if call.outcome != "pending":  # It comes again with its answer.
                    tally.calls += 1
                    tally.failures += call.reason is not None
                    tally.seconds += call.seconds
                    tally.result_bytes += size
