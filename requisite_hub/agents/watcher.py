"""Attends one run for the Python code that started it: its id, its questions, its events and its end.

The run reaches this through `WATCH`. Python code holds it through a `Hold`, inside a result or a handle.
"""

import asyncio
import contextlib
import functools
import weakref
from collections.abc import AsyncGenerator, Callable, Coroutine
from dataclasses import replace
from typing import Any, TypeVar

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.agents.events import Finished, Started
from requisite_hub.agents.listening import LISTENER, Listener, Pick
from requisite_hub.core.context import APPROVAL_KEY, Host
from requisite_hub.core.questions import Question, RunError
from requisite_hub.core.run_results import RunControl, RunResult, RunStatus
from requisite_hub.core.watch import WATCH

T = TypeVar("T")
_UNFINISHED = ("waiting", "running")
_going: set["asyncio.Task[RunResult]"] = set()
"""The loop itself holds tasks only weakly."""


class Watcher:
    """Lives on the hub's loop."""

    def __init__(
        self,
        work: Coroutine[Any, Any, RunResult],
        typed: Callable[[RunResult], RunResult],
        listener: Listener | None = None,
        *,
        detached: bool = False,
        answers: bool = True,
    ) -> None:
        """A `detached` run goes on when whoever waits for it leaves. Without `answers`, nobody would see a question."""
        self.run_id: str | None = None
        self.answers = answers
        self._typed = typed
        self._listener = listener
        self._detached = detached
        self._control: RunControl | None = None
        self._so_far: Callable[[RunStatus], RunResult] | None = None
        self._interrupt: Callable[[], None] | None = None
        self._questions: dict[str, tuple[Question, asyncio.Future[Json]]] = {}
        self._asked = 0
        self._changed = listener.news if listener else asyncio.Event()
        self._hold: weakref.ref[Hold] | None = None
        self._abandoned = False
        self._stale = False
        """The task's result has been handed out, and a durable run may have moved on since."""
        self._launch(work)

    def _launch(self, work: Coroutine[Any, Any, RunResult]) -> None:
        watch = WATCH.set(self)
        listener = LISTENER.set(self._listener)
        self._task = asyncio.create_task(work)
        LISTENER.reset(listener)
        WATCH.reset(watch)
        self._stale = False
        _going.add(self._task)
        self._task.add_done_callback(self._task_ended)

    def _task_ended(self, task: "asyncio.Task[RunResult]") -> None:
        _going.discard(task)
        if not task.cancelled():
            task.exception()  # It is kept for `result`, which nobody need ask for.
        self._changed.set()

    @property
    def is_durable(self) -> bool:
        return self._control is not None

    def begin(self, run_id: str, control: RunControl | None = None) -> None:
        if self.run_id is None:
            self.run_id = run_id
            if self._listener or self._detached:
                self._changed.set()
        if run_id == self.run_id and control:
            self._control = control

    def attach(
        self, run_id: str, so_far: Callable[[RunStatus], RunResult], interrupt: Callable[[], None] | None
    ) -> None:
        """Every run that executes offers its result so far, and a way to stop it. Only the outermost's are kept."""
        self.begin(run_id)
        if run_id == self.run_id:
            self._so_far = so_far
            self._interrupt = interrupt

    async def ask(self, question: Question) -> Json:
        """Waits in memory for the reply to a plain run's question."""
        self._asked += 1
        id = str(self._asked)
        reply: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._questions[id] = replace(question, id=id), reply
        self._changed.set()
        if self._abandoned:
            self._task.cancel()
        try:
            return await reply
        finally:
            self._questions.pop(id, None)

    async def answer(self, question: Question, reply: Json) -> None:
        if question.id in self._questions:
            self._questions.pop(question.id)[1].set_result(reply)
        elif self._control:
            await self._control.answer(question, reply)
        else:
            raise RunError("This question is no longer open: it was answered, or its run has ended.")

    async def stop(self) -> None:
        if self._control:
            with contextlib.suppress(RunError):  # It has ended by itself.
                await self._control.stop()
            if self._task.cancel():
                self._launch(self._control.result())
        elif self._interrupt and not self._questions and not self._task.done():
            self._interrupt()
        elif not self._task.cancelling():
            self._task.cancel()

    def stopper(self) -> Callable[[], None]:
        """Returns a plain function that stops the run, however often it is called."""

        @functools.cache
        def stop() -> None:
            portal.spawn(self.stop())

        return stop

    def abandon(self) -> None:
        """Nobody holds the run any more, so no question can be answered."""
        self._abandoned = True
        if self._listener:
            self._listener.leave()
        if self._questions:
            self._task.cancel()

    def hold(self) -> "Hold":
        hold = self._hold() if self._hold else None
        if hold is None:
            hold = Hold(self)
            self._hold = weakref.ref(hold)
            weakref.finalize(hold, asyncio.get_running_loop().call_soon_threadsafe, self.abandon).atexit = False
        return hold

    async def _change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    @property
    def _settled(self) -> bool:
        return self._task.done() or (bool(self._questions) and not self._task.cancelling())

    def _catch_up(self) -> None:
        if self._stale and self._control:
            self._launch(self._control.result())

    async def begun(self) -> str:
        """Waits for the run's id. Raises what kept the run from starting."""
        while self.run_id is None and not self._task.done():
            await self._change()
        return self.run_id or self._task.result().run_id

    async def result(self) -> RunResult:
        self._catch_up()
        try:
            while not self._settled:
                await self._change()
        except asyncio.CancelledError:
            if not self._detached:
                await portal.stop(self._task)
            raise
        return self._outcome()

    def _outcome(self) -> RunResult:
        if not self._task.done():
            result = self._standing("waiting")
            result.waiting_for = [question for question, _ in self._questions.values()]
            result.content = result.waiting_for[0].message
        elif self._task.cancelled():
            return self._standing("stopped")
        else:
            result = self._task.result()
            if result.status == "stopped" and self._control and self._so_far:
                return self._standing("stopped")
            if result.status not in _UNFINISHED:
                return self._typed(result)
            self._control = self._control or result._control
            self._stale = True
            result = replace(result)  # The task's own result must not keep the hold alive.
        result._control = self.hold()
        return result

    def _standing(self, status: RunStatus) -> RunResult:
        return self._so_far(status) if self._so_far else RunResult("", status=status, run_id=self.run_id or "")

    async def batches(self, pick: Pick[T]) -> AsyncGenerator[list[T], None]:
        """Yields all that has come since the last batch, so that it crosses to the reader's thread as one."""
        listener = self._listener
        assert listener is not None
        ended = False
        try:
            self._catch_up()
            events = [Started(await self.begun()), *listener.take()]
            while events or not self._settled:
                if not events:
                    await self._change()
                elif batch := [item for item in map(pick, events) if item is not None]:
                    yield batch
                events = listener.take()
            last = pick(Finished(self._outcome()))
            ended = True
            if last is not None:
                yield [last]
        finally:
            if not self._detached:
                if not ended:
                    await portal.stop(self._task)
                listener.leave()


class Hold:
    """Python's grip on a run. When the last one is dropped, a plain run that waits for an answer ends."""

    def __init__(self, watcher: Watcher) -> None:
        self.watcher = watcher

    async def result(self) -> RunResult:
        return await self.watcher.result()

    async def answer(self, question: Question, reply: Json) -> None:
        await self.watcher.answer(question, reply)

    async def stop(self) -> None:
        await self.watcher.stop()


class WatcherHost(Host):
    """Stands in for a host, so that what a host would be asked comes back as a result that waits."""

    capabilities = {"elicitation": {"form": {}}}  # noqa: RUF012

    def __init__(self, watcher: Watcher, name: str) -> None:
        self._watcher = watcher
        self._name = name

    async def ask(self, method: str, params: Json | None) -> Json:
        form = params or {}
        schema = form.get("requestedSchema") or {"type": "object", "properties": {}}
        kind: Any = "approval" if APPROVAL_KEY in (form.get("_meta") or {}) else "question"
        return await self._watcher.ask(Question(kind, self._name, str(form.get("message", "")), schema))


def current_watcher() -> Watcher | None:
    watch = WATCH.get()
    return watch if isinstance(watch, Watcher) else None
