"""What a run in this process is waiting on: answers to its questions, and the ends of its batches."""

import asyncio
import contextlib
from collections.abc import Iterator

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.core.questions import Question
from requisite_hub.runs.records import Records
from requisite_hub.store.errors import StoreOutage


class Waits:
    def __init__(self, root: str, run: str, records: Records) -> None:
        self._root = root
        self._run = run
        self._records = records
        self.answers: dict[str, Json] = {}
        self.open: dict[str, asyncio.Future[Json]] = {}
        self.keep_open = False
        """The run is being put to rest, so its questions outlast the tasks that asked them."""

    def take(self, id: str, answer: Json) -> None:
        self.answers[id] = answer
        # A run that is being put to rest can no longer act on it. It stays open, so that parking finds it answered.
        waiting = self.open.get(id) if self.keep_open else self.open.pop(id, None)
        if waiting and not waiting.done():
            waiting.set_result(answer)

    def expect(self, id: str) -> None:
        if id not in self.answers and id not in self.open:
            self.open[id] = asyncio.get_running_loop().create_future()

    async def post(self, id: str, question: Question) -> None:
        """Puts a question where people see it."""
        self.expect(id)
        with self._withdrawn_if_cancelled(id):
            await self._records.ask(self._root, self._run, id, question)

    async def answer(self, id: str) -> Json:
        if id in self.answers:
            return self.answers[id]
        with self._withdrawn_if_cancelled(id):
            return await self.open[id]

    @contextlib.contextmanager
    def _withdrawn_if_cancelled(self, id: str) -> Iterator[None]:
        waiting = self.open.get(id)
        try:
            yield
        except asyncio.CancelledError:
            if self.keep_open:  # The answer may have come just before, and nobody has acted on it.
                self.open[id] = waiting or asyncio.get_running_loop().create_future()
            else:
                self.open.pop(id, None)
                portal.spawn(self._withdraw(id))
            raise

    async def _withdraw(self, id: str) -> None:
        with contextlib.suppress(StoreOutage):  # It goes when the run next rests or ends.
            await self._records.withdraw(self._run, id)
