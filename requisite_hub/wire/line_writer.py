"""Writes messages to a pipe, one to a line."""

import asyncio
from collections.abc import Callable

from requisite_hub._runtime.codec import Json
from requisite_hub.wire.messages import pieces

_MOST = 8
"""With more messages gathered, the reader would sit idle meanwhile."""


class LineWriter:
    """A write wakes the reader, which costs more than a small message does.

    So the first message of a pass of the loop goes at once, and the others go together when the pass is over.
    """

    __slots__ = ("_gathered", "_loop", "_write")

    def __init__(self, write: Callable[[bytes | memoryview], object]) -> None:
        self._write = write
        self._loop = asyncio.get_running_loop()
        self._gathered: list[bytes | memoryview] | None = None

    def send(self, message: Json) -> None:
        parts = pieces(message, b"\n")
        if (gathered := self._gathered) is not None:
            if len(parts) == 1:
                gathered += parts
                if len(gathered) == _MOST:
                    self._gathered = []
                    self._write(b"".join(gathered))
                return
            self.flush()  # A large one is not copied.
        for part in parts:
            self._write(part)
        self._gathered = []
        self._loop.call_soon(self.flush)

    def flush(self) -> None:
        gathered = self._gathered
        self._gathered = None
        if gathered:
            self._write(b"".join(gathered))
