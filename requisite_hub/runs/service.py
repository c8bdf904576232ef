"""A hub's recorded and durable runs. The store is opened, and DBOS imported, only when a run needs them."""

import asyncio
import contextlib
import secrets
from importlib import import_module
from typing import TYPE_CHECKING

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.config.variables import Unset
from requisite_hub.core.batches import Batch
from requisite_hub.core.context import Approval, CallContext, Decision, Verdict
from requisite_hub.core.ledger import Ledger
from requisite_hub.core.questions import RunError
from requisite_hub.core.runs import Run, Runnable, RunResult
from requisite_hub.runs import starts
from requisite_hub.runs.definitions import Definitions
from requisite_hub.runs.execution import RunExecutor
from requisite_hub.runs.needs import RunNeeds
from requisite_hub.runs.plain import Recording, Recordings
from requisite_hub.runs.whereabouts import refuse_to_leave_behind

if TYPE_CHECKING:
    from requisite_hub.runs.desk import Desk
    from requisite_hub.runs.supervisor import Supervisor
    from requisite_hub.runs.waiter import Waiter


class Runs:
    def __init__(self, needs: RunNeeds, executor: RunExecutor) -> None:
        self.needs = needs
        self._executor = executor
        self._definitions = Definitions(needs)
        self.offered = self._definitions.offered
        """The durable agents and workflows that are published."""
        self.recordings = Recordings()
        self.applications_loop: asyncio.AbstractEventLoop | None = None
        """Where the async tools of a run go when no caller is waiting for it."""
        self._in_application = False
        self._supervisor: Supervisor | None = None
        self._waking: asyncio.Task[None] | None = None
        with contextlib.suppress(Unset):  # Its first use says so.
            refuse_to_leave_behind(needs.config, needs.seal)

    @property
    def serves(self) -> bool:
        """Whether this hub takes up the project's runs and fires its schedules. A script takes only its own runs."""
        return self.needs.environment.serving or self._in_application

    async def start(self) -> None:
        self.wake_if_needed()

    async def adopt_loop(self) -> None:
        """Has resumed runs' async tools run on the loop that this is awaited from."""
        self.applications_loop = portal.users_loop()

    async def serve(self) -> None:
        """Has the hub take up the project's runs until it closes, as one that serves hosts does."""
        self._in_application = True
        self.wake_if_needed()

    def wake_if_needed(self) -> None:
        if self.offered or (self.needs.config.path and self.needs.schedules_marker.exists()):
            self._wake()

    def _wake(self) -> None:
        """Sees that the supervisor is at work, once the hub serves."""
        if self._supervisor and self.serves:
            self._supervisor.wake()
        elif self._waking is None or self._waking.done():
            self._waking = portal.spawn(self._wake_when_serving())

    async def _wake_when_serving(self) -> None:
        while not self.serves:  # An application may mount the hub at any time.
            await asyncio.sleep(0.25)
        (await self.supervisor()).wake()

    async def supervisor(self) -> "Supervisor":
        if self._supervisor is None:
            await portal.in_thread(import_module, "requisite_hub.runs.waiter")  # SQLAlchemy is slow to import.
        from requisite_hub.runs.supervisor import Supervisor

        self._supervisor = self._supervisor or Supervisor(
            self.needs,
            self._executor,
            self._definitions,
            self.recordings,
            serves=lambda: self.serves,
            applications_loop=lambda: self.applications_loop,
        )
        return self._supervisor

    async def desk(self, context: CallContext) -> "Desk":
        supervisor = await self.supervisor()
        from requisite_hub.runs.desk import Desk

        return Desk(supervisor, context)

    async def waiter(self, run: str, name: str, context: CallContext, start: starts.Start | None = None) -> "Waiter":
        await self.supervisor()
        from requisite_hub.runs.waiter import Waiter

        async def open_desk() -> "Desk":
            await self.needs.start()
            return await self.desk(context)

        return Waiter(open_desk, run, start.runnable if start else self.offered.get(name), start)

    async def prepare(self, start: starts.Start, key: object, waiting: CallContext) -> tuple["Waiter", Json]:
        """Returns a waiter for a new durable run, and the values to start it with.

        A run that lacks what it requires is refused here, before anything is stored.
        """
        await self._executor.require(start.runnable, start.context)
        id = starts.run_id(start, self.needs.config.project, key)
        stated = start.options.pop("stated", None)
        values = starts.new_run(id, start, self._definitions, self.needs)
        values["start"] |= {"keyed": key is not None, "stated": stated}
        return await self.waiter(id, start.runnable.name, waiting, start), values

    async def run_batch(self, batch: Batch[Runnable], run: Run) -> list[RunResult | Exception | None] | None:
        supervisor = await self.supervisor()
        queue = await supervisor.queue()
        from requisite_hub.runs.batches import run_batch

        return await run_batch(batch, run, queue, self.needs, supervisor.records)

    def recording(self, run: Run, prompt: str) -> Recording:
        """Returns the record of a plain run that is about to begin."""
        self._wake()
        recording = Recording(run.id, run.name, run.context.caller.id, {"prompt": prompt}, run.ledger)
        run.steps.note = recording.note
        return recording

    async def approve_in_plain_run(self, run: str, context: CallContext, approval: Approval) -> Verdict:
        """Gets the answer for a recorded run. If its host cannot be asked, `runs approve` may give it too."""
        approvals = self.needs.approvals
        if approval.approved_by:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(approvals.timeout):
                    return Decision.of(await self._ask_store(run, approval))
            return False
        hold = self.needs.config.settings.runs.hold_approvals
        watched = approvals.watched(approval.caller)
        if approvals.callback or context.host.can("elicitation/create") or not (hold or watched):
            return Decision.of(await approvals.ask(approval, context))
        ways: list[asyncio.Task[Verdict | None]] = [asyncio.create_task(self._ask_store(run, approval))]
        if watched:
            ways.append(asyncio.create_task(approvals.ask(approval, context, run=run)))
        try:
            with contextlib.suppress(TimeoutError):
                for way in asyncio.as_completed(ways, timeout=approvals.timeout if watched else hold):
                    if (verdict := await way) is not None:
                        return verdict
            return False
        finally:
            await portal.stop(*ways)

    async def hold(self, approval: Approval, context: CallContext) -> Verdict | None:
        """Puts an approval that is someone else's to give where any process finds it: in a run of its own."""
        start = {"prompt": approval.message}
        recording = Recording(secrets.token_hex(8), approval.tool, approval.caller, start, Ledger(approval.tool))
        try:
            return await self.recordings.record(
                recording, self._ask_store(recording.id, approval), lambda yes: "Approved." if yes else "Denied."
            )
        except RunError:  # It was cancelled.
            return False

    async def _ask_store(self, run: str, approval: Approval) -> Verdict | None:
        supervisor = await self.supervisor()
        supervisor.wake()
        return await supervisor.plain.ask(run, approval)

    async def stop(self) -> None:
        await portal.stop(self._waking)
        try:
            if self._supervisor or self.recordings.unwritten:
                await (await self.supervisor()).close()
        finally:
            self._supervisor = None
            self._in_application = False
            self.applications_loop = None
