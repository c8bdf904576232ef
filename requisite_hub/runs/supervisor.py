"""Keeps a hub in step with the store: its heartbeat, others' answers and cancellations, orphans, and pruning."""

import asyncio
import collections
import contextlib
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import log
from requisite_hub.errors import HubError, describe
from requisite_hub.runs import failures, views
from requisite_hub.runs.presence import Presence
from requisite_hub.runs.questions import NO, Question, RunError
from requisite_hub.runs.records import Claim, Records, Row
from requisite_hub.runs.waits import Waits
from requisite_hub.store.database import Database

if TYPE_CHECKING:
    from requisite_hub.runs.durable import Durable
    from requisite_hub.runs.service import Runs

TICK = 0.5
_TAKEN_PER_TICK = 32
"""So that several hubs share a dead one's runs."""
_PRUNE_EVERY = 3600
_ID = re.compile(r"[0-9a-f]{16}")


@dataclass
class Live:
    """A run that is going on in this hub."""

    claim: Claim
    waits: Waits
    stop: Callable[[], object]
    """Called when the run has been cancelled or taken over."""


class Supervisor:
    def __init__(self, part: "Runs") -> None:
        self.part, self.needs = part, part.needs
        config = self.needs.config
        self.records = Records(Database(config), config.project)
        self.presence = Presence(self.records, config.state / "hubs")
        self.live: dict[str, Live] = {}
        self.followed: dict[str, set[asyncio.Event]] = {}
        """Runs that someone here waits for. Even a hub that serves nobody takes those up."""
        self._durable: Durable | None = None
        self._ticking: asyncio.Task[None] | None = None
        self._ticks, self._pruned, self.closing = 0, 0.0, False

    async def durable(self) -> "Durable":
        if self._durable is None:
            module = await portal.in_thread(import_module, "requisite_hub.runs.durable")
            self._durable = self._durable or module.Durable(self)
        return self._durable

    @property
    def _takes_over(self) -> bool:
        return self.needs.environment.serving and bool(self.part.offered) and not self.closing

    def wake(self) -> None:
        if not self.closing and (self._ticking is None or self._ticking.done()):
            self._ticking = portal.spawn(self._tick_while_needed())

    async def _tick_while_needed(self) -> None:
        while True:
            try:
                await self._tick()
                self.needs.environment.problems.pop("runs", None)
            except Exception as error:
                if "runs" not in self.needs.environment.problems:
                    log.error("Runs cannot be kept: %s", describe(error), exc_info=not isinstance(error, HubError))
                self.needs.environment.problems["runs"] = f"Runs cannot be kept: {describe(error)}"
            await asyncio.sleep(TICK)
            if not (self._takes_over or self.live or self.followed or self.part.plain.pending):
                return

    async def _tick(self) -> None:
        await self.part.plain.flush(self)
        await self.presence.beat(serving=self._takes_over)
        here = list(self.live.values())  # Before the query, which cannot show a run that begins after it.
        rows = await self.records.running()
        held = {Claim(row.id, row.segment) for row in rows}
        for live in here:
            if live.claim not in held:
                live.stop()
        asking = [live.claim.run for live in here if live.waits.open]
        for answered in await self.records.questions(asking, answered=True):
            if answered.run in self.live:
                self.live[answered.run].waits.take(answered.id, answered.answer)
        await self._take_orphans(rows)
        self._ticks += 1
        if time.time() - self._pruned > _PRUNE_EVERY:
            await self.prune()

    async def _take_orphans(self, rows: Sequence[Row]) -> None:
        owners = {row.owner for row in rows if row.owner}
        dead = await self.presence.dead(owners, self.needs.config.settings.runs.takeover)
        for hub in dead - owners:
            await self.presence.forget(hub)
        orphans = [row for row in rows if row.owner in (None, self.presence.id, *dead) and row.id not in self.live]
        for row in orphans:
            if row.definition is None and row.owner in dead:
                await self._bury(row)
        if self._takes_over and self._ticks % 10 == 0 and (stranded := await self.records.stranded()):
            known = (await self.durable()).definitions.known()
            orphans += [row for row in stranded if row.definition in known]
        taken = 0
        for row in orphans:
            if row.definition and (self._takes_over or row.id in self.followed) and taken < _TAKEN_PER_TICK:
                durable = await self.durable()
                taken += durable.retry_at.get(row.id, 0) <= time.monotonic() and await durable.take(row)

    async def _bury(self, row: Row) -> None:
        error = HubError("The hub died during the run. Only a run with `durable: true` outlives that.")
        ending = {"error": failures.to_json(error)}
        await self.records.update(Claim(row.id, row.segment), state="failed", ended=time.time(), ending=ending)

    async def refresh(self) -> None:
        """Bring the store up to date with what is known on this machine, before it is read."""
        await self.part.plain.flush(self)
        for row in await self.records.running():
            if row.definition is None and self.presence.has_exited(row.owner):
                await self._bury(row)

    async def prune(self) -> None:
        self._pruned = time.time()
        oldest = self._pruned - self.needs.config.settings.runs.keep_days * 86400
        rows = await self.records.ended_before(oldest, 500)
        if durable := [(row.id, row.segment) for row in rows if row.definition]:
            await (await self.durable()).checkpoints.delete(durable)
        if rows:
            await self.records.delete([row.id for row in rows])
            self._pruned = 0  # There may be more.

    async def find(self, run: str, caller: str | None) -> Row:
        """Another caller's run gets the same words as one that does not exist."""
        row = await self.records.get(run) if _ID.fullmatch(run) else None
        if row is None or caller not in (None, row.caller):
            raise RunError(f"There is no run '{run[:40]}'. `runs list` shows those that are kept.")
        return row

    async def described(self, rows: Sequence[Row]) -> list[Json]:
        asked = collections.defaultdict(list)
        for question in await self.records.questions([row.id for row in rows if not row.ended], answered=False):
            asked[question.run].append(question)
        return [views.of_run(row, asked[row.id]) for row in rows]

    async def answer(self, run: str, id: str, question: Question, answer: Json, *, resume: bool = True) -> bool:
        """False if someone else was first. With `resume`, a run that rests goes on in this hub if it can."""
        answer, changed = question.checked(answer), question.kind == "changed"
        if changed and answer is NO:
            return await self.cancel(run)
        if not await self.records.answer(run, id, answer, **(question.arguments or {} if changed else {})):
            return False
        if run in self.live:
            self.live[run].waits.take(id, answer)
        elif resume:
            await self.resume(run)
        self.changed(run)
        return True

    async def resume(self, run: str) -> bool:
        """Take up a durable run that is ready to go on and has no hub."""
        row = await self.records.get(run, brief=True)
        if row and row.definition and row.state == "running" and (not row.owner or self.presence.has_exited(row.owner)):
            return await (await self.durable()).take(row)
        return False

    async def cancel(self, run: str) -> bool:
        cancelled = await self.records.cancel(run)
        if cancelled and run in self.live:
            self.live[run].stop()
        self.changed(run)
        return cancelled

    def changed(self, run: str) -> None:
        for event in self.followed.get(run, ()):
            event.set()

    @contextlib.contextmanager
    def following(self, run: str) -> Iterator[asyncio.Event]:
        """The event is set when this hub changes the run. Other hubs' changes have to be looked for."""
        event = asyncio.Event()
        self.followed.setdefault(run, set()).add(event)
        self.wake()
        try:
            yield event
        finally:
            self.followed[run].remove(event)
            if not self.followed[run]:
                del self.followed[run]

    async def disconnect(self) -> None:
        """Drop the connections. The next use makes new ones."""
        await self.records.disconnect()
        if self._durable:
            self._durable.checkpoints.disconnect()

    async def close(self) -> None:
        self.closing = True
        for run in self.followed:
            self.changed(run)
        try:
            if self._durable:
                await self._durable.drain()
            await portal.stop(self._ticking)
            await self.part.plain.flush(self)
            await self.presence.leave()
            if self._durable:
                await self._durable.checkpoints.close()
        except (HubError, OSError, RuntimeError) as error:  # Python starts no more threads once it is exiting.
            log.info("Runs were left for the next hub to find: %s", describe(error))
        finally:
            await portal.stop(self._ticking)
            await self.disconnect()
