"""Notices a sandbox's cover coming off: Linux drops a mount when the file under it is replaced or removed outside."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path

from requisite_hub import ToolError

_PATH_ONLY = getattr(os, "O_PATH", os.O_RDONLY) | getattr(os, "O_NOFOLLOW", 0)


class CoverWatch:
    def __init__(self) -> None:
        self._held: list[tuple[Path, int]] = []

    def add(self, path: Path) -> None:
        """Hold a covered file open, so that no new file can get its number and pass for it."""
        try:
            self._held.append((path, os.open(path, _PATH_ONLY)))
        except OSError as error:
            raise ToolError(f"{path} cannot be covered, so nothing was run: {error.strerror}. Try again.") from error

    @contextlib.asynccontextmanager
    async def guarding(self) -> AsyncIterator[None]:
        """Cancel the block as soon as a cover is lost, and raise `ToolError` in place of whatever it gave."""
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
        if stop.expired() or self._lost():
            name = self._lost() or "a file"
            raise ToolError(
                f"Another program replaced or removed {name}, which the sandbox was covering. So the command was "
                "stopped, and its output is withheld. See what it had done before you run it again."
            )

    async def _stop_when_lost(self, stop: asyncio.Timeout) -> None:
        while not self._lost():
            await asyncio.sleep(0.005 + len(self._held) / 10_000)
        stop.reschedule(0)

    def _lost(self) -> str | None:
        """Name a covered file that is no longer the one at its path."""
        for path, descriptor in self._held:
            with contextlib.suppress(OSError):
                if os.path.samestat(os.fstat(descriptor), path.lstat()):
                    continue
            return path.name
        return None

    def close(self) -> None:
        while self._held:
            os.close(self._held.pop()[1])
