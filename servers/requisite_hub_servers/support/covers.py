"""Notices a sandbox's cover coming off: Linux drops a mount when the file under it is replaced or removed outside."""

import asyncio
import contextlib
import os
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path

from requisite_hub import ToolError

_PATH_ONLY = getattr(os, "O_PATH", os.O_RDONLY) | getattr(os, "O_NOFOLLOW", 0)
_CLOCK_OF_FILES = 5
"""Linux's CLOCK_REALTIME_COARSE, which the time of a later change is never behind."""
_SAVING = 1.0
"""Seconds for which an editor's temporary copy may have lain uncovered before it took the file's place."""


class CoverWatch:
    def __init__(self) -> None:
        self._held: list[tuple[Path, int]] = []
        self._lost: str | None = None
        self.unsafe_since = _now()
        """From when on the command may have seen a secret, if a cover is lost."""

    def add(self, path: Path) -> None:
        """Hold a covered file open, so that no new file can get its number and pass for it."""
        try:
            self._held.append((path, os.open(path, _PATH_ONLY)))
        except OSError as error:
            raise ToolError(f"{path} cannot be covered, so nothing was run: {error.strerror}. Try again.") from error

    @contextlib.asynccontextmanager
    async def guarding(self) -> AsyncIterator[None]:
        """Cut the block short as soon as a cover is lost."""
        stop = asyncio.timeout(None)
        try:
            async with stop:
                watching = asyncio.create_task(self._stop_when_lost(stop))
                try:
                    yield
                finally:
                    watching.cancel()
        except TimeoutError:
            if not stop.expired():
                raise

    async def _stop_when_lost(self, stop: asyncio.Timeout) -> None:
        while not self.lost():
            await asyncio.sleep(0.005 + len(self._held) / 10_000)
        stop.reschedule(0)

    def lost(self) -> str | None:
        """Name a covered file that has at some time not been the one at its path."""
        now = _now()
        self._lost = self._lost or next((path.name for path, held in self._held if not _is_at(path, held)), None)
        if not self._lost:
            self.unsafe_since = max(self.unsafe_since, now - _SAVING)
        return self._lost

    def close(self) -> None:
        while self._held:
            os.close(self._held.pop()[1])


def _now() -> float:
    if sys.platform != "linux":
        raise NotImplementedError("Only Linux has a sandbox.")
    return time.clock_gettime(_CLOCK_OF_FILES)


def _is_at(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.lstat())
    except OSError:
        return False
