"""The questions that a run in this process is waiting on."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.runs.questions import Question
from requisite_hub.runs.records import Records


class Waits:
    def __init__(self, run: str, records: Records, posted: Callable[[str, Question], None]) -> None:
        self._run, self._records, self._posted = run, records, posted
        self.answers: dict[str, Json] = {}
        self.open: dict[str, asyncio.Future[Json]] = {}
        self.keep_open = False
        """The run is being put to rest, so its questions outlast the tasks that asked them."""

    def take(self, id: str, answer: Json) -> None:
        self.answers[id] = answer
        if (waiting := self.open.pop(id, None)) and not waiting.done():
            waiting.set_result(answer)

    async def post(self, id: str, question: Question) -> None:
        """Put the question where people see it, unless it has been answered."""
        if id not in self.answers:
            self.open[id] = asyncio.get_running_loop().create_future()
            with self._withdrawn_if_cancelled(id):
                await self._records.ask(self._run, id, question)
            self._posted(id, question)

    async def answer(self, id: str) -> Json:
        if id in self.answers:
            return self.answers[id]
        with self._withdrawn_if_cancelled(id):
            return await self.open[id]

    @contextlib.contextmanager
    def _withdrawn_if_cancelled(self, id: str) -> Iterator[None]:
        try:
            yield
        except asyncio.CancelledError:
            if not self.keep_open:
                self.open.pop(id, None)
                portal.spawn(self._records.withdraw(self._run, id))
            raise
