"""Stands in for the host, which a durable run outlives. Questions and approvals go to the store."""

import asyncio
import contextlib
from dataclasses import replace
from typing import Any

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import Approval, Decision
from requisite_hub.core.questions import Question, StandInHost
from requisite_hub.runs.questions import decision_of, held_id
from requisite_hub.runs.segment import Segment
from requisite_hub.runs.steps import RunPlace, run_being_admitted, step_in_flight


class AbsentHost(StandInHost):
    def __init__(self, segment: Segment[Any], timeout: float) -> None:
        self._segment = segment
        self._timeout = timeout

    async def fill_in(self, message: str, schema: Json) -> Json:
        """Asks from the middle of a call. That cannot be put to rest, so the run stays in memory."""
        step = step_in_flight(self._segment)
        question = Question("question", step.name if step else "server", message, schema)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._timeout):
                answer = await self._segment.wait(held_id(), question)
            return {key: answer[key] for key in ("action", "content") if key in answer}
        return {"action": "cancel"}

    async def approve(self, approval: Approval) -> Decision:
        """The grants are kept here and not in the context, so that an answer to this very call comes before them."""
        decision = await self._decide(approval)
        if decision and decision.rest_of_run:
            self._segment.granted[approval.key] = decision
        return replace(decision, rest_of_run=False)

    async def _decide(self, approval: Approval) -> Decision:
        segment = self._segment
        step = step_in_flight(segment)
        place = None if step else run_being_admitted(segment)
        if step and step.only_calls(approval.tool):
            place = step.place
        # The asker may have a step of unknown outcome run again, but another's yes was for one call.
        again = [step.attempt] if approval.approved_by and step and step.attempt else []
        id = place.question_id(place.key, approval.key, *again) if place else held_id()
        if answer := segment.waits.answers.get(id) or self._answer_in_format_1(place, approval):
            return decision_of(answer)
        if approval.key in segment.granted:
            return segment.granted[approval.key]
        question = Question.of_approval(approval)
        if place is None:
            with segment.busy():
                return decision_of(await segment.wait(id, question))
        if step is None:
            with segment.busy(-1):
                return decision_of(await segment.wait(id, question))
        async with step.unsent():
            answer = await segment.wait(id, question)
            await segment.admit(pinned=place.pinned)
        if step.mark:
            await segment.mark(step.mark)
        return decision_of(answer)

    def _answer_in_format_1(self, place: RunPlace | None, approval: Approval) -> Json | None:
        """Such a question showed the caller's own arguments, so its answer stands only if those are what is sent."""
        if place is None or approval.approved_by or approval.final_arguments not in (None, approval.arguments):
            return None
        return self._segment.waits.answers.get(place.question_id(place.key, approval.tool, approval.arguments))
