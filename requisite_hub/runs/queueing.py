"""Gets each ready run or item to a hub that has room for it.

A run begins, and goes on after an answer, in the hub where that happened, if there is room. All else that is ready gets
a ticket on the DBOS queue of a serving hub that could run it, and whichever hub draws the ticket takes it. Hubs share a
queue if they are of one project and, on stdio, of one working folder. A script has no queue, and takes only its own.
"""

import asyncio
import contextlib
import contextvars
import math
import os
import threading
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator, Sequence
from pathlib import Path
from time import monotonic
from typing import Any

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import log
from requisite_hub.core.questions import RunError
from requisite_hub.errors import HubError
from requisite_hub.runs import dbos_process, starts
from requisite_hub.runs.answers import Answers
from requisite_hub.runs.backlog import Backlog
from requisite_hub.runs.checkpoints import Checkpoints
from requisite_hub.runs.durable import Assignment, Durable
from requisite_hub.runs.execution import RunExecutor
from requisite_hub.runs.live import LiveRuns
from requisite_hub.runs.needs import RunNeeds
from requisite_hub.runs.presence import Presence
from requisite_hub.runs.records import Records
from requisite_hub.runs.slots import Slots
from requisite_hub.runs.starts import Start
from requisite_hub.runs.tables import RUNNING
from requisite_hub.runs.taking import Taker
from requisite_hub.runs.transitions import Claim, Row
from requisite_hub.store.errors import StoreOutage, StoreRefusal

_HOLD = 2.0
"""Seconds that a full hub holds a ticket before it hands the run back, if there are other hubs."""
_UNWANTED = 2.0
"""Seconds after which a run that no hub has queued shows that no hub has its definition."""
_CHECK_TICKETS = 2.0
_TICKETS_AT_ONCE = 200
_open: dict["RunQueue", int] = {}
"""The queues of hubs that have not closed, and in which process."""


class RunQueue:
    def __init__(
        self,
        needs: RunNeeds,
        executor: RunExecutor,
        records: Records,
        checkpoints: Checkpoints,
        presence: Presence,
        live: LiveRuns,
        answers: Answers,
        taker: Taker,
        backlog: Backlog,
        *,
        name: Callable[[], str | None],
    ) -> None:
        """`name` gives the queue that this hub takes runs from, or None if it takes only its own."""
        self._records = records
        self._checkpoints = checkpoints
        self._presence = presence
        self._live = live
        self._taker = taker
        self._backlog = backlog
        self._name = name
        self._slots = Slots(lambda: needs.config.settings.runs.at_once)
        self.durable = Durable(needs, executor, records, checkpoints, live, answers, on_end=self._ended)
        self.own: dict[str, float] = {}
        """The runs that were started, answered or asked for here and may have work left, and when that was."""
        self._at_the_door: set[str] = set()
        """The runs and items that are waiting for a slot here, or being claimed."""
        self._slotless: Counter[str] = Counter()
        self._unsent: dict[str, Row] = {}
        self._sending: asyncio.Task[None] | None = None
        self._unwanted_since: dict[str, float] = {}
        self._checked: tuple[float, set[tuple[str, int]]] = (0.0, set())
        self._tasks: set[asyncio.Task[Any]] = set()
        _open[self] = os.getpid()

    @property
    def room(self) -> int:
        return -1 if self._live.closing else self._slots.free

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> "asyncio.Task[None]":
        async def unless_the_store_is_away() -> None:
            with contextlib.suppress(StoreOutage):  # The runs stay ready, and a later tick finds them.
                await work

        task = portal.spawn(unless_the_store_is_away())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def start(self, values: Json, start: Start, within: contextvars.Context) -> Row | None:
        """Stores a run and begins or queues it, and returns it or the earlier one of its key.

        None means that the store is away, and the run waits in the backlog.
        """
        caller = values["caller"]
        values = self._records.new_row(values) | {"folder": str(Path.cwd()), "stdio": self._taker.on_stdio}
        here = self._slots.try_take(caller)
        launched = False
        try:
            if here:
                self._presence.arrive()
                values |= {"owner": self._presence.id, "segment": 1}
            row = await self._records.add_one(values)
            if starts.is_same_run(row.start, values["start"]):
                self.own[row.id] = monotonic()
                if here and not self._live.closing:
                    self.durable.launch(Assignment(row, Claim(row.id, 1), start.runnable, start, within))
                    launched = True
                else:
                    self.offer([row])
            return row
        except StoreRefusal as refusal:
            raise StoreRefusal(f"The run was not started. {refusal}") from refusal
        except StoreOutage as outage:
            await self._backlog.add(values, outage)
            self.own[values["id"]] = monotonic()
            return None
        finally:
            if here and not launched:
                self._slots.give_back(caller)

    def offer(self, ready: Sequence[Row], *, first_here: bool = False) -> None:
        """Sees that ready runs get a hub. With `first_here`, a whole run goes on in this one if there is room."""
        queue = self._name()
        for row in ready:
            if self._live.closing or row.id in self._at_the_door or not self._taker.may_try(row):
                continue
            if queue is None:
                if row.root in self.own:
                    self._at_the_door.add(row.id)
                    self._spawn(self._take(row, has_slot=False, any_version=True))
            elif first_here and not row.parent and self._slots.try_take(row.caller):
                self._at_the_door.add(row.id)
                self._spawn(self._take(row, has_slot=True, any_version=not self._presence.queues))
            elif row.queue not in (queue, *self._presence.queues):
                self._unsent[row.id] = row
        if self._unsent:
            self._send_soon()

    async def resume(self, root: str) -> bool:
        """Goes on here with what is ready of a run. Returns whether this hub can."""
        self.own[root] = monotonic()
        rows = await self._records.running_in(root)
        if exited := {row.owner for row in rows if row.owner and self._presence.has_exited(row.owner)}:
            await self._records.release(exited, crashed=True)
            rows = await self._records.running_in(root)
        ready = [row for row in rows if row.owner is None and self._taker.shares_folder(row)]
        self.offer(ready, first_here=True)
        return bool(ready) and await self._taker.has_any_version(ready[0])

    async def check_that_it_can_go_on(self, row: Row, takeover: float) -> None:
        """Raises `RunError` if a wait for the run would never end, because it belongs to another folder."""
        elsewhere = not self._taker.shares_folder(row) and await self._records.running_in(row.id)
        if elsewhere and not await self._presence.anyone_serving(takeover):
            raise RunError(
                f"Run {row.id} began in {row.folder}, where its paths point. Go on with it from that folder."
            )

    async def _take(self, row: Row, *, has_slot: bool, any_version: bool) -> bool:
        """Claims a run that is at the door, and launches it."""
        launched = False
        try:
            if not has_slot:
                await self._slots.take(row.caller)
                has_slot = True
            if not self._live.closing and Claim(row.id, row.segment + 1) not in self.durable.going:
                assignment = await self._taker.claim(row, any_version=any_version)
                if assignment:
                    self.durable.launch(assignment)
                    launched = True
        finally:
            self._at_the_door.discard(row.id)
            if has_slot and not launched:
                self._slots.give_back(row.caller)
        return launched

    @contextlib.contextmanager
    def without_slot(self, row: Row) -> Iterator[None]:
        """Frees the slot of a run that waits for its items in the middle of a function, where it cannot rest."""
        self._slotless[row.id] += 1
        if self._slotless[row.id] == 1:
            self._slots.give_back(row.caller)
        try:
            yield
        finally:
            self._slotless[row.id] -= 1
            if not self._slotless[row.id]:
                del self._slotless[row.id]
                self._slots.take_anyway(row.caller)

    def _ended(self, row: Row, ready: Sequence[Row]) -> None:
        self._slots.give_back(row.caller)
        if row.root in self.own:
            self.own[row.root] = monotonic()
        self.offer(ready, first_here=True)

    async def redeem(self, run: str) -> bool:
        """Takes the run of a ticket that this hub has drawn. Returns whether to draw more at once."""
        try:
            row = await self._records.get(run, brief=True)
            if row is None or row.state != RUNNING or row.owner or run in self._at_the_door:
                return not self._live.closing
            if self._taker.may_try(row) and await self._take_ticketed(row):
                return self._wants_more_like(row)
            await self._records.hand_back(run)
        except StoreOutage:
            pass  # The ticket is missed, and issued again.
        return False

    async def _take_ticketed(self, row: Row) -> bool:
        self._at_the_door.add(row.id)
        slot = asyncio.ensure_future(self._slots.take(row.caller))
        try:
            while not slot.done():
                await asyncio.wait([slot], timeout=_HOLD)
                if not slot.done() and (self._live.closing or self._name() in self._presence.queues):
                    self._at_the_door.discard(row.id)
                    return False
        except asyncio.CancelledError:
            self._at_the_door.discard(row.id)
            raise
        finally:
            slot.cancel()
        return await self._take(row, has_slot=True, any_version=False)

    def _wants_more_like(self, row: Row) -> bool:
        """A hub that has its share of a Map's items leaves the next to the others, until its next tick."""
        hubs = 1 + self._presence.queues.count(self._name() or "")
        if hubs == 1 or not row.batch:
            return True
        here = sum(going.segment.row.batch == row.batch for going in self.durable.going.values())
        return bool(here < math.ceil(row.at_once / hubs))

    def _send_soon(self, *, woken: bool = False) -> None:
        if self._sending is None or self._sending.done():
            self._sending = self._spawn(self._send(woken=woken))

    async def _send(self, *, woken: bool) -> None:
        """Issues tickets for the runs that have none."""
        queue = self._name()
        if queue is None:
            return
        try:
            async with self._checkpoints.turn():
                await dbos_process.process.listen(queue, self)
                if woken:
                    dbos_process.process.wake(queue)
                while self._unsent:
                    rows = [self._unsent.pop(id) for id in list(self._unsent)[:_TICKETS_AT_ONCE]]
                    ours = [row for row in rows if await self._is_ours_to_send(row)]
                    if issued := await self._records.issue_tickets(ours, queue) if ours else []:
                        await self._checkpoints.enqueue(issued, queue)
                        if self._wants_more_like(issued[-1]):
                            dbos_process.process.wake(queue)
        except HubError as error:
            self._unsent.clear()
            if not isinstance(error, StoreOutage):
                log.error("Runs cannot be queued here: %s", error)
        if self._unsent:  # They came as the turn ended.
            self._sending = self._spawn(self._send(woken=False))

    async def _is_ours_to_send(self, row: Row) -> bool:
        if await self._taker.version(row):
            return True
        # A hub that has the run's own version will queue it. If none does, a person is asked about ours.
        unwanted = monotonic() - self._unwanted_since.setdefault(row.id, monotonic()) > _UNWANTED
        if (unwanted or not self._presence.queues) and row.id not in self._at_the_door:
            self._at_the_door.add(row.id)
            self._spawn(self._take(row, has_slot=False, any_version=True))
        return False

    async def tick(self, running: Sequence[Row], read_at: float) -> None:
        """Takes all that is running or ready in the project, as it was at `read_at`."""
        self._slots.grant()
        with_work = {row.root for row in running}
        for root, since in list(self.own.items()):
            if root in self._live.audiences:
                self.own[root] = monotonic()
            elif root not in with_work and since < read_at:
                del self.own[root]
        ready = [row for row in running if row.owner is None]
        ready_ids = {row.id for row in ready}
        self._unwanted_since = {id: since for id, since in self._unwanted_since.items() if id in ready_ids}
        queue = self._name()
        queued = [row for row in ready if queue and row.queue == queue]
        if queued:
            await self._miss_lost_tickets(queued)
            self._send_soon(woken=True)
        self.offer(ready)
        await self.durable.tell_spending()

    async def _miss_lost_tickets(self, queued: Sequence[Row]) -> None:
        """A hub may die between drawing a ticket and claiming its run, or between noting a ticket and sending it."""
        when, seen = self._checked
        if monotonic() - when > _CHECK_TICKETS:
            oldest = [row for row in queued[:_TICKETS_AT_ONCE] if row.id not in self._at_the_door]
            suspects = [row for row in oldest if (row.id, row.tickets) in seen]
            waiting = await self._checkpoints.still_queued(suspects) if suspects else set()
            for row in suspects:
                if row.id not in waiting:
                    await self._records.hand_back(row.id)
            self._checked = monotonic(), {(row.id, row.tickets) for row in oldest}

    async def close(self) -> None:
        """Leaves this hub's runs for others."""
        _open.pop(self, None)
        self._live.closing = True
        for task in self._tasks:
            task.cancel()
        if not await self.durable.drain():
            dbos_process.process.abandon(self._checkpoints.url)

    async def leave(self) -> None:
        """Stops DBOS, unless another hub is using it."""
        try:
            await dbos_process.process.leave(self._checkpoints.url, self)
        except asyncio.CancelledError:
            dbos_process.process.abandon(self._checkpoints.url)
            raise


def _close_at_exit() -> None:
    for queue, process in list(_open.items()):
        if process == os.getpid():
            portal.run(queue.close())


# Python stops DBOS's thread pool before it calls what `atexit` has, and a write in flight could then not be recorded.
# The pool is stopped through this same hook, and the latest to be registered is called first.
threading._register_atexit(_close_at_exit)  # type: ignore[attr-defined]
