"""Plain runs that a hub serves are noted in memory, and written behind their backs."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from requisite_hub._runtime.codec import Json
from requisite_hub.core.ledger import Ledger
from requisite_hub.core.questions import RunError
from requisite_hub.runs import failures, views

T = TypeVar("T")

BACKLOG = 10_000
"""Runs that may wait for a store that is down. Later ones go unrecorded."""


class Recording:
    """One plain run, with those inside it."""

    def __init__(self, id: str, name: str, caller: str, start: Json, ledger: Ledger) -> None:
        self.id = id
        self.caller = caller
        self.first_values = {"id": id, "name": name, "caller": caller, "started": time.time(), "start": start}
        self._ledger = ledger
        self._steps: list[views.StepRecord] = []
        self.state = "running"
        self.ended: float | None = None
        self.outcome: Json = {}
        self.cut = asyncio.timeout(None)
        self.stored = False
        self.dirty = True

    def interrupt(self) -> None:
        """Cancels just the run's work, which leaves its host an answer."""
        if not (self.ended or self.cut.expired()):
            self.cut.reschedule(0)

    def note(self, record: Json) -> None:
        if "raised" in record:
            record["error"] = failures.to_json(record["raised"])
        self._steps.append(views.of_step(record))
        self.dirty = True

    def changes(self) -> Json:
        return {
            "state": self.state,
            "ending": {**self.outcome, "steps": list(self._steps), "artifacts": dict(self._ledger.artifacts)},
            "updated": time.time(),
            "ended": self.ended,
            "cost_usd": self._ledger.cost_usd,
            "tokens": self._ledger.usage.total_tokens,
        }


class Recordings:
    def __init__(self) -> None:
        self.unwritten: dict[str, Recording] = {}
        """The runs that are going on, or whose end the store has yet to get."""

    async def record(self, recording: Recording, work: Awaitable[T], content: Callable[[T], str]) -> T:
        if len(self.unwritten) < BACKLOG:
            self.unwritten[recording.id] = recording
        state = "cancelled"
        try:
            async with recording.cut:
                result = await work
            state = "done"
            recording.outcome = {"content": content(result)}
            return result
        except Exception as error:
            if recording.cut.expired():
                raise RunError(f"Run {recording.id} was cancelled.") from None
            state = "failed"
            recording.outcome = {"error": failures.to_json(error)}
            raise
        finally:
            recording.state = state
            recording.ended = time.time()
            recording.dirty = True
