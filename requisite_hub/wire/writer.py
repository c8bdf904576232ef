"""Writes messages to a pipe, one to a line."""

import asyncio
from collections.abc import Callable

from requisite_hub._runtime.codec import Json
from requisite_hub.wire.messages import LARGE, pieces

_BATCH = 8
"""More would leave the reader idle while the batch fills."""


class MessageWriter:
    """A message goes out at once. Those that follow it in one turn of the loop go together, since waking the reader
    costs more than all else that is done for a call."""

    __slots__ = ("_is_gathering", "_lines", "_loop", "_write")

    def __init__(self, write: Callable[[bytes | memoryview], object]) -> None:
        self._write = write
        self._loop = asyncio.get_running_loop()
        self._lines: list[bytes] = []
        self._is_gathering = False

    def send(self, message: Json) -> None:
        parts = pieces(message)
        last = bytes(parts.pop())
        if parts:
            self.flush()
            for part in parts:
                self._write(part)
        self._lines.append(last)
        if not self._is_gathering:
            self._is_gathering = True
            self._loop.call_soon(self._end_turn)
            self.flush()
        elif len(self._lines) >= _BATCH or len(last) > LARGE:
            self.flush()

    def flush(self) -> None:
        if lines := self._lines:
            self._lines = []
            lines.append(b"")
            self._write(b"\n".join(lines))

    def _end_turn(self) -> None:
        self._is_gathering = False
        self.flush()
