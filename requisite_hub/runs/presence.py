"""Which hubs of a project are alive."""

import contextlib
import secrets
from pathlib import Path
from time import monotonic, time

from filelock import FileLock, Timeout

from requisite_hub._runtime import files
from requisite_hub.runs.records import Records


class Presence:
    """A hub holds a file lock, which shows its death at once on this machine, and beats, which shows it on any.

    Silence is timed on the watcher's own clock, so clocks that disagree and laptops that sleep kill nobody.
    """

    def __init__(self, records: Records, folder: Path) -> None:
        self.id = secrets.token_hex(8)
        self._records, self._folder = records, folder
        self._lock: FileLock | None = None
        self._heard: dict[str, tuple[float | None, float]] = {}
        """Each hub's last beat, and when that was first seen."""
        self._looked = monotonic()

    def arrive(self) -> None:
        if self._lock is None:
            # A file that is there and not locked stands for a dead hub, so it gets its name only once it is locked.
            draft = files.private_folder(self._folder) / f"{self.id}.new"
            self._lock = FileLock(draft, mode=0o600, thread_local=False)
            self._lock.acquire()
            with contextlib.suppress(OSError):  # Windows renames no open file. The heartbeat serves there.
                draft.rename(self._folder / self.id)

    async def beat(self, *, serving: bool) -> None:
        self.arrive()
        await self._records.beat(self.id, serving=serving)

    async def leave(self) -> None:
        if self._lock:
            self._lock.release()
            self._lock = None
            await self._records.release(self.id)
            await self.forget(self.id)

    async def forget(self, hub: str) -> None:
        await self._records.forget_hub(hub)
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

    async def dead(self, owners: set[str], timeout: float) -> set[str]:
        """Those of `owners`, and of the hubs that have ever beaten, that are no more."""
        beats: dict[str, float | None] = dict.fromkeys(owners)
        beats |= {row.id: row.beat for row in await self._records.hubs()}
        beats.pop(self.id, None)
        now = monotonic()
        # If this hub could not look for a while, the others may not have been able to beat.
        heard = self._heard if now - self._looked < timeout else {}
        self._looked = now
        self._heard = {
            hub: heard[hub] if hub in heard and heard[hub][0] == beat else (beat, now) for hub, beat in beats.items()
        }
        return {hub for hub, (_, since) in self._heard.items() if now - since > timeout or self.has_exited(hub)}

    async def anyone_serving(self, timeout: float) -> bool:
        recent = time() - timeout
        return any(
            hub.serving and hub.beat > recent and not self.has_exited(hub.id) for hub in await self._records.hubs()
        )
