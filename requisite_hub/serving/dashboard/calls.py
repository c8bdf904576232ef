"""The calls that one visitor may see, as pages of a list and as figures."""

import asyncio
import contextlib
import math
import time
from collections import defaultdict, deque

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.runs.handle import RunsHandle
from requisite_hub.store.errors import StoreError
from requisite_hub.telemetry.call_log import RECENT, CallLog, LoggedCall

PAGE = 50
MOST_GOING = 200
PLOTTED_SECONDS = 300
_MOST_WAITING = 200
_STORE_SECONDS = 1
_NO_FAILURE = frozenset({"ok", "running", "pending", "asked", "denied", "cancelled"})


class VisibleCalls:
    def __init__(self, log: CallLog, viewer: CallContext) -> None:
        everyones = viewer.oversees
        self._going = [call for call in log.going.values() if everyones or call.caller == viewer.caller.id]
        self._ended = [call for call in log.ended if everyones or call.caller == viewer.caller.id]
        self._now = time.time()
        self._forgotten_until = log.ended[0].time if len(log.ended) == RECENT else 0

    async def settle(self, runs: RunsHandle | None, question_timeout: float) -> None:
        """Marks as "asked" each call that ended in order to ask a person, and that waits for them no longer."""
        if not any(call.outcome == "pending" for call in self._ended):
            return
        _settle_repeated([*self._ended, *self._going])
        pending = [call for call in self._ended if call.outcome == "pending"]
        waiting = await _waiting_runs(runs) if runs and any(call.run for call in pending) else None
        for call in pending:
            if call.run:
                is_over = waiting is not None and call.run not in waiting
            else:
                is_over = self._now > call.time + call.seconds + question_timeout
            if is_over:
                call.outcome = "asked"

    def page(self, size: int, *, words: str = "", outcome: str | None = None, before: float = math.inf) -> Json:
        """Returns the latest first. The first page also has those that are going on, however old."""
        going = [] if before < math.inf else self._matching(self._going, words, outcome)
        ended = [call for call in self._matching(self._ended, words, outcome) if call.id < before]
        ended.sort(key=lambda call: -call.id)
        shown = sorted([*going[:MOST_GOING], *ended[:size]], key=lambda call: -call.id)
        return {
            "calls": [self._described(call) for call in shown],
            "older": ended[size - 1].id if len(ended) > size else None,
        }

    def activity(self) -> Json:
        """Returns the last minute's figures, and a point for each call of the last five."""
        plotted = [call for call in self._ended if call.time + call.seconds > self._now - PLOTTED_SECONDS]
        recent = [call for call in plotted if call.time + call.seconds > self._now - 60]
        times = sorted(call.seconds for call in recent)
        return {
            "calls": len(recent),
            "more": self._forgotten_until > self._now - 60,
            "failed": sum(call.outcome not in _NO_FAILURE for call in recent),
            "median": times[math.ceil(0.5 * len(times)) - 1] if times else None,
            "p95": times[math.ceil(0.95 * len(times)) - 1] if times else None,
            "points": [
                [
                    round(self._now - call.time - call.seconds, 2),
                    round(call.seconds, 6),
                    call.outcome not in _NO_FAILURE,
                ]
                for call in plotted
            ],
        }

    def _matching(self, calls: list[LoggedCall], words: str, outcome: str | None) -> list[LoggedCall]:
        if outcome == "failed":
            calls = [call for call in calls if call.outcome not in _NO_FAILURE]
        elif outcome:
            calls = [call for call in calls if _outcome_of(call) == outcome]
        for word in words.casefold().split():
            calls = [call for call in calls if word in _text_of(call)]
        return calls

    def _described(self, call: LoggedCall) -> Json:
        return {
            "id": call.id,
            "time": call.time,
            "tool": call.tool,
            "caller": call.caller,
            "run": call.run,
            "source": call.source,
            "outcome": _outcome_of(call),
            "seconds": self._now - call.time if call.outcome == "running" else call.seconds,
            "reason": call.reason,
        }


def _settle_repeated(calls: list[LoggedCall]) -> None:
    """A call that has its answer comes again as a new one."""
    asking: defaultdict[tuple[str, str | None, str], deque[LoggedCall]] = defaultdict(deque)
    for call in sorted(calls, key=lambda call: call.id):
        earlier = asking[call.caller, call.run, call.tool]
        if earlier and earlier[0].time + earlier[0].seconds <= call.time:
            earlier.popleft().outcome = "asked"
        if call.outcome in ("pending", "asked"):
            earlier.append(call)


async def _waiting_runs(runs: RunsHandle) -> set[str] | None:
    """Returns None if it cannot tell. The store is asked since a run may be cancelled, or go on in another hub."""
    with contextlib.suppress(StoreError, TimeoutError):
        async with asyncio.timeout(_STORE_SECONDS):
            waiting = await runs.alist(_MOST_WAITING, status="waiting")
        if len(waiting) < _MOST_WAITING:
            # The id of an item's question begins with that of the item.
            items = {asked["id"].partition(":")[0] for run in waiting for asked in run["waiting_for"]}
            return items | {run["id"] for run in waiting}
    return None


def _outcome_of(call: LoggedCall) -> str:
    return "pending" if call.outcome == "running" and call.pauses.open else call.outcome


def _text_of(call: LoggedCall) -> str:
    return " ".join(filter(None, (call.tool, call.caller, call.source, call.run, call.reason))).casefold()
