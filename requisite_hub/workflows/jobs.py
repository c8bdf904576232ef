"""A run as Python code holds it: to wait for, follow, answer or stop."""

import asyncio
import weakref
from collections.abc import AsyncGenerator, Coroutine
from typing import Any

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.core.runs import RunResult
from requisite_hub.core.schemas import Checker
from requisite_hub.workflows.errors import WorkflowError
from requisite_hub.workflows.watch import WATCH, Question, Update, Watch

_running: set["asyncio.Task[RunResult]"] = set()


class Job:
    def __init__(self, work: Coroutine[Any, Any, RunResult], *, streaming: bool = False) -> None:
        """Made on the hub's loop."""
        self._watch = watch = Watch(streaming=streaming)
        self._loop = asyncio.get_running_loop()
        token = WATCH.set(watch)
        self._task = watch.task = asyncio.create_task(work)
        WATCH.reset(token)
        _running.add(self._task)
        self._task.add_done_callback(_running.discard)
        self._task.add_done_callback(lambda _: watch.changed.set())
        finalizer = weakref.finalize(self, self._loop.call_soon_threadsafe, watch.abandon)
        self._task.add_done_callback(lambda _: finalizer.detach())

    def stop(self) -> None:
        """End the run now, from any thread. Its result has the status `stopped`, and the state so far."""
        self._loop.call_soon_threadsafe(self._watch.stop)

    async def aresult(self) -> RunResult:
        """Wait until the run ends, or has a question. In that case the result is a `Paused`."""
        return await portal.hop(self._outcome())

    def result(self) -> RunResult:
        return portal.run(self._outcome())

    def _question(self) -> Question | None:
        if self._task.cancelling():
            return None
        return next((question for question in self._watch.questions if not question.reply.done()), None)

    async def _change(self) -> None:
        self._watch.changed.clear()
        await self._watch.changed.wait()

    async def _outcome(self) -> RunResult:
        so_far = self._so_far
        while not self._task.done():
            if question := self._question():
                return Paused(so_far("waiting"), self, question)
            await self._change()
        return so_far("stopped") if self._task.cancelled() else self._task.result()

    def _so_far(self, status: Any) -> RunResult:
        return self._watch.so_far(status) if self._watch.so_far else RunResult("", status=status)

    async def attend(self) -> RunResult:
        """The outcome, for a caller with whom the run ends."""
        self._watch.streaming = False
        try:
            return await self._outcome()
        except asyncio.CancelledError:
            await portal.stop(self._task)
            raise

    async def follow(self) -> AsyncGenerator[Update | RunResult, None]:
        """The updates and then the outcome, for a caller with whom the run ends."""
        updates, outcome = self._watch.updates, None
        try:
            while updates or not (self._task.done() or self._question()):
                if updates:
                    yield updates.popleft()
                else:
                    await self._change()
            yield (outcome := await self._outcome())
        finally:
            if outcome is None:
                await portal.stop(self._task)

    async def answer(self, question: Question, answer: object) -> RunResult:
        if question.reply.done():
            raise WorkflowError("This question is no longer open: it was answered, or its run has ended.")
        fields = list(question.schema.get("properties", ()))
        form: Any = answer
        if answer is not None:
            form = {fields[0]: answer} if len(fields) == 1 and not isinstance(answer, dict) else answer
            if faults := Checker({"additionalProperties": False, **question.schema}).faults(form):
                raise WorkflowError(f"That answer does not fit: {'; '.join(faults)}. The run still waits.")
        question.reply.set_result(form)
        return await self.attend()


class Paused(RunResult):
    """The result so far of a run that waits for a person. The run lasts for as long as this or its job is kept."""

    __slots__ = ("_job", "_question")

    def __init__(self, so_far: RunResult, job: Job, question: Question) -> None:
        vars(self).update(vars(so_far), content=question.text)
        self._job, self._question = job, question

    @property
    def question(self) -> str:
        return self._question.text

    @property
    def schema(self) -> Json:
        """The form to fill in, as JSON Schema."""
        return self._question.schema

    async def aresume(self, answer: object) -> RunResult:
        """Go on with a dict of the form's fields, or the value of its only one. None declines."""
        return await portal.hop(self._job.answer(self._question, answer))

    def resume(self, answer: object) -> RunResult:
        return portal.run(self.aresume(answer))

    def stop(self) -> None:
        self._job.stop()
