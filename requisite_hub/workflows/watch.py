"""The run's side of a `Job`: where its updates and questions go when Python code started it."""

import asyncio
import contextvars
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from requisite_hub._runtime.codec import Json
from requisite_hub.core.runs import RunResult


class Update(NamedTuple):
    """A node has finished."""

    workflow: str
    node: str
    values: Json
    """The keys that it changed."""


@dataclass(eq=False)
class Question:
    text: str
    schema: Json
    reply: "asyncio.Future[Json | None]"


class Watch:
    def __init__(self, *, streaming: bool) -> None:
        self.streaming = streaming
        self.updates: deque[Update] = deque()
        self.questions: list[Question] = []
        self.changed = asyncio.Event()
        self.so_far: Callable[[str], RunResult] | None = None
        """Gives the outermost workflow's result as it stands, with this status."""
        self.task: asyncio.Task[RunResult] | None = None
        self.stopped = False
        """Tells a stop, which ends a durable run, from a caller who just leaves."""
        self._abandoned = False

    def tell(self, update: Update) -> None:
        self.updates.append(update)
        self.changed.set()

    async def ask(self, text: str, schema: Json) -> Json | None:
        question = Question(text, schema, asyncio.get_running_loop().create_future())
        self.questions.append(question)
        self.changed.set()
        if self._abandoned:
            self.stop()
        try:
            return await question.reply
        finally:
            self.questions.remove(question)

    def stop(self) -> None:
        self.stopped = True
        if self.task and not self.task.cancelling():
            self.task.cancel()

    def abandon(self) -> None:
        """Nobody holds the job any more, so no question can be answered."""
        self._abandoned, self.streaming = True, False
        if self.questions:
            self.stop()


WATCH = contextvars.ContextVar[Watch | None]("watch", default=None)
