"""One stretch of a durable run in one process: from its start, an answer or a crash, until it ends or rests."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from typing import Any, Generic, Literal, NoReturn, TypeVar

from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import log
from requisite_hub.core.context import Decision
from requisite_hub.core.ledger import Ledger
from requisite_hub.core.questions import Question
from requisite_hub.errors import describe
from requisite_hub.runs import spending, transitions
from requisite_hub.runs.checkpoints import Checkpoint, Keep
from requisite_hub.runs.questions import decision_of
from requisite_hub.runs.records import Records
from requisite_hub.runs.transitions import Claim, Row
from requisite_hub.runs.waits import Waits
from requisite_hub.store.errors import until_it_works

T = TypeVar("T")
R = TypeVar("R")
Stop = Literal["parked", "released", "lost"]
LINGER = 0.2
"""Seconds that a run with nothing to do but wait stays in memory. A quick answer then needs no replay."""


class Segment(Generic[R]):
    """A branch that waits for a person just blocks. Once no other has a step going, the whole run is cancelled, to be
    replayed when the answer comes. So a wait never cuts short a step beside it."""

    def __init__(self, row: Row, claim: Claim, records: Records, posted: Callable[[str, Question], None]) -> None:
        """`row` is the run or item as it was claimed. `posted` is told of each question that it puts to people."""
        self.row = row
        self.claim = claim
        self.waits = Waits(row.root, row.id, records)
        self._records = records
        self._posted = posted
        self.finished: dict[str, Json] = {}
        """The records of steps from earlier segments."""
        self.begun: set[str] = set()
        """The branches that have a finished step, in them or further in."""
        self.marks: set[str] = set()
        self.granted: dict[str, Decision] = {}
        """The approvals that hold for the rest of the run, by key."""
        self.confirmed_at: float = row.started
        """When someone last vouched for the run's caller."""
        self.writing = 0
        """How many steps that are not safe to repeat are in flight."""
        self.fault: Exception | None = None
        """Fails the whole run, whichever branch catches it."""
        self.unfit: list[tuple[Exception, str]] = []
        """Each error that says that a model's answer could not be used, with its branch."""
        self.stop: Stop | None = None
        self._body: asyncio.Task[R] | None = None
        self._busy = 0
        self._draining = False
        self._timer: asyncio.TimerHandle | None = None
        self._keeping: set[asyncio.Task[str]] = set()

    def load(self, checkpoints: Sequence[Checkpoint], void: Json, marks: set[str], answered: Sequence[Row]) -> None:
        """Takes what earlier segments have left. `void` has the steps that `runs retry` takes again."""
        self.marks = marks
        for segment, key, record in checkpoints:
            if segment > void.get(key, 0):
                self.finished[key] = record
                self.begun.update(key[: at + 1] for at, letter in enumerate(key) if letter == "/")
        for row in answered:
            self.waits.take(row.id, row.answer)
            if row.question.get("key") and decision_of(row.answer).rest_of_run:
                self.granted[row.question["key"]] = decision_of(row.answer)
            if row.question["kind"] == "blocked":
                self.confirm(row.answer)

    def branch_of_unfit_answer(self, error: BaseException | None) -> str | None:
        """Returns where a model gave the answer that caused this error, if one did."""
        while error is not None:
            for unfit, branch in self.unfit:
                if unfit is error:
                    return branch
            error = error.__cause__
        return None

    def confirm(self, answer: Json) -> None:
        if decision_of(answer):
            self.confirmed_at = max(self.confirmed_at, answer.get("at", 0))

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
            self.stop = self.stop or why
            self.waits.keep_open = True
            if self._body:
                self._body.cancel()

    def drain(self) -> None:
        """Starts no more steps, and lets go of the run when those in flight have finished."""
        self._draining = True
        self.settle()

    async def admit(self, *, pinned: bool) -> None:
        """Returns only if a step may start. One that is `pinned` inside another is needed for that one to finish."""
        if self.stop:
            raise asyncio.CancelledError
        if self.fault:
            raise self.fault
        if self._draining and not pinned:
            await asyncio.get_running_loop().create_future()

    @contextlib.contextmanager
    def busy(self, change: int = 1) -> Iterator[None]:
        """Counts a step as in flight for the block. With -1, it counts it out again."""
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
        """Returns the answer to a question, which is put to people unless it has one."""
        if id not in self.waits.answers:
            with self.busy():
                await self.stored(lambda: self.waits.post(id, question))
            self._posted(id, question)
        return await self.answer(id)

    async def answer(self, id: str) -> Json:
        answer = await self.waits.answer(id)
        self.settle()
        return answer

    async def add_items(self, items: Sequence[Json], state: Json) -> list[Row]:
        """Stores a batch, and returns the items that are ready."""
        ready = await self.stored(lambda: self._records.change_many(transitions.add_items, self.claim, items, state))
        if ready is None:
            self._lose()
        return ready

    async def share_spending(self, ledgers: Sequence[Ledger]) -> None:
        """Stores what this run has spent of these budgets, and gives each ledger what all have."""
        own = {ledger.key: ledger.own_usd for ledger in ledgers}
        with self.busy():
            totals = await self.stored(lambda: self._records.change(spending.add, self.row, own))
        for ledger in ledgers:
            ledger.shared_usd = totals[ledger.key]

    async def mark(self, key: str) -> None:
        if not await self.stored(lambda: self._records.mark(self.claim, key)):
            self._lose()

    async def unmark(self, key: str) -> None:
        await self.stored(lambda: self._records.unmark(self.claim, key))

    async def keep(self, key: str, record: str) -> None:
        """A step that has finished is kept even if its branch is cancelled meanwhile."""
        task = self._keep(key, record)
        self._keeping.add(task)
        task.add_done_callback(self._keeping.discard)
        await self.stored(lambda: asyncio.shield(task))

    async def stored(self, use: Callable[[], Awaitable[T]]) -> T:
        """Uses the store, whose trouble is never the run's failure.

        An outage is waited out. Anything else ends the segment, and another one takes up the run.
        """
        try:
            return await until_it_works(use)
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as error:  # DBOS reports a takeover with one that is no Exception.
            log.warning("Run %s stops in this hub: %s", self.claim.run, describe(error))
            self._lose()

    def _lose(self) -> NoReturn:
        self.halt("lost")
        raise asyncio.CancelledError
