"""Keeps a hub in step with the store: its heartbeat, others' answers and cancellations, dead hubs, and pruning."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from requisite_hub._runtime import files, portal
from requisite_hub._runtime.redaction import log
from requisite_hub.errors import ConfigError, HubError, describe
from requisite_hub.runs import failures, transitions
from requisite_hub.runs.answers import Answers
from requisite_hub.runs.backlog import Backlog
from requisite_hub.runs.definitions import Definitions
from requisite_hub.runs.execution import RunExecutor
from requisite_hub.runs.live import LiveRuns
from requisite_hub.runs.needs import RunNeeds
from requisite_hub.runs.plain import Recordings
from requisite_hub.runs.plain_writer import PlainWriter
from requisite_hub.runs.presence import Presence
from requisite_hub.runs.records import Records
from requisite_hub.runs.schedules import Schedules
from requisite_hub.runs.tables import complete_format_1_rows
from requisite_hub.runs.transitions import Claim, Row
from requisite_hub.store.database import Database

if TYPE_CHECKING:
    from requisite_hub.runs.checkpoints import Checkpoints
    from requisite_hub.runs.queueing import RunQueue

TICK = 0.5
_LONGEST_BEAT = 2.0
_STRANDED_EVERY = 5
_PRUNE_EVERY = 3600
_CLOSE_SECONDS = 5


class Supervisor:
    """Makes the parts that need the store. Those that need DBOS come only with the first durable run."""

    def __init__(
        self,
        needs: RunNeeds,
        executor: RunExecutor,
        definitions: Definitions,
        recordings: Recordings,
        *,
        serves: Callable[[], bool],
        applications_loop: Callable[[], asyncio.AbstractEventLoop | None],
    ) -> None:
        """`serves` says whether this hub takes up the project's runs, and not only its own."""
        config = needs.config
        self._needs = needs
        self._executor = executor
        self._definitions = definitions
        self._recordings = recordings
        self._serves = serves
        self._applications_loop = applications_loop
        self.records = Records(Database(config.store_url()), config.project)
        self.presence = Presence(self.records, config.state / "hubs")
        self.backlog = Backlog(self.records, config.state / "backlog")
        self.live = LiveRuns()
        self.answers = Answers(self.records, self.live, needs.environment.events)
        self.plain = PlainWriter(recordings, self.records, self.presence, self.live)
        self.schedules = Schedules(needs, self.records, definitions)
        # DBOS has one database per process. With one file for all of a user's projects, a notebook's hubs share it.
        shared = f"sqlite:///{files.state_folder() / 'checkpoints.db'}"
        self._checkpoints_url = self.records.database.url if config.settings.store else shared
        self._checkpoints: Checkpoints | None = None
        self._queue: RunQueue | None = None
        self._ticking: asyncio.Task[None] | None = None
        self._done_at: dict[str, float] = {}

    async def checkpoints(self) -> "Checkpoints":
        if self._checkpoints_url.endswith(":memory:"):
            raise ConfigError(
                "A run cannot be durable in a store that is in memory. Give `store` a file, or remove it."
            )
        if self._checkpoints is None:
            await portal.in_thread(import_module, "requisite_hub.runs.queueing")  # DBOS is slow to import.
        from requisite_hub.runs.checkpoints import Checkpoints

        self._checkpoints = self._checkpoints or Checkpoints(self._checkpoints_url)
        return self._checkpoints

    async def queue(self) -> "RunQueue":
        checkpoints = await self.checkpoints()
        if self._queue is None:
            from requisite_hub.runs.queueing import RunQueue
            from requisite_hub.runs.taking import Taker

            needs, records, presence, live = self._needs, self.records, self.presence, self.live
            taker = Taker(needs, records, self._definitions, presence, live, applications_loop=self._applications_loop)
            self._queue = RunQueue(
                needs,
                self._executor,
                records,
                checkpoints,
                presence,
                live,
                self.answers,
                taker,
                self.backlog,
                name=self._queue_name,
            )
        self.wake()
        return self._queue

    def _queue_name(self) -> str | None:
        if self.live.closing or not (self._serves() and self._definitions):
            return None
        folder = str(Path.cwd()) if self._needs.environment.sole_host else None
        return f"runs-{files.fingerprint(self.records.project, folder)}"

    def wake(self) -> None:
        if not self.live.closing and (self._ticking is None or self._ticking.done()):
            self._ticking = portal.spawn(self._tick_while_needed())

    async def _tick_while_needed(self) -> None:
        problems = self._needs.environment.problems
        while True:
            try:
                await self._tick()
                problems.pop("runs", None)
            except Exception as error:
                self.presence.lose_sight()
                if "runs" not in problems:
                    log.error("Runs cannot be kept: %s", describe(error), exc_info=not isinstance(error, HubError))
                problems["runs"] = f"Runs cannot be kept, so durable ones wait: {describe(error)}"
            await asyncio.sleep(TICK)
            has_own = self.live.here or self.live.audiences or self._recordings.unwritten
            if not (self._queue_name() or has_own or (self._queue and self._queue.own)):
                problems.pop("runs", None)
                return

    def _is_due(self, chore: str, every: float) -> bool:
        due = chore not in self._done_at or monotonic() - self._done_at[chore] >= every
        if due:
            self._done_at[chore] = monotonic()
        return due

    async def _tick(self) -> None:
        await self.plain.flush()
        await self.backlog.flush()
        takeover = self._needs.config.settings.runs.takeover
        if self._is_due("beat", min(takeover / 5, _LONGEST_BEAT)):
            await self.presence.beat(self._queue_name())
            await self.records.change(complete_format_1_rows)
        if self._serves() and not self.live.closing and (fired := await self.schedules.fire()):
            (await self.queue()).offer(fired)
        # Both are taken before the query, which cannot show a run that begins after it.
        here, read_at = list(self.live.here.values()), monotonic()
        running = await self.records.running()
        held = {Claim(row.id, row.segment) for row in running if row.owner}
        for run in here:
            if run.claim not in held:
                run.stop()
        await self.answers.fetch([run.claim.run for run in here if run.waits.open])
        if await self._clear_up_after_the_dead(running, takeover):
            running = await self.records.running()
        if self._queue or (self._queue_name() and any(row.definition and not row.owner for row in running)):
            await (await self.queue()).tick([row for row in running if row.definition and row.root], read_at)
        if self._queue_name() and self._is_due("stranded", _STRANDED_EVERY):
            for row in await self.records.stranded():
                if self._definitions.find(row.name, row.definition):
                    await self.records.change_many(transitions.redefine, row.root, row.definition)
        if self._is_due("prune", _PRUNE_EVERY):
            await self._prune()

    async def _clear_up_after_the_dead(self, running: Sequence[Row], takeover: float) -> bool:
        """Makes dead hubs' durable runs ready, which has them queued. Returns whether there were any."""
        owners = {row.owner for row in running if row.owner}
        dead = await self.presence.dead(owners, takeover)
        if dead & owners:
            await self.records.release(dead, crashed=True)
            await self._bury([row for row in running if row.owner in dead])
        for hub in dead:
            await self.presence.forget(hub)
        return bool(dead & owners)

    async def _bury(self, orphans: Sequence[Row]) -> None:
        error = HubError("The hub died during the run. Only a run with `durable: true` outlives that.")
        values = {"state": "failed", "ended": time.time(), "ending": {"error": failures.to_json(error)}}
        await self.records.update([(Claim(row.id, row.segment), values) for row in orphans if not row.definition])

    async def refresh(self) -> None:
        """Brings the store up to date with what is known on this machine, before it is read."""
        await self.plain.flush()
        await self.backlog.flush()
        await self.records.change(complete_format_1_rows)
        plain = await self.records.running_plain()
        exited = {owner for owner in {row.owner for row in plain} if self.presence.has_exited(owner)}
        await self._bury([row for row in plain if row.owner in exited])

    async def _prune(self) -> None:
        oldest = time.time() - self._needs.config.settings.runs.keep_days * 86400
        if rows := await self.records.ended_before(oldest, 100):
            await self.delete([row.id for row in rows])
            del self._done_at["prune"]  # There may be more.

    async def delete(self, roots: Sequence[str]) -> None:
        """Deletes runs that have ended, with their items and checkpoints."""
        if durable := [row for row in await self.records.members(roots) if row.definition]:
            await (await self.checkpoints()).delete(durable)
        await self.records.delete(roots)

    async def scrub(self) -> None:
        """Leaves no trace of deleted runs in the SQLite files."""
        await self.records.database.scrub()
        if self._checkpoints_url != self.records.database.url and (files.state_folder() / "checkpoints.db").exists():
            checkpoints = Database(self._checkpoints_url)
            try:
                await checkpoints.scrub()
            finally:
                await checkpoints.close()

    async def disconnect(self) -> None:
        """Drops the connections. The next use makes new ones."""
        await self.records.database.close()
        if self._checkpoints:
            await self._checkpoints.disconnect()

    async def close(self) -> None:
        """Ends in bounded time, whatever the store does."""
        self.live.closing = True
        for root in self.live.audiences:
            self.live.changed(root)
        try:
            if self._queue:
                await self._queue.close()
            await portal.stop(self._ticking)
            async with asyncio.timeout(_CLOSE_SECONDS):
                await self.plain.flush()
                await self.presence.leave()
        except (HubError, OSError, RuntimeError) as error:  # Python starts no more threads once it is exiting.
            log.info("Runs were left for the next hub to find: %s", describe(error))
        finally:
            await portal.stop(self._ticking)
            with contextlib.suppress(TimeoutError, RuntimeError):
                async with asyncio.timeout(_CLOSE_SECONDS):
                    if self._queue:
                        await self._queue.leave()
                    await self.disconnect()
