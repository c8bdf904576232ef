"""Which hubs of a project are alive. DBOS cannot tell."""

import contextlib
import secrets
from collections.abc import Collection, Sequence
from pathlib import Path
from time import monotonic, time

import sqlalchemy as sa
from filelock import FileLock, Timeout

from requisite_hub._runtime import files
from requisite_hub.runs.records import Records
from requisite_hub.runs.tables import hubs
from requisite_hub.runs.transitions import Row, insert


class Presence:
    """A hub holds a file lock, which shows its death at once on this machine, and beats, which shows it on any.

    Silence is timed on the watcher's own clock, so clocks that disagree and laptops that sleep kill nobody.
    """

    def __init__(self, records: Records, folder: Path) -> None:
        self.id = secrets.token_hex(8)
        self._records = records
        self._folder = folder
        self._lock: FileLock | None = None
        self._heard: dict[str, tuple[float | None, float]] = {}
        """Each hub's last beat, and when that was first seen."""
        self._looked = monotonic()
        self.queues: list[str] = []
        """The queue of each other live hub that takes runs, as of the last look."""

    def arrive(self) -> None:
        if self._lock is None:
            # A file that is there and not locked stands for a dead hub, so it gets its name only once it is locked.
            draft = files.private_folder(self._folder) / f"{self.id}.new"
            self._lock = FileLock(draft, mode=0o600, thread_local=False)
            self._lock.acquire()
            with contextlib.suppress(OSError):  # Windows renames no open file. The heartbeat serves there.
                draft.rename(self._folder / self.id)

    async def beat(self, queue: str | None) -> None:
        """Shows that this hub is alive, and which queue it takes runs from."""
        self.arrive()
        now = {"beat": time(), "serving": queue is not None, "queue": queue}

        def beat(connection: sa.Connection) -> None:
            statement = insert(connection, hubs).values(id=self.id, project=self._records.project, **now)
            connection.execute(statement.on_conflict_do_update(index_elements=["id"], set_=now))

        await self._records.change(beat)

    async def leave(self) -> None:
        if self._lock:
            self._lock.release()
            self._lock = None
            await self._records.release([self.id], crashed=False)
            await self.forget(self.id)

    async def forget(self, hub: str) -> None:
        await self._records.rows(hubs.delete().where(hubs.c.id == hub))
        if hub == self.id or self.has_exited(hub):  # A hub with no runs falls silent, and may yet get one.
            (self._folder / hub).unlink(missing_ok=True)

    def has_exited(self, hub: str) -> bool:
        path = self._folder / hub
        if hub == self.id or not path.exists():
            return False
        try:
            with FileLock(path, mode=0o600, blocking=False):
                pass
        except Timeout:
            return False
        path.touch(mode=0o600)  # Releasing may have removed it, and other hubs need to see it too.
        return True

    def lose_sight(self) -> None:
        """Starts timing silences afresh. While this hub could not reach the store, the others could not beat."""
        self._heard = {}

    async def dead(self, owners: Collection[str], timeout: float) -> set[str]:
        """Returns those of `owners`, and of the hubs that have ever beaten, that are no more."""
        others = [row for row in await self._hubs() if row.id != self.id]
        beats: dict[str, float | None] = {owner: None for owner in owners if owner != self.id}
        beats |= {row.id: row.beat for row in others}
        now = monotonic()
        if now - self._looked > timeout / 2:
            self.lose_sight()
        self._looked = now
        heard = {}
        for hub, beat in beats.items():
            unchanged = hub in self._heard and self._heard[hub][0] == beat
            heard[hub] = self._heard[hub] if unchanged else (beat, now)
        self._heard = heard
        dead = {hub for hub, (_, since) in heard.items() if now - since > timeout or self.has_exited(hub)}
        self.queues = [row.queue for row in others if row.queue and row.id not in dead]
        return dead

    async def anyone_serving(self, timeout: float) -> bool:
        recent = time() - timeout
        return any(hub.serving and hub.beat > recent and not self.has_exited(hub.id) for hub in await self._hubs())

    async def _hubs(self) -> Sequence[Row]:
        return await self._records.rows(sa.select(hubs).where(hubs.c.project == self._records.project))
