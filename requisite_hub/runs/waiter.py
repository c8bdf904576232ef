"""Waits for a durable run on a caller's behalf, and puts its questions to their host."""

import asyncio
import contextlib
import itertools
import math
from collections.abc import Iterator
from time import monotonic

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.core.ledger import TraceStep
from requisite_hub.core.runs import RunResult
from requisite_hub.core.usage import Usage
from requisite_hub.errors import HubError
from requisite_hub.runs import failures
from requisite_hub.runs.durable import Audience, Durable
from requisite_hub.runs.questions import Question, RunError, is_held, question_of
from requisite_hub.runs.records import RUNNING, Row
from requisite_hub.runs.starts import Start
from requisite_hub.runs.supervisor import TICK, Supervisor
from requisite_hub.runs.views import unfinished
from requisite_hub.workflows.watch import WATCH


class Waiter:
    def __init__(self, supervisor: Supervisor, durable: Durable, run: str, context: CallContext) -> None:
        self._supervisor, self._durable, self.run, self._context = supervisor, durable, run, context
        self._audience = Audience()
        self.ending: Json = {}
        self._asked: set[str] = set()

    async def start(self, start: Start, seconds: float = math.inf, *, through_waits: bool = False) -> Json:
        with self._attending() as audience:
            audience.start = start
            try:
                await self._durable.start(self.run, start)
                return await self._follow(seconds, through_waits)
            except asyncio.CancelledError:
                # A caller who just leaves does not end the run. One who calls `job.stop()` does.
                if (watch := WATCH.get()) and watch.stopped:
                    await self._supervisor.cancel(self.run)
                raise
            finally:
                audience.start = None

    async def follow(self, seconds: float = math.inf, *, through_waits: bool = False) -> Json:
        """The run as it stands after `seconds`, at its end, or when it waits for a person who is not here."""
        with self._attending():
            await self._supervisor.resume(self.run)
            return await self._follow(seconds, through_waits)

    @contextlib.contextmanager
    def _attending(self) -> Iterator[Audience]:
        self._audience = audience = self._durable.audiences.setdefault(self.run, self._audience)
        outward, count = self._context.progress, itertools.count(1)

        def report(_done: float, _total: float | None, message: str | None) -> None:
            if outward:
                outward(next(count), None, message)  # Each segment counts from 1, and progress may never fall.

        audience.progress.append(report)
        try:
            yield audience
        finally:
            audience.progress.remove(report)
            if not audience.progress:
                del self._durable.audiences[self.run]

    async def _follow(self, seconds: float, through_waits: bool) -> Json:
        supervisor, deadline = self._supervisor, monotonic() + seconds
        asking: tuple[str, asyncio.Task[None]] | None = None
        with supervisor.following(self.run) as changed:
            try:
                while True:
                    changed.clear()
                    row = await supervisor.find(self.run, None)
                    self.ending = row.ending or {}
                    (run,) = await supervisor.described([row])
                    open_ids = [question["id"] for question in run["waiting_for"]]
                    if asking and (asking[1].done() or asking[0] not in open_ids):
                        await portal.stop(asking[1])
                        asking = None
                        continue
                    if row.ended or supervisor.closing:
                        return run
                    asking = asking or self._ask_next(run)
                    if asking is None and (monotonic() >= deadline or (not through_waits and self._rests(row, run))):
                        return run
                    # A run in this hub says when it changes.
                    pause = 10 * TICK if self.run in supervisor.live and not open_ids else TICK
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(pause if asking else min(pause, deadline - monotonic())):
                            await changed.wait()
            finally:
                if asking:
                    asking[1].cancel()

    def _rests(self, row: Row, run: Json) -> bool:
        ids = [question["id"] for question in run["waiting_for"]]
        consulted = any((self.run, id) in self._durable.consulting for id in ids)
        return bool(ids) and not consulted and (row.state != RUNNING or any(map(is_held, ids)))

    def _ask_next(self, run: Json) -> tuple[str, "asyncio.Task[None]"] | None:
        if self._context.host.can("elicitation/create"):
            for waiting in run["waiting_for"]:
                id = waiting["id"]
                if id not in self._asked and (self.run, id) not in self._durable.consulting:
                    self._asked.add(id)
                    return id, asyncio.create_task(self._ask(id, question_of(waiting)))
        return None

    async def _ask(self, id: str, question: Question) -> None:
        """A form that is dismissed, fails or comes back wrong leaves the question open."""
        with contextlib.suppress(HubError, TimeoutError):
            answer = await self._context.ask("elicitation/create", question.form)
            await asyncio.shield(self._supervisor.answer(self.run, id, question, answer))
        self._supervisor.changed(self.run)

    def result(self, run: Json) -> RunResult:
        """What Python gets for the run as it was last seen. Raises if it failed or was cancelled."""
        if run["status"] in ("done", "failed") and self._audience.outcome:
            return self._audience.outcome.result()
        return result_of(run, self.ending)


def result_of(run: Json, ending: Json) -> RunResult:
    if run["status"] == "failed":
        raise failures.from_json(ending["error"])
    if run["status"] == "cancelled":
        raise RunError(f"Run {run['id']} was cancelled.")
    if run["status"] != "done":
        return RunResult(unfinished(run), cost_usd=run["cost_usd"], status=run["status"], run_id=run["id"])
    kept = {key: ending[key] for key in ("content", "tool_calls_executed", "cost_usd", "artifacts", "output", "status")}
    kept["trace"] = [TraceStep.from_json(step) for step in ending["trace"]]
    return RunResult(**kept, usage=Usage.from_json(ending["usage"]), run_id=run["id"])
