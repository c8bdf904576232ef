"""What the page asks about runs. The runs' own desk decides whose a visitor may see and answer."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import Any, cast, get_args

from requisite_hub._runtime.codec import Json
from requisite_hub.runs.handle import RunsHandle
from requisite_hub.runs.views import RunState
from requisite_hub.serving.dashboard.board import Backstage
from requisite_hub.serving.dashboard.requests import PageRequest
from requisite_hub.serving.dispatch import needed
from requisite_hub.serving.gate import TurnedAway
from requisite_hub.store.errors import StoreError

PAGE = 25
MOST_UNFINISHED = 200
"""Of those that run, and again of those that wait. A filter by status pages through any more."""
STORE_SECONDS = 5


class RunsApi:
    def __init__(self, hub: Backstage) -> None:
        self._hub = hub

    async def latest(self, request: PageRequest) -> Json:
        """Returns a page of runs. The first page also has those that have not ended, however old."""
        if (runs := self._hub.runs(request.viewer)) is None:
            return {"runs": [], "older": None}
        status = cast(RunState, request.one_of("status", get_args(RunState))) if request.text("status") else None
        before = request.text("before")
        caller = request.text("caller")
        name = request.text("name")
        async with _reading(request):
            page = await runs.alist(PAGE + 1, status=status, caller=caller, name=name, before=before)
            shown = page[:PAGE]
            has_more = len(page) > PAGE
            if has_more and not (status or before):
                shown += await runs.alist(MOST_UNFINISHED, status="running", caller=caller, name=name)
                shown += await runs.alist(MOST_UNFINISHED, status="waiting", caller=caller, name=name)
        distinct = sorted({run["id"]: run for run in shown}.values(), key=lambda run: -run["started"])
        return {
            "runs": [_marked(run, request) for run in distinct],
            "older": page[PAGE - 1]["id"] if has_more else None,
        }

    async def show(self, request: PageRequest) -> Json:
        async with _reading(request):
            return _marked(await self._runs(request).ashow(needed(request.given, "id")), request)

    async def schedules(self, request: PageRequest) -> Json:
        if (runs := self._hub.runs(request.viewer)) is None:
            return {"schedules": []}
        async with _reading(request):
            return {"schedules": await runs.aschedules()}

    async def decide(self, request: PageRequest) -> Json:
        request.need_secret("Deciding about a run")
        runs = self._runs(request)
        id = needed(request.given, "id")
        verdict = request.one_of("verdict", ("approve", "deny", "cancel", "retry"))
        if verdict == "cancel":
            run = await runs.acancel(id)
        elif verdict == "retry":
            run = await runs.aretry(id)
        elif verdict == "deny":  # Naming the question keeps a click from answering one that came after it.
            run = await runs.adeny(id, question=needed(request.given, "question"), reason=request.text("reason"))
        else:
            question = needed(request.given, "question")
            answer = needed({"answer": {}} | request.given, "answer", dict)
            if not answer:
                await _refuse_a_bare_yes_to_repeat(runs, id, question)
            run = await runs.aapprove(id, answer, question=question)
        events = self._hub.environment.events
        events.emit("decision", caller=request.context.caller.id, verdict=verdict, run=id, of=run["caller"])
        return {}

    def _runs(self, request: PageRequest) -> RunsHandle:
        if (runs := self._hub.runs(request.viewer)) is None:
            raise TurnedAway(404, "There is no such run.")
        return runs


async def _refuse_a_bare_yes_to_repeat(runs: RunsHandle, id: str, question: str) -> None:
    for asked in (await runs.ashow(id))["waiting_for"]:
        if asked["id"] == question and asked["kind"] == "outcome_unknown":
            raise TurnedAway(400, "The step may have taken effect. Choose to run it again, or to skip it.")


def _marked(run: Mapping[str, Any], request: PageRequest) -> Json:
    """Says which of a run's questions the visitor may answer, and whether they may stop the run."""
    viewer = request.viewer
    questions = [
        {**question, "answerable": viewer.may_answer(run["caller"], question["approved_by"])}
        for question in run["waiting_for"]
    ]
    return {**run, "waiting_for": questions, "theirs": viewer.oversees or viewer.caller.id == run["caller"]}


@contextlib.asynccontextmanager
async def _reading(request: PageRequest) -> AsyncIterator[None]:
    """A store's own words may hold its address, which is for operators."""
    try:
        async with asyncio.timeout(STORE_SECONDS):
            yield
    except (StoreError, TimeoutError) as error:
        why = str(error) if request.operates else ""
        raise TurnedAway(503, f"The runs cannot be read. {why or 'The store does not answer.'}") from error
