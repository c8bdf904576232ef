"""Records the plain runs that a hub serves. They are noted in memory, and written behind their backs."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable
from typing import TYPE_CHECKING

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import Approval, CallContext, Verdict
from requisite_hub.core.runs import Run, RunResult
from requisite_hub.errors import HubError
from requisite_hub.runs import failures, views
from requisite_hub.runs.questions import Question, RunError, held_id, verdict_of

if TYPE_CHECKING:
    from requisite_hub.runs.service import Runs
    from requisite_hub.runs.supervisor import Supervisor

BACKLOG = 10_000
"""Runs that may wait for a store that is down. Later ones go unrecorded."""


class Recording:
    """One plain run, with those inside it."""

    def __init__(self, prompt: str) -> None:
        self.prompt, self.started, self.steps = prompt, time.time(), list[Json]()
        self.state, self.stored, self.dirty = "running", False, True
        self.ended: float | None = None
        self.outcome: Json = {}
        self.run: Run
        self.cut: asyncio.Timeout

    def interrupt(self) -> None:
        if not (self.ended or self.cut.expired()):
            self.cut.reschedule(0)

    def note(self, record: Json) -> None:
        if "raised" in record:
            record["error"] = failures.to_json(record["raised"])
        self.steps.append(views.of_step(record))
        self.dirty = True

    def changes(self) -> Json:
        ledger = self.run.ledger
        ending = {**self.outcome, "steps": list(self.steps), "artifacts": dict(ledger.artifacts)}
        now = {"updated": time.time(), "ended": self.ended, "cost_usd": ledger.cost_usd}
        return {"state": self.state, "ending": ending, **now}


class PlainRuns:
    def __init__(self, part: "Runs") -> None:
        self._part = part
        self.pending: dict[str, Recording] = {}
        self._flushing = asyncio.Lock()

    async def record(self, recording: Recording, run: Run, work: Awaitable[RunResult]) -> RunResult:
        recording.run = run
        if len(self.pending) < BACKLOG:
            self.pending[run.id] = recording
        self._part.wake()
        state = "cancelled"
        try:
            # A time-out that is moved to now cancels just this block, and leaves the host an answer.
            async with asyncio.timeout(None) as cut:
                recording.cut = cut
                result = await work
            state, recording.outcome = "done", {"content": result.content}
            return result
        except Exception as error:
            if cut.expired():
                raise RunError(f"Run {run.id} was cancelled.") from None
            state, recording.outcome = "failed", {"error": failures.to_json(error)}
            raise
        finally:
            recording.state, recording.ended, recording.dirty = state, time.time(), True

    async def flush(self, supervisor: "Supervisor") -> None:
        from requisite_hub.runs.records import Claim
        from requisite_hub.runs.supervisor import Live
        from requisite_hub.runs.waits import Waits

        async with self._flushing:
            due = [(id, recording, recording.changes()) for id, recording in self.pending.items() if recording.dirty]
            for _, recording, _ in due:
                recording.dirty = False
            try:
                if new := [self._row(supervisor, entry) | changes for _, entry, changes in due if not entry.stored]:
                    supervisor.presence.arrive()
                    await supervisor.records.add(new)
                for id, recording, changes in due:
                    if recording.stored:
                        await supervisor.records.update(Claim(id, 0), **changes)
                    recording.stored = True
                    if changes["ended"]:
                        del self.pending[id]
                        supervisor.live.pop(id, None)
                    elif id not in supervisor.live:
                        waits = Waits(id, supervisor.records, lambda *_: None)
                        supervisor.live[id] = Live(Claim(id, 0), waits, recording.interrupt)
            except BaseException:
                for _, recording, _ in due:
                    recording.dirty = True
                raise

    @staticmethod
    def _row(supervisor: "Supervisor", recording: Recording) -> Json:
        run = recording.run
        about = {"id": run.id, "name": run.name, "caller": run.context.caller.id, "owner": supervisor.presence.id}
        return about | {"started": recording.started, "start": {"prompt": recording.prompt}}

    async def approve(self, run: str, context: CallContext, approval: Approval) -> Verdict:
        """An approval that waits for a person who is not at the host can be given with `runs approve` too."""
        approvals = self._part.needs.approvals
        hold = self._part.needs.config.settings.runs.hold_approvals
        if (
            approvals.callback
            or context.host.can("elicitation/create")
            or not (hold or approvals.watched(approval.caller))
        ):
            return await approvals.ask(approval, context) or False
        ways: list[asyncio.Task[Verdict | None]] = [asyncio.create_task(self._ask_store(run, approval))]
        if approvals.watched(approval.caller):
            ways.append(asyncio.create_task(approvals.ask(approval, context)))
        try:
            with contextlib.suppress(TimeoutError):
                for way in asyncio.as_completed(ways, timeout=approvals.timeout if len(ways) > 1 else hold):
                    if (verdict := await way) is not None:
                        return verdict
            return False
        finally:
            await portal.stop(*ways)

    async def _ask_store(self, run: str, approval: Approval) -> Verdict | None:
        try:
            supervisor = await self._part.supervisor()
            await self.flush(supervisor)
            waits, id = supervisor.live[run].waits, held_id()
            await waits.post(id, Question.of_approval(approval))
        except (HubError, KeyError):  # The store is down, so the run is not in it.
            return None
        return verdict_of(await waits.answer(id))
