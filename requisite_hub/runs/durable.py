"""Runs the segments that this hub has claimed, and stores how each one ends."""

import asyncio
import contextlib
import contextvars
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from time import monotonic

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import log
from requisite_hub.core import effects
from requisite_hub.core.batches import FAILURES_OF_THE_RUN
from requisite_hub.core.context import Approval, Approver, CallContext, Decision
from requisite_hub.core.questions import Question, RunError
from requisite_hub.core.runs import Run, Runnable, RunResult
from requisite_hub.errors import HubError, describe
from requisite_hub.runs import failures, transitions
from requisite_hub.runs.absent_host import AbsentHost
from requisite_hub.runs.answers import Answers
from requisite_hub.runs.checkpoints import Checkpoints
from requisite_hub.runs.definitions import fingerprint
from requisite_hub.runs.enclosure import Enclosure
from requisite_hub.runs.execution import RunExecutor
from requisite_hub.runs.live import LiveRun, LiveRuns
from requisite_hub.runs.needs import RunNeeds
from requisite_hub.runs.questions import answer_of, held_id, is_held, shown_id
from requisite_hub.runs.records import Records
from requisite_hub.runs.segment import Segment
from requisite_hub.runs.starts import Start, options_as_stored
from requisite_hub.runs.steps import DurableSteps
from requisite_hub.runs.tables import STRANDED
from requisite_hub.runs.transitions import Claim, Row
from requisite_hub.store.errors import StoreOutage, StoreRefusal, outlasts_outages, until_it_works

CRASHES = 50
"""In a row. A run that kills its hub every time must not do so for ever."""
DRAIN_SECONDS = 30
"""How long a closing hub waits for a write in flight, which is as long as it waits for any call."""
_DRAIN_READS = 5
_LETTING_GO = 3


@dataclass
class Assignment:
    """A segment that this hub has claimed, with all that it takes to run it."""

    row: Row
    claim: Claim
    root: Runnable
    """The agent or workflow that the run is of. For an item, `start` has the part of it to run."""
    start: Start
    within: contextvars.Context
    enclosure: Enclosure | None = None
    """For an item, what holds around its `Map`."""
    changed: bool = False
    """This hub has only another version than the one that the run began with."""


@dataclass
class Going:
    assignment: Assignment
    segment: Segment[RunResult]
    run: Run | None = None
    told: tuple[float | None, int] = (0.0, 0)
    """The cost and tokens that the store has."""
    state_around: Json = field(default_factory=dict)
    """For an item, the `context.state` that it starts from."""


def _for_parent(going: Going, run: Run) -> Json:
    """Returns what an item has done to its run that no result tells."""
    if not going.segment.row.parent:
        return {}
    done = {"written": list(dict.fromkeys(run.ledger.written)), "stopped": run.ledger.stopped}
    changes = effects.state_changes(going.state_around, effects.stored_state(run.state)[0])
    return done | {"changes": changes} if effects.changed_keys(changes) else done


class Durable:
    def __init__(
        self,
        needs: RunNeeds,
        executor: RunExecutor,
        records: Records,
        checkpoints: Checkpoints,
        live: LiveRuns,
        answers: Answers,
        *,
        on_end: Callable[[Row, Sequence[Row]], None],
    ) -> None:
        """`on_end` is told of each segment that is over, and of the runs that are ready because of that."""
        self._needs = needs
        self._executor = executor
        self._records = records
        self._checkpoints = checkpoints
        self._live = live
        self._answers = answers
        self._on_end = on_end
        self.going: dict[Claim, Going] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def launch(self, assignment: Assignment) -> None:
        row, claim = assignment.row, assignment.claim
        segment = Segment[RunResult](
            row, claim, self._records, lambda id, question: self._posted(segment, id, question)
        )
        if row.parent:  # Nobody has vouched for the caller by starting an item.
            segment.confirmed_at = row.start["confirmed_at"]
        going = self.going[claim] = Going(assignment, segment, told=(row.cost_usd or 0.0, row.tokens or 0))
        self._live.here[row.id] = LiveRun(claim, segment.waits, lambda: segment.halt("lost"))
        if self._live.closing:
            segment.drain()
        task = asyncio.create_task(self._see_through(going), context=assignment.within)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _see_through(self, going: Going) -> None:
        row, claim = going.assignment.row, going.assignment.claim
        outlasts_outages.set(True)
        try:
            await self._take_up(going)
        except Exception as error:
            log.error("Run %s was interrupted: %s", row.id, describe(error), exc_info=not isinstance(error, HubError))
            may_pass = isinstance(error, StoreOutage) and not isinstance(error, StoreRefusal)
            if claim.segment == 1 and isinstance(error, HubError) and not may_pass:
                self._let_go(going, await self._fail(going, error, {}))
            else:  # It is offered again at a later tick, and so not in a tight loop.
                await self._change(transitions.release, claim, {"crashes": row.crashes + 1})
        finally:
            self._let_go(going, ())

    def _let_go(self, going: Going, ready: Sequence[Row]) -> None:
        row, claim = going.assignment.row, going.assignment.claim
        if self.going.pop(claim, None):
            if row.id in self._live.here and self._live.here[row.id].claim == claim:
                del self._live.here[row.id]
            self._on_end(row, ready)
            if not (row.parent and ready):
                self._live.changed(row.root)

    async def _change(self, transition: Callable[..., list[Row]], *arguments: object) -> list[Row]:
        return await until_it_works(lambda: self._records.change(transition, *arguments))

    async def _take_up(self, going: Going) -> None:
        row, claim = going.assignment.row, going.assignment.claim
        async with self._checkpoints.turn():
            if row.crashes:
                await until_it_works(lambda: self._checkpoints.fence(claim))
            if going.assignment.changed:
                self._let_go(going, await self._strand(going))
            elif row.crashes > CRASHES:
                error = RunError(f"The run was cut short {CRASHES} times in a row, so it was given up.")
                self._let_go(going, await self._fail(going, error, {}))
            else:
                if claim.segment > 1:
                    await until_it_works(lambda: self._load(going.segment))
                await self._run(going)

    async def _strand(self, going: Going) -> list[Row]:
        row, id = going.assignment.row, held_id()
        question = Question.of_change(row.name, fingerprint(going.assignment.root))
        await until_it_works(lambda: self._records.ask(row.root, row.id, id, question))
        return await self._change(transitions.park, going.assignment.claim, row.root, [id], {"state": STRANDED})

    async def _load(self, segment: Segment[RunResult]) -> None:
        run = segment.claim.run
        checkpoints = await self._checkpoints.read(run, segment.claim.segment - 1)
        marks = await self._records.marks(run)
        segment.load(checkpoints, segment.row.retried or {}, marks, await self._records.answers([run]))

    async def _run(self, going: Going) -> None:
        segment, start = going.segment, going.assignment.start
        row, outer = segment.row, start.context
        host = AbsentHost(segment, self._needs.config.settings.limits.question_timeout)
        context = self._needs.callers.context(outer.caller).but(
            profile=outer.profile,
            host=host,
            progress=functools.partial(self._live.report, row.root),
            relay=outer.relay,
            depth=outer.depth,
            approver=host.approve,
        )
        # An item's questions are of the kind that they would be in its parent.
        steps = DurableSteps(segment, pinned=bool(row.parent and row.start["pinned"]))
        run = going.run = self._executor.prepare(start.runnable, context, steps, row.id, row.parent)
        async with self._checkpoints.segment(segment.claim) as keep:
            body = await segment.run(self._execute(going, run), keep)
            ready = await self._end(going, body, run)
            self._let_go(going, ready)
        if row.parent in self._live.here and not ready:  # Its batch may be over.
            with contextlib.suppress(StoreOutage):
                await self._answers.fetch([row.parent])

    async def _execute(self, going: Going, run: Run) -> RunResult:
        segment, start = going.segment, going.assignment.start
        run.has_copied_state = bool(segment.row.parent)
        if going.assignment.enclosure:
            run = going.assignment.enclosure.around(run)
        if segment.row.start.get("has_state"):
            with segment.busy():
                going.state_around = await segment.stored(lambda: self._records.state_around(segment.row))
            run.state.update(effects.as_stored(going.state_around))
        if segment.claim.segment > 1 or segment.row.parent:
            # An item goes on only while its caller may still have the run that it is part of.
            whole = replace(run, name=segment.row.name, steps=run.steps.branch("caller"), context=run.context.but())
            whole.context.run = whole
            await self._executor.admit_step(whole)
            self._needs.callers.renew(run.context)
        if start.uncounted and not segment.finished and (rates := self._needs.quotas.rates):
            await rates.take("callers", run.context.caller.id)
            await rates.take("capabilities", start.uncounted)
        with options_as_stored(start, segment.row.start, is_replay=segment.claim.segment > 1) as options:
            result = await self._executor.execute(start.runnable, start.prompt, run, options, admitted=start.admitted)
        if segment.fault:
            raise segment.fault
        return result

    async def _end(self, going: Going, body: "asyncio.Task[RunResult]", run: Run) -> list[Row]:
        segment, claim = going.segment, going.segment.claim
        error = None if body.cancelled() else body.exception()
        so_far = self._spent(going)
        if run.ledger.trace or not segment.finished:  # If it was held before its replay, the record knows better.
            so_far["ending"] = run.result("").to_json() | _for_parent(going, run)
        if segment.stop == "parked":
            return await self._change(transitions.park, claim, segment.row.root, list(segment.waits.open), so_far)
        if segment.stop == "released":
            return await self._change(transitions.release, claim, so_far | {"crashes": 0})
        if segment.stop or body.cancelled():
            await self._after_loss(going, so_far)
            return []
        if audience := self._live.audiences.get(claim.run):
            audience.outcome = body
        if error:
            return await self._fail(going, error, so_far)
        result = replace(body.result(), messages=[]).to_json()  # The checkpoints have the messages.
        result |= _for_parent(going, run)
        return await self._change(
            transitions.end, claim, segment.row.root, so_far | {"state": "done", "ending": result}
        )

    async def _after_loss(self, going: Going, so_far: Json) -> None:
        """The run has been cancelled, erased or taken over, or a step could not be kept."""
        row, claim = going.assignment.row, going.assignment.claim
        await until_it_works(lambda: self._records.update_cancelled(claim, so_far))
        await self._change(transitions.release, claim, {"crashes": row.crashes + 1})
        if await until_it_works(lambda: self._records.get(row.id, brief=True)) is None:
            await self._checkpoints.delete_segment(claim)

    async def _fail(self, going: Going, error: BaseException, so_far: Json) -> list[Row]:
        row = going.assignment.row
        if not isinstance(error, HubError):
            log.error("Run %s failed", row.root, exc_info=error)
        ending = {**so_far.get("ending", {}), "error": failures.to_json(error)}
        ending["error"]["unfit_in"] = going.segment.branch_of_unfit_answer(error)
        values = so_far | {"state": "failed", "ending": ending}
        if row.parent and isinstance(error, FAILURES_OF_THE_RUN):
            values["keep_going"] = False
        return await self._change(transitions.end, going.assignment.claim, row.root, values)

    @staticmethod
    def _spent(going: Going) -> Json:
        """Returns what the run itself has spent, unless its replay has yet to reach what the store has."""
        if going.run is None:
            return {}
        ledger = going.run.ledger
        cost = None if ledger.cost_usd is None else round(ledger.own_usd, 10)
        tokens = sum(step.usage.total_tokens for step in ledger.trace if step.usage and step.item is None)
        if tokens < going.told[1] or (cost is not None and cost < (going.told[0] or 0)):
            return {}
        return {"cost_usd": cost, "tokens": tokens}

    async def tell_spending(self) -> None:
        """Brings the store's costs up to date for the runs that are going on here."""
        changed = []
        for going in self.going.values():
            spent = self._spent(going)
            if spent and (spent["cost_usd"], spent["tokens"]) != going.told:
                changed.append((going, spent))
        await self._records.update([(going.segment.claim, spent) for going, spent in changed])
        for going, spent in changed:
            going.told = spent["cost_usd"], spent["tokens"]

    def _posted(self, segment: Segment[RunResult], id: str, question: Question) -> None:
        root = segment.row.root
        events = self._needs.environment.events
        events.emit("run_waiting", run=root, question=id, reason=question.kind, name=question.name)
        has_callback = self._callbacks_around(root) or self._needs.approvals.callback
        if question.kind == "approval" and not question.approved_by and has_callback:
            shown = shown_id(root, segment.row.id, id)
            if (root, shown) not in self._live.consulting:
                asked = replace(question, id=shown)
                self._live.consulting[root, shown] = asyncio.create_task(self._consult(segment, asked))
        self._live.changed(root)

    def _callbacks_around(self, root: str) -> Approver | None:
        """Returns those of the agents whose plain run has started this one, and still waits for it."""
        audience = self._live.audiences.get(root)
        outer = audience.start.context.run if audience and audience.start else None
        return outer.callbacks if outer else None

    async def _consult(self, segment: Segment[RunResult], question: Question) -> None:
        row = segment.row
        approval = Approval(question.name, question.arguments or {}, row.caller, row.root, question.source)
        try:
            with segment.busy():  # The answer is near, so the run stays in memory.
                around = self._callbacks_around(row.root)
                verdict = await around(approval) if around else None
                if verdict is None and self._needs.approvals.callback:
                    verdict = await self._needs.approvals.ask(approval, CallContext())
                if verdict is not None:
                    await until_it_works(lambda: self._answers.keep(row, question, answer_of(Decision.of(verdict))))
        finally:
            del self._live.consulting[row.root, question.id]
            self._live.changed(row.root)

    async def drain(self) -> bool:
        """Lets the steps in flight finish, and leaves their runs for another hub. False if the store did not let it."""
        await portal.stop(*self._live.consulting.values())
        for going in self.going.values():
            going.segment.drain()
        began = monotonic()
        others_until = began + _DRAIN_READS
        while self._tasks and monotonic() < min(began + DRAIN_SECONDS, others_until):
            await asyncio.wait(self._tasks, timeout=0.25)
            if self._is_writing():  # Its checkpoint has yet to be kept after it.
                others_until = max(others_until, monotonic() + _LETTING_GO)
        for going in self.going.values():
            going.segment.halt("released")
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_LETTING_GO)
        for task in self._tasks:
            task.cancel()
        return not self._tasks

    def _is_writing(self) -> bool:
        """A write that waits for a person in its middle is not about to finish."""
        return any(going.segment.writing > sum(map(is_held, going.segment.waits.open)) for going in self.going.values())
