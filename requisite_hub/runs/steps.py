"""Steps that are checkpointed, and on a replay answered from their checkpoints."""

import asyncio
import contextlib
import contextvars
import itertools
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from requisite_hub._runtime import files
from requisite_hub._runtime.codec import Json, decode, encode
from requisite_hub._runtime.redaction import redact
from requisite_hub.core.context import CallContext
from requisite_hub.core.ledger import Ledger
from requisite_hub.core.questions import Question, RunError
from requisite_hub.core.results import Result
from requisite_hub.core.steps import Action, StepKind, Steps
from requisite_hub.errors import HubError, OutcomeUnknown
from requisite_hub.runs import failures
from requisite_hub.runs.questions import HELD, content_of
from requisite_hub.runs.segment import Segment

SKIPPED = "A person chose to go on without this step's result. It may or may not have taken effect."
_PASSES_ON = ("hub_call", "hub_read")


@dataclass(frozen=True)
class RunPlace:
    """Where in a run something happens. It is the same on every replay."""

    segment: Segment[Any]
    key: str
    pinned: bool
    """It is inside a step that is in flight and may do anything besides, so the run cannot rest here."""

    def question_id(self, *about: object) -> str:
        id = files.fingerprint(*about)
        return f"{HELD}{id}" if self.pinned else id


@dataclass
class StepInFlight:
    place: RunPlace
    kind: StepKind
    name: str
    mark: str | None
    given: object = None
    attempt: int = 0
    runs_started: Counter[str] = field(default_factory=Counter)

    def only_calls(self, tool: str) -> bool:
        """Returns whether the step is just this call, so that nothing can have happened in it before."""
        if self.kind != "tool" or self.name not in _PASSES_ON:
            return self.kind == "tool" and self.name == tool
        arguments = decode(self.given) if isinstance(self.given, str) else self.given
        return isinstance(arguments, dict) and arguments.get("name") == tool

    @contextlib.asynccontextmanager
    async def unsent(self) -> AsyncIterator[None]:
        """For as long as the block lasts the step has done nothing, so the run may crash or rest without doubt."""
        segment = self.place.segment
        if self.mark:
            await segment.unmark(self.mark)
        segment.writing -= bool(self.mark)
        try:
            with segment.busy(-1):
                yield
        finally:
            segment.writing += bool(self.mark)


_in_flight = contextvars.ContextVar[StepInFlight | None]("step_in_flight", default=None)
_admitting = contextvars.ContextVar[RunPlace | None]("admitting", default=None)


def step_in_flight(segment: Segment[Any]) -> StepInFlight | None:
    step = _in_flight.get()
    return step if step and step.place.segment is segment else None


def run_being_admitted(segment: Segment[Any]) -> RunPlace | None:
    place = _admitting.get()
    return place if place and place.segment is segment else None


class DurableSteps(Steps):
    durable = True

    def __init__(self, segment: Segment[Any], path: str = "", *, pinned: bool = False) -> None:
        self.segment = segment
        self.key = f"{segment.row.id}/{path}"
        self._path = path
        self._pinned = pinned
        self._taken = 0

    def branch(self, key: str) -> Steps:
        branch = DurableSteps(self.segment, f"{self._path}{key!a}/", pinned=self._pinned)
        branch.safe_to_repeat = self.safe_to_repeat
        return branch

    async def share_spending(self, ledger: Ledger) -> None:
        if shared := [each for each in ledger.outward() if each.shared_usd is not None]:
            await self.segment.share_spending(shared)

    def note_unfit_answer(self, error: Exception) -> None:
        self.segment.unfit.append((error, self._path))

    @property
    def resting(self) -> bool:
        return self.segment.stop in ("parked", "released")

    @property
    def replaying(self) -> bool:
        return f"{self._path}{self._taken}" in self.segment.finished

    @property
    def confirmed_at(self) -> float:
        return self.segment.confirmed_at

    def preparing(self) -> contextlib.AbstractContextManager[None]:
        return self.segment.busy()

    def _place(self, key: str) -> RunPlace:
        return RunPlace(self.segment, f"{self._path}{key}", self._pinned)

    def next_place(self) -> RunPlace:
        self._taken += 1
        return self._place(str(self._taken - 1))

    @contextlib.asynccontextmanager
    async def checking(self, kind: StepKind, name: str) -> AsyncIterator[None]:
        segment = self.segment
        if step_in_flight(segment):
            yield
            return
        place = self._place(f"{self._taken} refused {kind}")
        if place.key in segment.finished:
            self._taken += 1
            raise failures.from_json(segment.finished[place.key]["error"])
        started = time.time()
        try:
            yield
        except HubError as error:
            # The run may carry on another way, as a supervisor does. Passing on a replay would do the work twice.
            self._taken += 1
            with segment.busy():
                step = StepInFlight(place, kind, name, None)
                await segment.keep(place.key, _record(step, started, error=failures.to_json(error)))
            raise

    async def admit(self, name: str, check: Callable[[], Awaitable[None]]) -> None:
        if self._path in self.segment.begun or (not self._path and self.segment.finished):
            return
        token = _admitting.set(self._place(""))
        try:
            with self.segment.busy():
                await check()
        finally:
            _admitting.reset(token)

    @contextlib.asynccontextmanager
    async def inside(self, name: str, given: object, *, by_name: bool) -> AsyncIterator[Steps]:
        step = step_in_flight(self.segment)
        if step is None:  # Code between steps, such as a hook, has started it.
            yield DurableSteps(self.segment, f"{self.next_place().key}/", pinned=self._pinned)
            return
        token = _in_flight.set(None)
        try:
            if by_name and step.only_calls(name):
                async with step.unsent():
                    yield DurableSteps(self.segment, f"{step.place.key}/", pinned=step.place.pinned)
            else:
                # A step may start its runs in any order, so each is known by what it was given.
                what = files.fingerprint(name, given)
                step.runs_started[what] += 1
                yield DurableSteps(self.segment, f"{step.place.key}/{what}-{step.runs_started[what]}/", pinned=True)
        finally:
            _in_flight.reset(token)

    async def step(self, kind: StepKind, name: str, action: Action, *, repeatable: bool, given: object = None) -> Json:
        segment = self.segment
        if step_in_flight(segment):  # Part of another step, whose checkpoint will stand for both.
            return await action()
        place = self.next_place()
        if place.key in segment.finished:
            segment.settle()
            return _replayed(segment, place.key, kind, name)
        for attempt in itertools.count():
            step = StepInFlight(place, kind, name, None if repeatable else f"{place.key}~{attempt}", given, attempt)
            if step.mark not in segment.marks and (outcome := await _attempt(step, action)) is not None:
                return outcome
            if step.mark in segment.marks and kind == "tool" and self.safe_to_repeat:
                with segment.busy():  # Its server may still be starting.
                    if await self.safe_to_repeat(name):
                        continue
            answer = await segment.wait(place.question_id(step.mark), Question.of_unknown_outcome(name, given))
            if (content_of(answer) or {}).get("then") != "retry":
                break
        with segment.busy():
            return await _keep(step, time.time(), {**Result.of_text(SKIPPED).fields, "skipped": True}, skipped=True)

    async def try_again(self, name: str, lack: str, attempt: int) -> bool:
        if self.segment.claim.segment == 1 and not self.segment.row.parent:
            return False
        return await self._wait_until_mended(name, lack, self._path, "blocked", attempt)

    async def wait_for_rights(self, name: str, why: str, attempt: int) -> bool:
        return await self._wait_until_mended(name, why, self._path, self._taken, "rights", attempt)

    async def _wait_until_mended(self, name: str, lack: str, *where: object) -> bool:
        if step_in_flight(self.segment):
            return False
        answer = await self.segment.wait(self._place("").question_id(*where), Question.of_lack(name, redact(lack)))
        self.segment.confirm(answer)
        return content_of(answer) is not None

    async def ask(self, name: str, message: str, schema: Json, context: CallContext) -> Json | None:
        if step_in_flight(self.segment):
            return await super().ask(name, message, schema, context)
        place = self.next_place()
        # The words are part of the id: an answer counts for nothing but what was asked.
        id = place.question_id(place.key, name, message, schema)
        with context.pauses:
            return content_of(await self.segment.wait(id, Question("question", name, message, schema)))


def _replayed(segment: Segment[Any], key: str, kind: StepKind, name: str) -> Json:
    record = segment.finished[key]
    if (record["kind"], record["name"]) != (kind, name):
        segment.fault = RunError(
            f"The run cannot be replayed: where it took the {record['kind']} step {record['name']}, it now wants the "
            f"{kind} step {name}. Start a new run, and keep whatever can vary inside steps."
        )
        raise segment.fault
    if "error" in record:
        raise failures.from_json(record["error"])
    outcome: Json = record["outcome"]
    return outcome


async def _attempt(step: StepInFlight, action: Action) -> Json | None:
    """Returns the outcome, once it is kept, or None for a write of which nobody knows whether it took effect."""
    segment = step.place.segment
    await segment.admit(pinned=step.place.pinned)
    with segment.busy():
        if step.mark:
            await segment.mark(step.mark)
        started = time.time()
        token = _in_flight.set(step)
        segment.writing += bool(step.mark)
        try:
            outcome = await action()
        except Exception as error:
            if segment.stop:  # Code that is being cancelled may fail in other ways.
                raise asyncio.CancelledError from error
            if step.mark and isinstance(error, OutcomeUnknown):
                return None
            await segment.keep(step.place.key, _record(step, started, error=failures.to_json(error)))
            raise
        finally:
            segment.writing -= bool(step.mark)
            _in_flight.reset(token)
        return None if step.mark and _is_unknown(outcome) else await _keep(step, started, outcome)


def _is_unknown(outcome: Json) -> bool:
    result = outcome.get("result")
    return Result(result if isinstance(result, dict) else outcome).error_kind == "outcome_unknown"


def _record(step: StepInFlight, started: float, **ending: object) -> str:
    about = {"kind": step.kind, "name": step.name, "started": started, "seconds": time.time() - started}
    return encode(about | ending).decode()


async def _keep(step: StepInFlight, started: float, outcome: Json, **more: object) -> Json:
    try:
        record = _record(step, started, outcome=outcome, **more)
    except (TypeError, ValueError, RecursionError) as error:
        raise RunError(
            f"The step {step.name} gave something that is not JSON, so it cannot be kept: {error}"
        ) from error
    await step.place.segment.keep(step.place.key, record)
    kept: Json = decode(record)["outcome"]  # Just what a replay will see.
    return kept
