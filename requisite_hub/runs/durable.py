"""Starts durable runs, takes up those that have no hub, and stores how each segment ends."""

import asyncio
import contextlib
import contextvars
import functools
import itertools
import secrets
import time
from collections.abc import Coroutine
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from requisite_hub._runtime import files, portal
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import log
from requisite_hub.core.context import Approval, CallContext, Progress
from requisite_hub.core.runs import Run, RunResult
from requisite_hub.errors import ConfigError, HubError, LimitError, describe
from requisite_hub.runs import failures, starts
from requisite_hub.runs.checkpoints import Checkpoints
from requisite_hub.runs.definitions import Definitions, fingerprint
from requisite_hub.runs.questions import Question, RunError, answer_of, held_id, verdict_of
from requisite_hub.runs.records import RUNNING, STRANDED, Claim, Row
from requisite_hub.runs.segment import Segment
from requisite_hub.runs.starts import Start
from requisite_hub.runs.steps import AbsentHost, DurableSteps
from requisite_hub.runs.supervisor import Live
from requisite_hub.runs.waits import Waits

if TYPE_CHECKING:
    from requisite_hub.runs.supervisor import Supervisor

CRASHES = 50
"""In a row. A run that kills its hub every time must not do so for ever."""
DRAIN_SECONDS = 5
_PUT_OFF = 10


@dataclass
class Audience:
    """Who waits for a run in this process."""

    start: Start | None = None
    progress: list[Progress] = field(default_factory=list)
    outcome: "asyncio.Task[RunResult] | None" = None
    """Has what the store cannot: the objects of the result, and the very exception."""


class Durable:
    def __init__(self, supervisor: "Supervisor") -> None:
        self._supervisor, self._needs, self._records = supervisor, supervisor.needs, supervisor.records
        # DBOS has one database per process. With one file for all of a user's projects, a notebook's hubs share it.
        own = self._needs.config.settings.store is not None
        url = self._records.database.url if own else f"sqlite:///{files.state_folder() / 'checkpoints.db'}"
        if url.endswith(":memory:"):
            raise ConfigError(
                "A run cannot be durable in a store that is in memory. Give `store` a file, or remove it."
            )
        self.checkpoints, self.definitions = Checkpoints(url), Definitions(supervisor.part)
        self.audiences: dict[str, Audience] = {}
        self.consulting: dict[tuple[str, str], asyncio.Task[None]] = {}
        """The approvals that the hub's callback is deciding, by run and question."""
        self._segments: dict[asyncio.Task[None], Segment[RunResult]] = {}
        self._claiming: list[str] = []
        self.retry_at: dict[str, float] = {}
        """When to try again the runs that this hub could not go on with."""

    @staticmethod
    def new_id() -> str:
        return secrets.token_hex(8)

    async def start(self, run: str, start: Start) -> None:
        """Returns once the run is in the store, after which it goes on whatever becomes of the caller."""
        if self._supervisor.closing:
            raise RunError("The hub is closing, so the run was not started. Try again.")
        if self._is_full:
            raise LimitError(
                f"{len(self._segments)} durable runs are going on. Try again later, or raise runs.at_once."
            )
        stored = starts.to_json(start, run, self._needs) | {"written": self.definitions.written(start.runnable.name)}
        now, runnable = time.time(), start.runnable
        row = {"id": run, "name": runnable.name, "caller": start.context.caller.id, "started": now, "updated": now}
        row |= {"state": RUNNING, "owner": self._supervisor.presence.id, "segment": 1, "start": stored}
        row["definition"] = self.definitions.remember(runnable)
        segment = self._segment(Claim(run, 1))
        added: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        async def begin() -> None:
            try:
                async with self.checkpoints.turn():
                    self._supervisor.presence.arrive()
                    await self._records.add([row])
                    added.set_result(None)
                    await self._run(segment, start)
            except Exception as error:
                if added.done():
                    raise
                added.set_exception(error)

        self._launch(segment, begin(), start.within.copy())
        await asyncio.shield(added)

    async def take(self, brief: Row) -> bool:
        """Go on with a run that has no live hub. False if it is not this hub's to take, or another was quicker."""
        run, supervisor = brief.id, self._supervisor
        audience = self.audiences.get(run)
        start = audience.start if audience else None
        if supervisor.closing or self._is_full or self._is_busy_with(brief):
            return False
        if (row := await self._records.get(run)) is None:
            return False
        runnable = start.runnable if start else self.definitions.find(row.name, row.definition, row.start["written"])
        if runnable is None:
            self._put_off(run)
            return False
        try:
            start = start or starts.from_json(row.start, run, row.caller, runnable, self._needs)
        except RunError as error:
            self._put_off(run)
            log.warning("Run %s is left to another hub: %s", run, error)
            return False
        supervisor.presence.arrive()
        self._claiming.append(run)
        try:
            claim = await self._records.claim(brief, supervisor.presence.id)
        finally:
            self._claiming.remove(run)
        if claim is None:
            return False
        segment = self._segment(claim)
        self._launch(segment, self._resume(segment, start, brief), start.within.copy())
        return True

    def _put_off(self, run: str) -> None:
        now = time.monotonic()
        self.retry_at = {other: when for other, when in self.retry_at.items() if when > now} | {run: now + _PUT_OFF}

    @property
    def _is_full(self) -> bool:
        return len(self._segments) >= self._needs.config.settings.runs.at_once

    def _is_busy_with(self, row: Row) -> bool:
        """Whether a segment is being set up or is running. The store shows either as this hub's."""
        mine = row.owner == self._supervisor.presence.id
        return mine and (row.id in self._claiming or any(s.claim.run == row.id for s in self._segments.values()))

    async def _resume(self, segment: Segment[RunResult], start: Start, before: Row) -> None:
        claim, records = segment.claim, self._records
        if before.owner:
            await self.checkpoints.fence(claim)
        if (present := fingerprint(start.runnable)) != before.definition:
            await records.ask(claim.run, id := held_id(), Question.of_change(before.name, present))
            if not await records.park(claim, [id], STRANDED):
                segment.halt("released")
        elif before.owner and before.crashes >= CRASHES:
            await self._fail(claim, RunError(f"The run was cut short {CRASHES} times in a row, so it was given up."))
        else:
            async with self.checkpoints.turn():
                segment.finished = await self.checkpoints.read(claim.run, claim.segment - 1)
                segment.marks = await records.marks(claim.run)
                for row in await records.questions([claim.run], answered=True):
                    segment.waits.take(row.id, row.answer)
                    if row.question["kind"] == "approval" and verdict_of(row.answer) == "run":
                        segment.granted.add(row.question["name"])
                await self._run(segment, start)

    def _segment(self, claim: Claim) -> Segment[RunResult]:
        waits = Waits(claim.run, self._records, lambda id, question: self._posted(segment, id, question))
        segment = Segment[RunResult](claim, self._records, waits)
        return segment

    def _launch(
        self, segment: Segment[RunResult], work: Coroutine[Any, Any, None], within: contextvars.Context
    ) -> None:
        run = segment.claim.run

        async def guarded() -> None:
            try:
                await work
            except Exception as error:  # The run is still this hub's in the store, so a later tick takes it up.
                log.error("Run %s was interrupted: %s", run, describe(error), exc_info=not isinstance(error, HubError))
                self._put_off(run)
            finally:
                del self._segments[task]
                self._let_go(segment)
            if segment.stop == "released" and not self._supervisor.closing:
                with contextlib.suppress(HubError):
                    await self._supervisor.resume(run)

        task = asyncio.create_task(guarded(), context=within)
        self._segments[task] = segment
        self._supervisor.wake()

    def _let_go(self, segment: Segment[RunResult]) -> None:
        live = self._supervisor.live.get(segment.claim.run)
        if live and live.claim == segment.claim:
            del self._supervisor.live[segment.claim.run]
        self._supervisor.changed(segment.claim.run)

    async def _run(self, segment: Segment[RunResult], start: Start) -> None:
        claim, needs = segment.claim, self._needs
        self._supervisor.live[claim.run] = Live(claim, segment.waits, lambda: segment.halt("lost"))
        host = AbsentHost(segment, needs.config.settings.limits.question_timeout)
        outer = start.context
        context = CallContext(
            outer.caller, outer.profile, host, functools.partial(self._report, claim.run), outer.relay
        )
        context.depth, context.approver = outer.depth, host.approve
        segment.revoked = functools.partial(starts.revoked, start, needs)
        run = self._supervisor.part.runner.prepare(start.runnable, context, DurableSteps(segment), claim.run)
        async with self.checkpoints.segment(claim) as keep:
            body = await segment.run(self._execute(segment, start, run), keep)
            await self._end(segment, body, run)
            self._let_go(segment)

    async def _execute(self, segment: Segment[RunResult], start: Start, run: Run) -> RunResult:
        asking, attempts = run.steps.branch("caller"), itertools.count()
        while why := segment.revoked():
            if not await asking.try_again(run.name, why, next(attempts)):
                raise RunError(f"'{run.name}' cannot go on. {why}")
        result = await self._supervisor.part.runner.execute(start.runnable, start.prompt, run, start.options)
        if segment.fault:
            raise segment.fault
        return result

    async def _end(self, segment: Segment[RunResult], body: "asyncio.Task[RunResult]", run: Run) -> None:
        claim, records = segment.claim, self._records
        error = None if body.cancelled() else body.exception()
        spent: Json = {"cost_usd": run.ledger.cost_usd, "ending": {"artifacts": run.ledger.artifacts}}
        if segment.finished and not run.ledger.trace:  # It was held before its replay, so the record knows better.
            spent = {}
        if segment.stop == "parked":
            if not await records.park(claim, segment.waits.open, **spent):
                segment.stop = "released"
        elif segment.stop == "released":
            await records.update(claim, owner=None, **spent)
        elif segment.stop or body.cancelled():
            return
        else:
            if audience := self.audiences.get(claim.run):
                audience.outcome = body
            if error:
                await self._fail(claim, error, **spent)
            else:
                result = replace(body.result(), messages=[]).to_json()  # The checkpoints have those.
                await records.update(claim, state="done", owner=None, ended=time.time(), **spent | {"ending": result})

    async def _fail(self, claim: Claim, error: BaseException, ending: Json | None = None, **more: object) -> None:
        if not isinstance(error, HubError):
            log.error("Run %s failed", claim.run, exc_info=error)
        ending = {**(ending or {}), "error": failures.to_json(error)}
        await self._records.update(claim, state="failed", owner=None, ended=time.time(), ending=ending, **more)

    def _report(self, run: str, done: float, total: float | None, message: str | None) -> None:
        for progress in self.audiences[run].progress if run in self.audiences else ():
            progress(done, total, message)

    def _posted(self, segment: Segment[RunResult], id: str, question: Question) -> None:
        run = segment.claim.run
        self._needs.environment.events.emit(
            "run_waiting", run=run, question=id, reason=question.kind, name=question.name
        )
        if question.kind == "approval" and self._needs.approvals.callback and (run, id) not in self.consulting:
            self.consulting[run, id] = asyncio.create_task(self._consult(segment, id, question))
        self._supervisor.changed(run)

    async def _consult(self, segment: Segment[RunResult], id: str, question: Question) -> None:
        run = segment.claim.run
        try:
            row = await self._supervisor.find(run, None)
            approval = Approval(question.name, question.arguments or {}, row.caller, run)
            with segment.busy():  # The answer is near, so the run stays in memory.
                if (verdict := await self._needs.approvals.ask(approval, CallContext())) is not None:
                    await self._supervisor.answer(run, id, question, answer_of(verdict))
        except HubError as error:
            log.error("The approval for run %s was not kept: %s", run, error)
        finally:
            del self.consulting[run, id]
            self._supervisor.changed(run)

    async def drain(self) -> None:
        """Let the steps in flight finish, and leave their runs for another hub."""
        await portal.stop(*self.consulting.values())
        for stop in (Segment.drain, lambda segment: segment.halt("released")):
            for segment in self._segments.values():
                stop(segment)
            if self._segments:
                await asyncio.wait(self._segments, timeout=DRAIN_SECONDS)
        await portal.stop(*self._segments)
