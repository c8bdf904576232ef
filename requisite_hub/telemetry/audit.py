"""The audit log: one line of JSON for each thing that a caller did."""

import os
from collections.abc import Sequence
from pathlib import Path

from requisite_hub._runtime import files
from requisite_hub.telemetry.exporter import Line, Sink, off_loop

KINDS = ("call", "read", "failover", "approval", "decision", "run_started", "run_ended", "turned_away", "tool_changed")


class AuditFile(Sink):
    name, max_bytes, timeout, close_timeout = "audit log", 64 * 2**20, None, 30.0

    def __init__(self, path: Path) -> None:
        self.path = path

    async def send(self, lines: Sequence[Line]) -> None:
        await off_loop(lambda: self._append(b"\n".join([line for _, line in lines]) + b"\n"))

    def _append(self, data: bytes) -> None:
        files.private_folder(self.path.parent)
        # Opened for each batch, so that the file may be rotated by renaming it.
        with open(self.path, "a+b", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            if file.seekable() and file.seek(0, os.SEEK_END):
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":  # A full disk cut the last line short. It must not spoil this one.
                    data = b"\n" + data
            while data:
                data = data[file.write(data) :]
