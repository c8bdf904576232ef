"""Puts off setting a timer. Most calls are over within a millisecond, and a timer is a tenth of their cost."""

import asyncio
from typing import Protocol

from requisite_hub._runtime import portal

DELAY = 0.05


class Lingerer(Protocol):
    def linger(self) -> None:
        """Called if it is still waiting at the next look, which is at most `DELAY` after it began."""


class Lingering:
    """One timer for all that have just begun on the hub's loop. Whatever ends removes itself from `waiting`."""

    __slots__ = ("_loop", "waiting")

    def __init__(self) -> None:
        self.waiting: set[Lingerer] = set()
        self._loop: asyncio.AbstractEventLoop | None = None

    def add(self, item: Lingerer, loop: asyncio.AbstractEventLoop) -> None:
        if self._loop is None and portal.on_loop():
            self._loop = loop
            loop.call_later(DELAY, self._look)
        if loop is self._loop:
            self.waiting.add(item)
        else:
            item.linger()

    def _look(self) -> None:
        self._loop = None
        while self.waiting:
            self.waiting.pop().linger()
