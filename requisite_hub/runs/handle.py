"""`hub.runs`: a caller's runs, from Python."""

import asyncio
import builtins
import math
from collections.abc import Awaitable, Callable, Coroutine
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar, get_args

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.core.home import ENCLOSING
from requisite_hub.core.questions import NO, Question, RunError
from requisite_hub.core.runs import Binding, RunResult
from requisite_hub.runs.questions import FEW
from requisite_hub.runs.service import Runs
from requisite_hub.runs.views import RunDetails, RunRecord, RunState, ScheduleRecord

if TYPE_CHECKING:
    from requisite_hub.runs.desk import Desk

T = TypeVar("T")
RunRecords = list[RunRecord]


def refuse_to_erase_own_run(caller: str) -> None:
    """Erasing would wait for the run that waits for it, or be cancelled with that run half way."""
    outer = ENCLOSING.get()
    if outer and outer.run and not outer.run.ledger.is_over and outer.run.context.caller.id == caller:
        raise RunError(
            f"erase() ends all runs of '{caller}', and this is inside one, so nothing was erased. "
            "Call it once the run has ended, or from a tool that is called by itself."
        )


class RunsHandle:
    """A caller's runs. The hub's own user, and a caller with an `admin` profile, have everyone's.

    Each method has an async twin whose name begins with `a`.
    """

    def __init__(self, service: Runs, binding: Binding, *, resumes: bool = True) -> None:
        """Without `resumes`, a run that has been answered is left for a serving hub to go on with."""
        self._service = service
        self._binding = binding
        self._resumes = resumes

    async def _at_desk(self, work: Callable[["Desk"], Awaitable[T]]) -> T:
        context = self._binding.context()

        async def there() -> T:
            desk = await self._service.desk(context)
            try:
                await desk.supervisor.refresh()
                return await work(desk)
            finally:
                if not self._service.needs.started():  # Then nothing else will close it.
                    await desk.supervisor.disconnect()

        return await portal.hop(there())

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        if asyncio._get_running_loop() is self._service.applications_loop:
            self._service.applications_loop = None  # It is blocked by this very call, so no tool can run on it.
        return portal.run(work)

    def list(
        self,
        limit: int = 50,
        *,
        status: RunState | None = None,
        caller: str | None = None,
        name: str | None = None,
        before: str | float | datetime | None = None,
    ) -> RunRecords:
        """Returns the latest runs first. `before` takes a time or, for the next page, the last run's id."""
        return portal.run(self.alist(limit, status=status, caller=caller, name=name, before=before))

    async def alist(
        self,
        limit: int = 50,
        *,
        status: RunState | None = None,
        caller: str | None = None,
        name: str | None = None,
        before: str | float | datetime | None = None,
    ) -> RunRecords:
        """Does what `list` does, in async code."""
        if limit < 0 or status not in (None, *get_args(RunState)):
            raise RunError("Give a limit of 0 or more, and a status of running, waiting, done, failed or cancelled.")

        async def listing(desk: "Desk") -> RunRecords:
            bound: tuple[float, str] | None = None
            if isinstance(before, str):
                bound = (await desk.find(before, as_approver=True)).started, before
            elif before is not None:
                bound = before.timestamp() if isinstance(before, datetime) else before, ""
            return await desk.latest(limit, status, caller, name, bound)

        return await self._at_desk(listing)

    def show(self, id: str) -> RunDetails:
        """Returns a run, or an item of one, with its prompt, steps, items, answers, and its `content` or `error`."""
        return portal.run(self.ashow(id))

    async def ashow(self, id: str) -> RunDetails:
        """Does what `show` does, in async code."""
        return await self._at_desk(lambda desk: desk.details(id))

    def approve(self, id: str, answer: Json | None = None, *, question: str | None = None) -> RunRecord:
        """Says yes to what a run waits for. `answer` fills in a form, and `question` picks one of several.

        For a step whose outcome is unknown, yes means that it is run again.
        """
        return self._wait_for(self.aapprove(id, answer, question=question))

    async def aapprove(self, id: str, answer: Json | None = None, *, question: str | None = None) -> RunRecord:
        """Does what `approve` does, in async code."""
        if answer is not None and not isinstance(answer, dict):
            raise RunError(f"`approve` takes a dictionary of fields, not {answer!r:.80}. To say no, use `deny`.")

        def reply(asked: Question) -> Json:
            return asked.reply(True if not answer and asked.kind != "question" else answer or {})

        return await self._answer(id, question, reply, None)

    def deny(self, id: str, *, question: str | None = None, reason: str | None = None) -> RunRecord:
        """Says no, with a `reason` that the model is told. A step whose outcome is unknown is then skipped."""
        return self._wait_for(self.adeny(id, question=question, reason=reason))

    async def adeny(self, id: str, *, question: str | None = None, reason: str | None = None) -> RunRecord:
        """Does what `deny` does, in async code."""
        return await self._answer(id, question, lambda _: NO, reason)

    async def _answer(
        self, id: str, question: str | None, reply: Callable[[Question], Json], reason: str | None
    ) -> RunRecord:
        async def answer(desk: "Desk") -> RunRecord:
            row = await desk.find(id, as_approver=True)
            meant = await desk.waiting_for(row, most=2, id=question)
            if len(meant) != 1:
                run = await desk.described(row, most=FEW)
                if not run["waiting_for"]:
                    raise RunError(f"Run {id} waits for nothing: its status is {run['status']}.")
                listed = "".join(f"\n- {asked['id']}: {asked['message']}" for asked in run["waiting_for"])
                raise RunError(f"Say which question of run {id} this answers, with `question`:{listed}")
            asked = Question(**meant[0])
            if self._resumes:
                await self._service.needs.start()  # The audit log opens with the hub.
            if not await desk.answer(row, asked, reply(asked), reason):
                raise RunError(f"Someone else has just answered or cancelled run {id}. Look at it again.")
            return await self._go_on(desk, id)

        return await self._at_desk(answer)

    async def _go_on(self, desk: "Desk", id: str) -> RunRecord:
        row = await desk.supervisor.records.get(id, brief=True)
        if row is None:
            raise RunError(f"Run {id} has just been deleted.")
        if self._resumes and row.definition and not row.ended:
            await self._service.needs.start()
            await desk.resume(row)
        return await desk.described(row, most=FEW)

    def retry(self, id: str) -> RunRecord:
        """Takes a durable run that has failed on from its checkpoints. Only the steps that it failed of run again."""
        return self._wait_for(self.aretry(id))

    async def aretry(self, id: str) -> RunRecord:
        """Does what `retry` does, in async code."""

        async def retry(desk: "Desk") -> RunRecord:
            await desk.retry(await desk.find(id))
            return await self._go_on(desk, id)

        return await self._at_desk(retry)

    def cancel(self, id: str) -> RunRecord:
        """Stops a run and its items for good. What they have done stays done."""
        return portal.run(self.acancel(id))

    async def acancel(self, id: str) -> RunRecord:
        """Does what `cancel` does, in async code."""

        async def cancel(desk: "Desk") -> RunRecord:
            await desk.supervisor.answers.cancel((await desk.find(id)).id)
            run = await desk.described(await desk.find(id))
            if run["status"] != "cancelled":
                raise RunError(f"Run {id} cannot be cancelled: its status is {run['status']}.")
            return run

        return await self._at_desk(cancel)

    def delete(self, id: str) -> None:
        """Deletes a run that has ended, with its checkpoints. Its `key` can then start another."""
        portal.run(self.adelete(id))

    async def adelete(self, id: str) -> None:
        """Does what `delete` does, in async code."""

        async def delete(desk: "Desk") -> None:
            row = await desk.find(id)
            if not row.ended:
                raise RunError(f"Run {id} has not ended. Cancel it first.")
            await desk.supervisor.delete([row.id])

        await self._at_desk(delete)

    def erase(self) -> None:
        """Cancels and deletes all of this caller's own runs, and leaves none of their text in SQLite's files."""
        portal.run(self.aerase())

    async def aerase(self) -> None:
        """Does what `erase` does, in async code."""

        async def erase(desk: "Desk") -> None:
            refuse_to_erase_own_run(desk.context.caller.id)
            await desk.supervisor.plain.erase(desk.context.caller.id)
            await desk.erase()

        await self._at_desk(erase)

    def result(self, id: str, timeout: float | None = None) -> RunResult:
        """Waits until a durable run ends or waits for a person. If it has no live hub, this one goes on with it."""
        return self._wait_for(self.aresult(id, timeout))

    async def aresult(self, id: str, timeout: float | None = None) -> RunResult:
        """Does what `result` does, in async code."""

        async def result(desk: "Desk") -> RunResult:
            row = await desk.find(id)
            if row.definition is None:
                raise RunError(f"Run {id} is not durable, so its result went to its caller. `show` has its content.")
            waiter = await self._service.waiter(row.id, row.name, desk.context)
            if timeout is None and not row.ended:
                takeover = self._service.needs.config.settings.runs.takeover
                await (await desk.supervisor.queue()).check_that_it_can_go_on(row, takeover)
            return waiter.outcome(await waiter.follow(math.inf if timeout is None else timeout))

        return await self._at_desk(result)

    def resume(self) -> RunRecords:
        """Goes on with the durable runs that have no live hub, as a serving hub does by itself, and returns them."""
        return self._wait_for(self.aresume())

    async def aresume(self) -> RunRecords:
        """Does what `resume` does, in async code."""

        async def resume(desk: "Desk") -> RunRecords:
            await self._service.needs.start()
            return await desk.resume_all()

        return await self._at_desk(resume)

    def schedules(self) -> builtins.list[ScheduleRecord]:
        """Returns the agents and workflows that start by themselves as this caller, or all of them for an admin."""
        return portal.run(self.aschedules())

    async def aschedules(self) -> builtins.list[ScheduleRecord]:
        """Does what `schedules` does, in async code."""

        async def listing(desk: "Desk") -> list[ScheduleRecord]:
            return [one for one in await desk.supervisor.schedules.listed() if desk.has(one["caller"])]

        return await self._at_desk(listing)

    def anyone_serving(self) -> bool:
        """Returns whether a live hub of this project is there to take up its durable runs."""
        timeout = self._service.needs.config.settings.runs.takeover
        return portal.run(self._at_desk(lambda desk: desk.supervisor.presence.anyone_serving(timeout)))
