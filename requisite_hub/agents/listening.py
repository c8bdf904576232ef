"""Hands a run's events to whoever iterates over them."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Any

from requisite_hub.agents.events import AgentEvent, Finished, Step, Text, Thinking, ToolCalled
from requisite_hub.core import portal
from requisite_hub.core.runs import RunResult


class Listener:
    def __init__(self, *, pieces: bool, one_step: bool = False) -> None:
        self.pieces = pieces
        """Whether it wants text as the model writes it."""
        self.one_step = one_step
        self.texts_waiting = 0
        self._queue: asyncio.Queue[AgentEvent | None] = asyncio.Queue()
        self._caught_up = asyncio.Event()
        self._gone = False

    async def hear(self, event: AgentEvent) -> None:
        """Before it acts again, the run waits for its reader. So one who leaves has seen all that was done."""
        if not self._gone:
            self._queue.put_nowait(event)
            self.texts_waiting += isinstance(event, Text)
            if isinstance(event, Step | ToolCalled):
                self._caught_up.clear()
                await self._caught_up.wait()

    async def events(self, start: Callable[[], Coroutine[Any, Any, RunResult]]) -> AsyncGenerator[AgentEvent, None]:
        task = asyncio.create_task(start())
        task.add_done_callback(lambda _: self._queue.put_nowait(None))
        try:
            while event := await self._queue.get():
                self.texts_waiting -= isinstance(event, Text)
                yield event
                if self._queue.empty():
                    self._caught_up.set()
            yield Finished(task.result())
        finally:
            await portal.stop(task)
            # A durable run outlives its reader, and must not wait for them.
            self._gone = True
            self._caught_up.set()

    async def hear_whole(self, thinking: str, text: str) -> None:
        """For a turn that was not streamed."""
        if thinking:
            await self.hear(Thinking(thinking))
        if text:
            await self.hear(Text(text))


async def texts(events: AsyncGenerator[AgentEvent, None]) -> AsyncGenerator[str, None]:
    """What the model says, with a blank line between turns."""
    gap, spoken = "", False
    try:
        async for event in events:
            if isinstance(event, Text):
                yield gap + event.text
                gap, spoken = "", True
            elif isinstance(event, Step) and spoken:
                gap = "\n\n"
            elif isinstance(event, Finished) and not spoken and event.result.content:
                yield event.result.content
    finally:
        await events.aclose()


async def steps(events: AsyncGenerator[AgentEvent, None]) -> AsyncGenerator[Step, None]:
    try:
        async for event in events:
            if isinstance(event, Step):
                yield event
    finally:
        await events.aclose()
