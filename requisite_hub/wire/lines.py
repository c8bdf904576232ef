"""Cuts a byte stream into lines, which is how stdio frames its messages."""

import asyncio
import contextlib
import mmap
import sys
from collections.abc import Callable

from requisite_hub._runtime.redaction import log
from requisite_hub.wire.messages import ENDS

_CHUNK = 16 * 1024
_NEWLINE = ord("\n")
_KEPT = 8 * 2**20
"""A buffer that grew beyond this is given up once its line has ended."""

Line = bytes | memoryview
"""A very long line is handed over with the buffer that it lies in, since a copy would hold up everyone else."""


class Lines(asyncio.BufferedProtocol):
    """Reads into one reused buffer: for large messages, allocation costs more than everything else."""

    def __init__(
        self,
        limit: int,
        on_line: Callable[[Line], None],
        on_overflow: Callable[[bytes, bytes], None],
        on_end: Callable[[], None],
    ) -> None:
        """`on_overflow` gets the two ends of a line longer than `limit`, whose middle is thrown away."""
        self.limit, self._on_line, self._on_overflow, self._on_end = limit, on_line, on_overflow, on_end
        self._buffer: bytearray | mmap.mmap = bytearray(2 * _CHUNK)
        self._filled = 0
        self._overflowed: bytes | None = None

    def get_buffer(self, sizehint: int) -> memoryview:
        if len(self._buffer) - self._filled < _CHUNK:
            # Mapped memory costs nothing until it is used, so a very long line needs to move only once.
            size = 2 * len(self._buffer)
            grown = (
                bytearray(size)
                if size <= _KEPT
                else mmap.mmap(-1, max(size, self.limit + 4 * _CHUNK), access=mmap.ACCESS_COPY)
            )
            grown[: self._filled] = memoryview(self._buffer)[: self._filled]
            self._buffer = grown
        return memoryview(self._buffer)[self._filled :]

    def buffer_updated(self, nbytes: int) -> None:
        buffer, view = self._buffer, memoryview(self._buffer)
        if not self._filled and nbytes <= min(_CHUNK, self.limit) and buffer[nbytes - 1] == _NEWLINE:
            data = bytes(view[:nbytes])
            if b"\r" not in data:
                self._deliver_whole_lines(data)
                return
        start, end = 0, self._filled + nbytes
        newline = buffer.find(b"\n", self._filled, end)
        while newline >= 0:
            self._deliver(
                view[start:newline], in_place=newline - start > _KEPT and buffer.find(b"\r", start, newline) < 0
            )
            start = newline + 1
            newline = buffer.find(b"\n", start, end)
        if end - start > self.limit + ENDS:
            self._overflowed = self._overflowed or bytes(view[start : start + ENDS])
            start = end - ENDS
        self._filled = end - start
        if start and len(buffer) > _KEPT:
            self._buffer = bytearray(view[start:end]) + bytes(2 * _CHUNK)
        elif start and self._filled:
            view[: self._filled] = view[start:end]

    def _deliver_whole_lines(self, data: bytes) -> None:
        """Takes what most reads bring: a few short lines."""
        for line in data.splitlines():
            if line and not line.isspace():
                try:
                    self._on_line(line)
                except Exception:
                    log.exception("A message could not be handled")

    def _deliver(self, line: memoryview, *, in_place: bool) -> None:
        try:
            if self._overflowed or len(line) > self.limit:
                head, self._overflowed = self._overflowed or bytes(line[:ENDS]), None
                self._on_overflow(head, bytes(line[-ENDS:]))
            elif in_place:
                self._on_line(line)
            elif (data := bytes(line)) and not data.isspace():
                self._on_line(data.replace(b"\r", b" ") if b"\r" in data else data)
        except Exception:
            log.exception("A message could not be handled")  # The stream must outlast any one message.

    def feed(self, data: bytes) -> None:
        """For bytes that arrive by another way than a transport."""
        for start in range(0, len(data), _CHUNK):
            piece = data[start : start + _CHUNK]
            self.get_buffer(-1)[: len(piece)] = piece
            self.buffer_updated(len(piece))

    def connection_lost(self, exc: Exception | None) -> None:
        if self._filled:
            self.feed(b"\n")
        self._on_end()


def widen(pipe: int) -> None:
    """Let a megabyte through a pipe in one go rather than sixteen. Linux rations this, so it is for busy pipes only."""
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 2**20)
