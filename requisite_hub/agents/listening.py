"""Hands a run's events to whoever iterates over them."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Any, TypeVar

from requisite_hub._runtime import portal
from requisite_hub.agents.events import AgentEvent, Finished, Step, Text, ToolCalled
from requisite_hub.core.runs import RunResult

T = TypeVar("T")
Pick = Callable[[AgentEvent], T | None]
"""What a reader is given for an event. None is nothing."""


class Listener:
    def __init__(self, *, pieces: bool, one_step: bool = False) -> None:
        self.pieces = pieces
        """Whether it wants text as the model writes it."""
        self.one_step = one_step
        self._come: list[AgentEvent] = []
        self._news, self._caught_up = asyncio.Event(), asyncio.Event()
        self._gone = False

    async def hear(self, event: AgentEvent) -> None:
        """Before it acts again, the run waits for its reader. So one who leaves has seen all that was done."""
        if not self._gone:
            self._come.append(event)
            self._news.set()
            if isinstance(event, Step | ToolCalled):
                self._caught_up.clear()
                await self._caught_up.wait()

    async def batches(
        self, start: Callable[[], Coroutine[Any, Any, RunResult]], pick: Pick[T]
    ) -> AsyncGenerator[list[T], None]:
        """Each is all that has come since the last, and crosses to the reader's thread as one."""
        task = asyncio.create_task(start())
        task.add_done_callback(lambda _: self._news.set())
        try:
            while self._come or not task.done():
                if not self._come:
                    self._caught_up.set()
                    self._news.clear()
                    await self._news.wait()
                come, self._come = self._come, []
                if batch := [item for item in map(pick, come) if item is not None]:
                    yield batch
            if (last := pick(Finished(task.result()))) is not None:
                yield [last]
        finally:
            await portal.stop(task)
            # A durable run outlives its reader, and must not wait for them.
            self._gone = True
            self._caught_up.set()


class Words:
    """Picks what the model says, with a blank line between turns."""

    def __init__(self) -> None:
        self._gap, self._spoken = "", False

    def __call__(self, event: AgentEvent) -> str | None:
        if isinstance(event, Text):
            text, self._gap, self._spoken = self._gap + event.text, "", True
            return text
        if isinstance(event, Step) and self._spoken:
            self._gap = "\n\n"
        return event.result.content or None if isinstance(event, Finished) and not self._spoken else None


def every(event: AgentEvent) -> AgentEvent:
    return event


def steps(event: AgentEvent) -> Step | None:
    return event if isinstance(event, Step) else None
