"""Holds a run's events until their reader takes them, and picks out those that each kind of reader wants."""

import asyncio
import contextvars
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from requisite_hub.agents.events import Finished, RunEvent, Step, Text, ToolCalled, Update

T = TypeVar("T")
Pick = Callable[[RunEvent], T | None]
"""What a reader is given for an event. None is nothing."""
UNREAD = 100_000
"""Events that a run in the background holds for a reader who has not come. The oldest go first."""


class Listener:
    def __init__(self, *, pieces: bool, paced: bool, agents: bool = True, one_step: bool = False) -> None:
        self.pieces = pieces
        """Whether it wants text as the model writes it."""
        self.agents = agents
        """Whether it wants the events of agents at all."""
        self.one_step = one_step
        self.news = asyncio.Event()
        self._paced = paced
        self._unread: deque[Any] = deque(maxlen=None if paced else UNREAD)
        self._caught_up = asyncio.Event()
        self._gone = False

    def tell(self, event: object) -> None:
        if not self._gone:
            self._unread.append(event)
            self.news.set()

    async def hear(self, event: object) -> None:
        """Before it acts again, a paced run waits for its reader. So one who leaves has seen all that was done."""
        self.tell(event)
        if self._paced and not self._gone and isinstance(event, Step | ToolCalled):
            self._caught_up.clear()
            await self._caught_up.wait()

    def take(self) -> list[RunEvent]:
        """Returns what has come since the last time. If that is nothing, the reader has caught up."""
        events = list(self._unread)
        self._unread.clear()
        if not events:
            self._caught_up.set()
        return events

    def leave(self) -> None:
        """A run that outlives its reader must not wait for them."""
        self._gone = True
        self._unread.clear()
        self._caught_up.set()


LISTENER = contextvars.ContextVar[Listener | None]("listener", default=None)
"""Who hears the run that starts here. A workflow hands it on to what it starts, and an agent does not."""


class Words:
    """Picks what the model says, with a blank line between turns."""

    def __init__(self) -> None:
        self._gap = ""
        self._spoken = False

    def __call__(self, event: RunEvent) -> str | None:
        if isinstance(event, Text):
            text = self._gap + event.text
            self._gap = ""
            self._spoken = True
            return text
        if isinstance(event, Step) and self._spoken:
            self._gap = "\n\n"
        if isinstance(event, Finished) and not self._spoken:
            return event.result.content or None
        if isinstance(event, Finished) and event.result.status == "waiting":  # Or it would seem to have ended.
            return f"\n\n{event.result.content}"
        return None


def every(event: RunEvent) -> RunEvent:
    return event


def steps(event: RunEvent) -> Step | None:
    return event if isinstance(event, Step) else None


def updates(event: RunEvent) -> Any:
    if isinstance(event, Finished):
        return event.result
    return event if isinstance(event, Update) else None
