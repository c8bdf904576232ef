"""One stretch of a durable run in one process: from its start, an answer or a crash, until it ends or rests."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any, Generic, Literal, NoReturn, TypeVar

from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import log
from requisite_hub.errors import describe
from requisite_hub.runs.checkpoints import Keep
from requisite_hub.runs.questions import Question
from requisite_hub.runs.records import Claim, Records
from requisite_hub.runs.waits import Waits

T = TypeVar("T")
R = TypeVar("R")
Stop = Literal["parked", "released", "lost"]
LINGER = 0.2
"""Seconds that a run with nothing to do but wait stays in memory. A quick answer then needs no replay."""


class Segment(Generic[R]):
    """A branch that waits for a person just blocks. Once no other has a step going, the whole run is cancelled, to be
    replayed when the answer comes. So a wait never cuts short a step beside it."""

    def __init__(self, claim: Claim, records: Records, waits: Waits) -> None:
        self.claim, self.waits, self._records = claim, waits, records
        self.finished: dict[str, Json] = {}
        """The records of steps from earlier segments."""
        self.marks: set[str] = set()
        self.granted: set[str] = set()
        """The tools that a person has approved for the rest of the run."""
        self.revoked: Callable[[], str | None] = lambda: None
        """Why the run's caller may no longer have it go on."""
        self.fault: Exception | None = None
        """Fails the whole run, whichever branch catches it."""
        self.stop: Stop | None = None
        self._body: asyncio.Task[R] | None = None
        self._busy = 0
        self._draining = False
        self._timer: asyncio.TimerHandle | None = None
        self._keeping: set[asyncio.Task[str]] = set()

    async def run(self, body: Coroutine[Any, Any, R], keep: Keep) -> "asyncio.Task[R]":
        """The body's task, once it is over. Its outcome counts only if `stop` is None."""
        self._keep = keep
        self._body = task = asyncio.create_task(body)
        if self.stop or self._draining:
            self.halt(self.stop or "released")
        try:
            await asyncio.wait([task])
            if self._keeping:
                await asyncio.wait(self._keeping)
        finally:
            task.cancel()
            if self._timer:
                self._timer.cancel()
        return task

    def halt(self, why: Stop) -> None:
        if self._body is None or not self._body.done():
            self.stop, self.waits.keep_open = self.stop or why, True
            if self._body:
                self._body.cancel()

    def drain(self) -> None:
        """Start no more steps, and let go of the run when those in flight have finished."""
        self._draining = True
        self.settle()

    async def admit(self) -> None:
        """Returns only if a step may start."""
        if self.stop:
            raise asyncio.CancelledError
        if self.fault:
            raise self.fault
        if self.revoked():
            self.drain()  # The next segment says why.
        if self._draining:
            await asyncio.get_running_loop().create_future()

    @contextlib.contextmanager
    def busy(self, change: int = 1) -> Iterator[None]:
        """Count a step as in flight for the block. With -1, count it out again."""
        self._busy += change
        self.settle()
        try:
            yield
        finally:
            self._busy -= change
            self.settle()

    def settle(self) -> None:
        """Something has happened, so the time until the run rests starts again."""
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if not self._busy and (self._draining or self.waits.open):
            self._timer = asyncio.get_running_loop().call_later(0 if self._draining else LINGER, self._rest)

    def _rest(self) -> None:
        if self._draining or self.waits.open:
            self.halt("parked" if self.waits.open and not self._draining else "released")

    async def wait(self, id: str, question: Question) -> Json:
        with self.busy():
            await self._stored(self.waits.post(id, question))
        answer = await self.waits.answer(id)
        self.settle()
        return answer

    async def mark(self, key: str) -> None:
        if not await self._stored(self._records.mark(self.claim, key)):
            self._lose()

    async def unmark(self, key: str) -> None:
        await self._stored(self._records.unmark(self.claim, key))

    async def keep(self, key: str, record: str) -> None:
        """A step that has finished is kept even if its branch is cancelled meanwhile."""
        task = self._keep(key, record)
        self._keeping.add(task)
        task.add_done_callback(self._keeping.discard)
        await self._stored(asyncio.shield(task))

    async def _stored(self, work: Awaitable[T]) -> T:
        """Trouble with the store is not the run's failure. It ends the segment, and another one takes up the run."""
        try:
            return await work
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as error:  # DBOS reports a takeover with one that is no Exception.
            log.warning("Run %s stops here, and will be taken up again: %s", self.claim.run, describe(error))
            self._lose()

    def _lose(self) -> NoReturn:
        self.halt("lost")
        raise asyncio.CancelledError
