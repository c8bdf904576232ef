"""Waits for a durable run on a caller's behalf, puts its questions to their host, and steers it for them."""

import asyncio
import contextlib
import contextvars
import itertools
import math
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from time import monotonic

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.core.questions import Question, RunError
from requisite_hub.core.runs import Runnable, RunResult
from requisite_hub.core.waiting import tell_of_waiting
from requisite_hub.core.watch import WATCH
from requisite_hub.errors import HubError
from requisite_hub.runs import starts, views
from requisite_hub.runs.desk import Desk
from requisite_hub.runs.live import Audience
from requisite_hub.runs.questions import FEW, asker_and_id, is_held
from requisite_hub.runs.starts import KeyUnchecked, Start
from requisite_hub.runs.supervisor import TICK
from requisite_hub.runs.tables import PARKED
from requisite_hub.runs.transitions import Row
from requisite_hub.runs.views import RunRecord
from requisite_hub.store.errors import DEADLINE, StoreOutage


class Waiter:
    """It is also the `RunControl` of the results that it gives."""

    def __init__(
        self,
        open_desk: Callable[[], Awaitable[Desk]],
        run: str,
        runnable: Runnable | None,
        start: Start | None = None,
    ) -> None:
        """`open_desk` is asked each time, since a result may be kept for longer than its hub stays open."""
        self._open_desk = open_desk
        self.run = run
        self._runnable = runnable
        self._start = start
        self._audience = Audience()
        self._asked: set[str] = set()
        self._stopped = False
        self._has_answered = False
        self.ending: Json = {}
        """The stored result, or as much of it as there was at the last look."""

    async def start(self, values: Json, seconds: float = math.inf, *, through_waits: bool = False) -> RunRecord:
        """Keeps the run, after which it goes on whatever becomes of the caller, and follows it."""
        assert self._start
        patience = monotonic() + (seconds if seconds == math.inf else min(seconds, DEADLINE))
        desk = await self._open_desk()
        queue = await desk.supervisor.queue()
        if desk.supervisor.live.closing:
            raise RunError("The hub is closing, so the run was not started. Try again.")
        with self._attending(desk) as changed:
            row = await asyncio.shield(queue.start(values, self._start, contextvars.copy_context()))
            if row:
                await self._join_if_earlier(desk, row, values)
            if watch := WATCH.get():
                watch.begin(self.run, self)
            if row is None:
                row = await self._wait_for_store(desk, patience)
                if row is None:
                    return self._unstored(values)
                await self._join_if_earlier(desk, row, values)
            return await self._follow(desk, row, changed, seconds, through_waits)

    async def _join_if_earlier(self, desk: Desk, row: Row, values: Json) -> None:
        """A key may have been used before. That run then goes on as it began."""
        if starts.is_same_run(row.start, values["start"]):
            return
        if self._audience.start is self._start:
            self._audience.start = None
        self._start = None
        if not starts.has_same_input(row.start, values["start"]):
            raise RunError(f"That key was used for run {row.id}, which had other input. Give each its own key.")
        await desk.resume(row)

    async def _wait_for_store(self, desk: Desk, deadline: float) -> Row | None:
        while monotonic() < deadline and not desk.supervisor.live.closing:
            try:
                async with asyncio.timeout(deadline - monotonic() if deadline < math.inf else None):
                    return await desk.find(self.run)
            except StoreOutage as outage:
                tell_of_waiting(f"{outage} Run {self.run} is kept on disk, and outlasts this program.")
            except TimeoutError:
                break
            await asyncio.sleep(TICK)
        return None

    def _unstored(self, values: Json) -> RunRecord:
        if values["start"]["keyed"]:  # Its id may be that of a run with other input, whose answer is not this one's.
            raise KeyUnchecked(
                f"The store is away. Run {self.run} begins when it is back, unless its key has been used before. "
                "Call again with the same key to find out."
            )
        self.ending = {"caveat": "The store is away. The run is kept on this hub's disk, and begins when it is back."}
        return views.of_unstored_run(values)

    async def follow(self, seconds: float = math.inf, *, through_waits: bool = False) -> RunRecord:
        """Returns the run as it stands after `seconds`, at its end, or when it waits for a person who is not here."""
        desk = await self._open_desk()
        with self._attending(desk) as changed:
            row = await desk.find(self.run)
            if not row.ended:
                await desk.resume(row)
            return await self._follow(desk, row, changed, seconds, through_waits)

    @contextlib.contextmanager
    def _attending(self, desk: Desk) -> Iterator[asyncio.Event]:
        outward = desk.context.progress
        count = itertools.count(1)

        def report(_done: float, _total: float | None, message: str | None) -> None:
            if outward:
                outward(next(count), None, message)  # Each segment counts from 1, and progress may never fall.

        with desk.supervisor.live.attending(self.run, report) as (audience, changed):
            self._audience = audience
            if audience.start is None:
                audience.start = self._start
                audience.within = contextvars.copy_context()
            desk.supervisor.wake()
            yield changed

    async def _follow(
        self, desk: Desk, row: Row, changed: asyncio.Event, seconds: float, through_waits: bool
    ) -> RunRecord:
        live = desk.supervisor.live
        deadline = monotonic() + seconds
        run = views.of_run(row, [])
        asking: tuple[str, asyncio.Task[None]] | None = None
        # A run that has only just begun here has nothing to show, and says when that changes.
        look = self.run not in live.here or row.segment > 1 or seconds <= 0 or self._start is None
        try:
            while True:
                rests = False
                if look:
                    changed.clear()
                    try:
                        was_quiet = row.state == PARKED and not run["waiting_for"] and monotonic() < deadline
                        if not (was_quiet and await desk.supervisor.records.only_waits_for_items(self.run)):
                            row = await desk.find(self.run)
                            run = await desk.described(row, most=FEW)
                            self.ending = row.ending or {}
                            rests = not through_waits and await self._rests(desk, run)
                    except StoreOutage as outage:  # That the hub cannot look is no outcome.
                        tell_of_waiting(outage)
                look = True
                open_ids = [question["id"] for question in run["waiting_for"]]
                if asking and (asking[1].done() or asking[0] not in open_ids):
                    await portal.stop(asking[1])
                    asking = None
                    continue
                if run["ended"] or live.closing:
                    break
                asking = asking or self._ask_next(desk, row, run)
                if asking is None and (rests or monotonic() >= deadline):
                    break
                pause = 10 * TICK if self.run in live.here and not open_ids else TICK
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(pause if asking else min(pause, deadline - monotonic())):
                        await changed.wait()
        finally:
            if asking:
                asking[1].cancel()
        if len(open_ids) == FEW and not self._has_answered:
            with contextlib.suppress(StoreOutage):
                run["waiting_for"] = await desk.waiting_for(row) or run["waiting_for"]
        return run

    async def _rests(self, desk: Desk, run: RunRecord) -> bool:
        ids = [question["id"] for question in run["waiting_for"]]
        if not ids or any((self.run, id) in desk.supervisor.live.consulting for id in ids):
            return False
        if any(is_held(asker_and_id(self.run, id)[1]) for id in ids):
            return True
        records = desk.supervisor.records
        if await records.running_in(self.run):
            return False
        # It may have come to rest, with other questions and more spent, since it was read.
        row = await records.get(self.run, brief=True)
        if row is None or row.updated != run["updated"]:
            desk.supervisor.live.changed(self.run)
            return False
        return True

    def _ask_next(self, desk: Desk, row: Row, run: RunRecord) -> tuple[str, "asyncio.Task[None]"] | None:
        if desk.context.host.can("elicitation/create"):
            for waiting in run["waiting_for"]:
                question = Question(**waiting)
                is_taken = question.id in self._asked or (self.run, question.id) in desk.supervisor.live.consulting
                if not is_taken and desk.may_answer(row, question):
                    self._asked.add(question.id)
                    return question.id, asyncio.create_task(self._ask(desk, row, question))
        return None

    async def _ask(self, desk: Desk, row: Row, question: Question) -> None:
        """A form that is dismissed, fails or comes back wrong leaves the question open."""

        async def keep(reply: Json) -> None:
            if await desk.answer(row, question, reply):
                await desk.resume(row)

        with contextlib.suppress(HubError, TimeoutError):
            await asyncio.shield(keep(await desk.context.ask("elicitation/create", question.form)))
        desk.supervisor.live.changed(self.run)

    def outcome(self, run: RunRecord) -> RunResult:
        """Returns what Python gets for the run as it was last seen. Raises if it failed or was cancelled."""
        if run["status"] in ("done", "failed") and self._audience.outcome:
            return self._audience.outcome.result()
        if run["status"] == "failed":
            raise views.failure_of(run["id"], self.ending)
        if run["status"] == "cancelled" and not self._stopped:
            raise RunError(f"Run {run['id']} was cancelled.")
        result = views.result_of(run["id"], self.ending)
        if run["status"] == "done":
            return self._runnable.restored(result) if self._runnable else result
        result = replace(result, content="", output=None, cost_usd=run["cost_usd"])
        if run["status"] == "cancelled":
            return replace(result, status="stopped")
        questions = [Question(**waiting) for waiting in run["waiting_for"]]
        content = questions[0].message if questions else views.unfinished(run)
        return replace(result, content=content, status=run["status"], waiting_for=questions, _control=self)

    async def result(self) -> RunResult:
        return self.outcome(await self.follow())

    async def answer(self, question: Question, reply: Json) -> None:
        desk = await self._open_desk()
        row = await desk.find(self.run)
        if not await desk.answer(row, question, reply):
            raise RunError("This question is no longer open: it was answered, or its run has ended.")
        self._has_answered = True

    async def stop(self) -> None:
        self._stopped = True
        supervisor = (await self._open_desk()).supervisor
        await supervisor.backlog.flush()
        await supervisor.answers.cancel(self.run)
