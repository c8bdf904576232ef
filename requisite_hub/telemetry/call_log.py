"""The calls that are going on and the latest that have ended, for the dashboard, and their counts for `usage`."""

from collections import deque
from collections.abc import Callable

import msgspec

from requisite_hub._runtime.deadlines import Pauses
from requisite_hub.telemetry.usage import UsageCounter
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
    """The id that `hub.runs` knows its run by."""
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
        self.on_end: Callable[[LoggedCall], None] | None = None

    def end(self, call: LoggedCall, result_bytes: int) -> None:
        del self.going[call.id]
        self.ended.append(call)
        if self.on_end:
            self.on_end(call)
        if call.outcome == "refused":  # A name that is no tool is whatever a caller made up.
            return
        unsaved = self.usage.unsaved
        if not unsaved:
            self.usage.save_soon()
        tally = unsaved[call.tool]
        tally.last_used = call.time
        if call.outcome != "pending":  # It will come again, with its answer.
            tally.calls += 1
            tally.seconds += call.seconds
            tally.result_bytes += result_bytes
            if call.reason is not None:
                tally.failures += 1
