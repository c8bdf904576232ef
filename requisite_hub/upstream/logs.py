"""A server's log: its stderr, and what the hub noticed about it. On disk, so that any process can show it."""

import contextlib
import time
from pathlib import Path

from requisite_hub._runtime import files
from requisite_hub._runtime.redaction import redact

LINES_PER_SECOND = 500
FILE_BYTES = 2**20
"""A full file is moved aside once, so a server keeps at most twice this."""


class ServerLog:
    def __init__(self, project_state: Path, server: str) -> None:
        self._path = project_state / "logs" / f"{files.fingerprint(server)}.log"
        self._second, self._written = 0, 0

    def write(self, text: str) -> bool:
        """Add a line of the server's. False if it was dropped as part of a flood."""
        if (second := int(time.time())) != self._second:
            self._second, self._written = second, 0
        self._written += 1
        if self._written <= LINES_PER_SECOND:
            self._append(text)
        elif self._written == LINES_PER_SECOND + 1:
            self.note(f"more than {LINES_PER_SECOND} lines in a second; the rest of that second is dropped")
        return self._written <= LINES_PER_SECOND

    def note(self, text: str) -> None:
        """Add a line of the hub's."""
        self._append(f"[hub] {text}")

    def _append(self, text: str) -> None:
        line = f"{time.strftime('%Y-%m-%d %H:%M:%S')} {redact(text)}\n".encode(errors="replace")
        with contextlib.suppress(OSError):  # A full disk must not cost a call.
            files.private_folder(self._path.parent)
            # Opened for each line, so that hubs which share the file follow each other's rotation.
            with open(self._path, "ab", opener=files.private_opener) as file:
                file.write(line)
                full = file.tell() > FILE_BYTES
            if full:
                self._path.replace(self._path.with_suffix(".old"))

    def tail(self, lines: int) -> list[str]:
        parts = (self._path.with_suffix(".old"), self._path)
        return "".join(path.read_text("utf-8", "replace") for path in parts if path.exists()).splitlines()[-lines:]
