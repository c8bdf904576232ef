"""The audit log: one line of JSON for each thing that a caller did."""

import asyncio
import contextlib
import os
import stat
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from requisite_hub._runtime import files, portal
from requisite_hub._runtime.arguments import Arguments, parsed
from requisite_hub._runtime.redaction import log
from requisite_hub.core.context import CallContext
from requisite_hub.core.events import Event
from requisite_hub.errors import describe
from requisite_hub.telemetry.exporter import Line, RedactedNames, Sink, off_loop, record_of

KINDS = ("call", "read", "failover", "approval", "decision", "run_started", "run_ended", "turned_away", "tool_changed")
_SECONDS = 10
"""How long a write waits for its line before it is refused."""


class AuditFile(Sink):
    name = "audit log"
    max_bytes = 64 * 2**20
    timeout = None
    close_timeout = 30.0

    def __init__(self, path: Path, *, arguments: bool = False) -> None:
        self.path = path
        self._arguments = arguments
        self._appending = threading.Lock()
        self._synced_inode: int | None = None
        self._ahead: list[Line] = []
        self._next: asyncio.Task[bool] | None = None
        self._turn = asyncio.Lock()

    async def record(self, tool: str, source: str, arguments: Arguments, context: CallContext) -> bool:
        """Writes the line for a call that is about to be sent. Returns whether it is on the disk."""
        facts = {"tool": tool, "caller": context.caller.id, "source": source, "run": context.run and context.run.id}
        if self._arguments:
            facts["arguments"] = parsed(arguments)
        event = Event("sending", time.time(), facts)
        self._ahead.append((event.kind, self.line(record_of(event, RedactedNames(), self._arguments))))
        if self._next is None:
            self._next = portal.spawn(self._write_ahead())
        return await asyncio.shield(self._next)

    async def _write_ahead(self) -> bool:
        """Calls that arrive while one batch is being written share the next."""
        async with self._turn:
            lines = self._ahead
            self._ahead = []
            self._next = None
            try:
                async with asyncio.timeout(_SECONDS):
                    await off_loop(lambda: self._append(lines, sync=True))
            except OSError as error:
                log.error("A write was refused, since the audit log cannot be written to: %s", describe(error))
                return False
            return True

    async def send(self, lines: Sequence[Line]) -> None:
        await off_loop(lambda: self._append(lines))

    def _append(self, lines: Sequence[Line], *, sync: bool = False) -> None:
        """What a write does at its server outlasts a power cut here, so with `sync` its line does too."""
        data = b"\n".join([line for _, line in lines]) + b"\n"
        files.private_folder(self.path.parent)
        # Opened for each batch, so that the file may be rotated by renaming it.
        with self._appending, open(self.path, "a+b", buffering=0, opener=files.private_opener) as file:
            if file.seekable() and file.seek(0, os.SEEK_END):
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":  # A full disk cut the last line short. It must not spoil this one.
                    data = b"\n" + data
            while data:
                data = data[file.write(data) :]
            if sync and stat.S_ISREG((facts := os.fstat(file.fileno())).st_mode):  # A pipe or device has no disk.
                os.fsync(file.fileno())
                if facts.st_ino != self._synced_inode:
                    _sync_folder(self.path.resolve().parent)
                    self._synced_inode = facts.st_ino


def _sync_folder(folder: Path) -> None:
    """A new file's name is a change of its folder. Windows and some file systems cannot sync one."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
