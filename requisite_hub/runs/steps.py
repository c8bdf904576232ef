"""Steps that are checkpointed, and on a replay answered from their checkpoints."""

import asyncio
import contextlib
import contextvars
import itertools
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from requisite_hub._runtime import files
from requisite_hub._runtime.codec import Json, decode, encode
from requisite_hub._runtime.redaction import redact
from requisite_hub.core.context import Approval, CallContext, Host, Verdict
from requisite_hub.core.results import Result
from requisite_hub.core.steps import Action, StepKind, Steps
from requisite_hub.errors import HubError, OutcomeUnknown
from requisite_hub.runs import failures
from requisite_hub.runs.questions import Question, RunError, content_of, held_id, verdict_of
from requisite_hub.runs.segment import Segment

SKIPPED = "A person chose to go on without this step's result. It may or may not have taken effect."
_PASSES_ON = ("hub_call", "hub_read")


@dataclass
class _Step:
    """A step in flight."""

    segment: Segment[Any]
    key: str
    kind: StepKind
    name: str
    mark: str | None

    def only_calls(self, tool: str) -> bool:
        """Whether the step is just this call, so that nothing can have happened in it before."""
        return self.kind == "tool" and self.name in (tool, *_PASSES_ON)

    @contextlib.asynccontextmanager
    async def unsent(self) -> AsyncIterator[None]:
        """For as long as the block lasts the step has done nothing, so the run may crash or rest without doubt."""
        if self.mark:
            await self.segment.unmark(self.mark)
        with self.segment.busy(-1):
            yield


_in_flight = contextvars.ContextVar[_Step | None]("step_in_flight", default=None)


def _step_of(segment: Segment[Any]) -> _Step | None:
    step = _in_flight.get()
    return step if step and step.segment is segment else None


class _Within(Steps):
    """For a run inside a step that may do anything besides. That step stays one whole, with one checkpoint."""

    durable = True


class DurableSteps(Steps):
    durable = True

    def __init__(self, segment: Segment[Any], path: str = "") -> None:
        self._segment, self._path, self._taken = segment, path, 0

    def branch(self, key: str) -> Steps:
        branch = DurableSteps(self._segment, f"{self._path}{key!a}/")
        branch.safe_to_repeat = self.safe_to_repeat
        return branch

    @property
    def resting(self) -> bool:
        return self._segment.stop in ("parked", "released")

    def preparing(self) -> contextlib.AbstractContextManager[None]:
        return self._segment.busy()

    @contextlib.asynccontextmanager
    async def checking(self, kind: StepKind, name: str) -> AsyncIterator[None]:
        segment, key, started = self._segment, f"{self._path}{self._taken} refused {kind}", time.time()
        if _step_of(segment):
            yield
            return
        if key in segment.finished:
            self._taken += 1
            raise failures.from_json(segment.finished[key]["error"])
        try:
            yield
        except HubError as error:
            # The run may carry on another way, as a supervisor does. Passing on a replay would do the work twice.
            self._taken += 1
            with segment.busy():
                step = _Step(segment, key, kind, name, None)
                await segment.keep(key, _record(step, started, error=failures.to_json(error)))
            raise

    @property
    def replaying(self) -> bool:
        return f"{self._path}{self._taken}" in self._segment.finished

    @contextlib.asynccontextmanager
    async def inside(self, name: str) -> AsyncIterator[Steps]:
        step = _step_of(self._segment)
        if step is None or not step.only_calls(name):
            yield _Within()
            return
        token = _in_flight.set(None)
        try:
            async with step.unsent():
                yield DurableSteps(self._segment, f"{step.key}/")
        finally:
            _in_flight.reset(token)

    def _next_key(self) -> str:
        self._taken += 1
        return f"{self._path}{self._taken - 1}"

    async def step(self, kind: StepKind, name: str, action: Action, *, repeatable: bool, given: object = None) -> Json:
        segment, key = self._segment, self._next_key()
        if _step_of(segment):  # Part of another step, whose checkpoint will stand for both.
            self._taken -= 1
            return await action()
        if key in segment.finished:
            segment.settle()
            return _replayed(segment, key, kind, name)
        for attempt in itertools.count():
            step = _Step(segment, key, kind, name, None if repeatable else f"{key}~{attempt}")
            if step.mark not in segment.marks and (outcome := await _attempt(step, action)) is not None:
                return outcome
            if step.mark in segment.marks and kind == "tool" and self.safe_to_repeat:
                with segment.busy():  # Its server may still be starting.
                    if await self.safe_to_repeat(name):
                        continue
            answer = await segment.wait(files.fingerprint(step.mark), Question.of_unknown_outcome(name, given))
            if (content_of(answer) or {}).get("then") != "retry":
                break
        with segment.busy():
            return await _keep(step, time.time(), {**Result.of_text(SKIPPED).fields, "skipped": True}, skipped=True)

    async def try_again(self, name: str, lack: str, attempt: int) -> bool:
        if self._segment.claim.segment == 1 or _step_of(self._segment):
            return False
        id = files.fingerprint(self._path, "blocked", attempt)
        return content_of(await self._segment.wait(id, Question.of_lack(name, redact(lack)))) is not None

    async def ask(self, name: str, message: str, schema: Json, context: CallContext) -> Json | None:
        if _step_of(self._segment):
            return await super().ask(name, message, schema, context)
        # The words are part of the id: an answer counts for nothing but what was asked.
        id = files.fingerprint(self._next_key(), name, message, schema)
        return content_of(await self._segment.wait(id, Question("question", name, message, schema)))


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


async def _attempt(step: _Step, action: Action) -> Json | None:
    """The outcome, once it is kept. None for a write of which nobody knows whether it took effect."""
    await step.segment.admit()
    with step.segment.busy():
        if step.mark:
            await step.segment.mark(step.mark)
        started, token = time.time(), _in_flight.set(step)
        try:
            outcome = await action()
        except Exception as error:
            if step.segment.stop:  # Code that is being cancelled may fail in other ways.
                raise asyncio.CancelledError from error
            if step.mark and isinstance(error, OutcomeUnknown):
                return None
            await step.segment.keep(step.key, _record(step, started, error=failures.to_json(error)))
            raise
        finally:
            _in_flight.reset(token)
        return None if step.mark and _is_unknown(outcome) else await _keep(step, started, outcome)


def _is_unknown(outcome: Json) -> bool:
    result = outcome.get("result")
    return Result(result if isinstance(result, dict) else outcome).error_kind == "outcome_unknown"


def _record(step: _Step, started: float, **ending: object) -> str:
    about = {"kind": step.kind, "name": step.name, "started": started, "seconds": time.time() - started}
    return encode(about | ending).decode()


async def _keep(step: _Step, started: float, outcome: Json, **more: object) -> Json:
    try:
        record = _record(step, started, outcome=outcome, **more)
    except (TypeError, ValueError, RecursionError) as error:
        raise RunError(
            f"The step {step.name} gave something that is not JSON, so it cannot be kept: {error}"
        ) from error
    await step.segment.keep(step.key, record)
    kept: Json = decode(record)["outcome"]  # Just what a replay will see.
    return kept


class AbsentHost(Host):
    """Stands in for the host, which a durable run outlives. Questions go to the store."""

    capabilities = {"elicitation": {"form": {}}}  # noqa: RUF012

    def __init__(self, segment: Segment[Any], timeout: float) -> None:
        self._segment, self._timeout = segment, timeout

    async def ask(self, method: str, params: Json | None) -> Json:
        """A question from the middle of a call. That cannot be put to rest, so the run stays in memory."""
        form = params or {}
        step = _step_of(self._segment)
        question = Question("question", step.name if step else "server", str(form.get("message", "")), _schema(form))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._timeout):
                return await self._segment.wait(held_id(), question)
        return {"action": "cancel"}

    async def approve(self, approval: Approval) -> Verdict:
        """The grants are kept here and not in the context, so that an answer to this very call comes before them."""
        verdict = await self._verdict(approval)
        if verdict == "run":
            self._segment.granted.add(approval.tool)
        return bool(verdict)

    async def _verdict(self, approval: Approval) -> Verdict:
        segment, step, question = self._segment, _step_of(self._segment), Question.of_approval(approval)
        step = step if step and step.only_calls(approval.tool) else None
        id = files.fingerprint(step.key, approval.tool, approval.arguments) if step else held_id()
        if id in segment.waits.answers:
            return verdict_of(segment.waits.answers[id])
        if approval.tool in segment.granted:
            return True
        if step is None:
            with segment.busy():
                return verdict_of(await segment.wait(id, question))
        async with step.unsent():
            answer = await segment.wait(id, question)
            await segment.admit()
        if step.mark:
            await segment.mark(step.mark)
        return verdict_of(answer)


def _schema(form: Json) -> Json:
    schema = form.get("requestedSchema")
    return schema if isinstance(schema, dict) else {"type": "object"}
