"""`hub.runs`."""

import math
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Literal, TypeVar

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import LOCAL
from requisite_hub.core.runs import Binding, RunResult
from requisite_hub.runs import views
from requisite_hub.runs.questions import NO, RunError, question_of, yes
from requisite_hub.runs.service import Runs as Service

if TYPE_CHECKING:
    from requisite_hub.runs.supervisor import Supervisor

T = TypeVar("T")
Runs = list[Json]
Status = Literal["running", "waiting", "done", "failed", "cancelled"]


class RunsHandle:
    """A caller's runs. The hub's own user, and a caller with an `admin` profile, have everyone's."""

    def __init__(self, service: Service, binding: Binding, *, resumes: bool = True) -> None:
        """Without `resumes`, a run that has been answered is left for a serving hub to go on with."""
        self._part = service
        self._needs = service.needs
        self._binding = binding
        self._resumes = resumes

    @property
    def _caller(self) -> str | None:
        context = self._binding.context()
        return None if context.caller is LOCAL or context.profile.admin else context.caller.id

    async def _on_hub(self, work: Callable[["Supervisor"], Awaitable[T]]) -> T:
        async def there() -> T:
            supervisor = await self._part.supervisor()
            await supervisor.refresh()
            try:
                return await work(supervisor)
            finally:
                if not self._needs.started():  # Then nothing else will close it.
                    await supervisor.disconnect()

        return await portal.hop(there())

    async def alist(self, limit: int = 50, *, status: Status | None = None) -> Runs:
        """The latest runs first."""
        if limit < 0 or status not in (None, "running", "waiting", "done", "failed", "cancelled"):
            raise RunError("Give a limit of 0 or more, and a status of running, waiting, done, failed or cancelled.")

        async def listing(supervisor: "Supervisor") -> Runs:
            return await supervisor.described(await supervisor.records.latest(limit, self._caller, status))

        return await self._on_hub(listing)

    async def ashow(self, id: str) -> Json:
        """The run with its `prompt`, `steps`, `artifacts`, and its `content` or `error`."""

        async def show(supervisor: "Supervisor") -> Json:
            row = await supervisor.find(id, self._caller)
            (run,), ending = await supervisor.described([row]), row.ending or {}
            steps = ending.get("steps", [])
            if row.definition:
                records = await (await supervisor.durable()).checkpoints.read(row.id, row.segment)
                steps = [views.of_step(record) for record in records.values()]
            return run | {
                # The record has the cost as of the run's last rest or its end.
                "cost_usd": views.cost_of(steps) if row.state in ("running", "cancelled") else row.cost_usd,
                "prompt": row.start["prompt"],
                "content": ending.get("content"),
                "error": ending["error"]["message"] if "error" in ending else None,
                "steps": sorted(steps, key=lambda step: step["started"]),
                "artifacts": ending.get("artifacts", {}),
            }

        return await self._on_hub(show)

    async def aapprove(self, id: str, answer: Json | None = None, *, question: str | None = None) -> Json:
        """Say yes to what the run waits for. `answer` fills in a form, and `question` picks one of several.

        For a step whose outcome is unknown, yes means that it is run again.
        """
        return await self._answer(id, question, lambda kind: yes({**_RETRY.get(kind, {}), **(answer or {})}))

    async def adeny(self, id: str, *, question: str | None = None) -> Json:
        """Say no. For a step whose outcome is unknown, that means that it is skipped."""
        return await self._answer(id, question, lambda _: NO)

    async def _answer(self, id: str, question: str | None, answer_for: Callable[[str], Json]) -> Json:
        async def answer(supervisor: "Supervisor") -> Json:
            run = await self._current(supervisor, id)
            waiting = [asked for asked in run["waiting_for"] if question in (None, asked["id"])]
            if not run["waiting_for"]:
                raise RunError(f"Run {id} waits for nothing: its status is {run['status']}.")
            if len(waiting) != 1:
                listed = "".join(f"\n- {asked['id']}: {asked['message']}" for asked in run["waiting_for"])
                raise RunError(f"Say which question of run {id} this answers, with `question`:{listed}")
            asked = question_of(waiting[0])
            if self._resumes and run["durable"]:
                await self._needs.start()
            if not await supervisor.answer(id, waiting[0]["id"], asked, answer_for(asked.kind), resume=self._resumes):
                raise RunError(f"Someone else has just answered or cancelled run {id}. Look at it again.")
            return await self._current(supervisor, id)

        return await self._on_hub(answer)

    async def acancel(self, id: str) -> Json:
        """Stop the run for good. What it has done stays done."""

        async def cancel(supervisor: "Supervisor") -> Json:
            row = await supervisor.find(id, self._caller)
            cancelled, run = await supervisor.cancel(row.id), await self._current(supervisor, id)
            if not cancelled and run["status"] != "cancelled":
                raise RunError(f"Run {id} cannot be cancelled: its status is {run['status']}.")
            return run

        return await self._on_hub(cancel)

    async def aresult(self, id: str, timeout: float | None = None) -> RunResult:
        """Wait until a durable run ends or waits for a person. If it has no live hub, this one goes on with it."""

        async def result(supervisor: "Supervisor") -> RunResult:
            row = await supervisor.find(id, self._caller)
            if row.definition is None:
                raise RunError(f"Run {id} is not durable, so its result went to its caller. `show` has its content.")
            await self._needs.start()
            waiter = await self._part.waiter(row.id, self._binding.context())
            return waiter.result(await waiter.follow(math.inf if timeout is None else timeout))

        return await self._on_hub(result)

    async def aresume(self) -> Runs:
        """Go on with the durable runs that have no live hub, as a serving hub does by itself."""

        async def resume(supervisor: "Supervisor") -> Runs:
            await self._needs.start()
            ours = [row for row in await supervisor.records.running() if self._caller in (None, row.caller)]
            return await supervisor.described([row for row in ours if await supervisor.resume(row.id)])

        return await self._on_hub(resume)

    async def _current(self, supervisor: "Supervisor", id: str) -> Json:
        return (await supervisor.described([await supervisor.find(id, self._caller)]))[0]

    def anyone_serving(self) -> bool:
        """Whether a live hub of this project is there to take up its durable runs."""
        timeout = self._needs.config.settings.runs.takeover
        return portal.run(self._on_hub(lambda supervisor: supervisor.presence.anyone_serving(timeout)))

    def list(self, limit: int = 50, *, status: Status | None = None) -> Runs:
        return portal.run(self.alist(limit, status=status))

    def show(self, id: str) -> Json:
        return portal.run(self.ashow(id))

    def approve(self, id: str, answer: Json | None = None, *, question: str | None = None) -> Json:
        return portal.run(self.aapprove(id, answer, question=question))

    def deny(self, id: str, *, question: str | None = None) -> Json:
        return portal.run(self.adeny(id, question=question))

    def cancel(self, id: str) -> Json:
        return portal.run(self.acancel(id))

    def result(self, id: str, timeout: float | None = None) -> RunResult:
        return portal.run(self.aresult(id, timeout))

    def resume(self) -> Runs:
        return portal.run(self.aresume())


_RETRY: dict[str, Json] = {"outcome_unknown": {"then": "retry"}}
