"""Runs a program within limits on time and output, and leaves nothing of it behind."""

import asyncio
import contextlib
import os
import signal
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from requisite_hub import ToolError

_HARMLESS = ("PATH", "LANG", "LC_ALL", "TZ", "SYSTEMROOT", "PATHEXT", "COMSPEC")


def bare_environment(*also: str) -> dict[str, str]:
    return {name: os.environ[name] for name in (*_HARMLESS, *also) if name in os.environ}


@dataclass
class Exited:
    code: int | None = None
    """None if it ran out of time."""
    output: bytearray = field(default_factory=bytearray)
    errors: bytearray = field(default_factory=bytearray)
    truncated: bool = False


class _Collector(asyncio.SubprocessProtocol):
    def __init__(self, largest: int) -> None:
        self.finished, self._largest = Exited(), largest
        self.exited, self.drained = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        kept = self.finished.output if fd == 1 else self.finished.errors
        room = self._largest - len(kept)
        kept += data[:room]
        self.finished.truncated |= len(data) > room

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


@contextlib.contextmanager
def _ending_all_under(pid: int) -> Iterator[None]:
    """End a program on leaving, with all that it started."""
    if sys.platform == "win32":
        import pywintypes
        import win32api
        import win32con
        import win32job

        job: int = win32job.CreateJobObject(None, "")  # type: ignore[func-returns-value,assignment]
        with contextlib.suppress(pywintypes.error):  # It has ended already.
            rights = win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE
            win32job.AssignProcessToJobObject(job, win32api.OpenProcess(rights, False, pid))
        try:
            yield
        finally:
            win32job.TerminateJobObject(job, 1)
    else:
        try:
            yield
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)


async def run_program(
    command: Sequence[str],
    *,
    folder: Path,
    environment: Mapping[str, str],
    seconds: float,
    largest: int,
    given: bytes = b"",
    descriptors: Sequence[int] = (),
) -> Exited:
    """Keeps the first `largest` bytes of each stream. The program inherits `descriptors`."""
    if any("\0" in word for word in command):
        raise ToolError("An argument holds a NUL character. Remove it.")
    collector = _Collector(largest)
    # A file, unlike a pipe, needs no feeding and cannot fill up.
    with tempfile.TemporaryFile() as source:
        source.write(given)
        source.seek(0)
        process, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: collector,
            *command,
            stdin=source,
            cwd=folder,
            env=dict(environment),
            start_new_session=True,
            pass_fds=descriptors,
        )
    try:
        with _ending_all_under(process.get_pid()):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(collector.exited.wait(), seconds)
            collector.finished.code = process.get_returncode()
    finally:
        # A child that left the group may hold the pipes open for good.
        with contextlib.closing(process), contextlib.suppress(TimeoutError):
            await asyncio.wait_for(collector.drained.wait(), 2)
    return collector.finished
