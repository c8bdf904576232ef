"""Keeps people's answers and cancellations, and brings them to the runs that are going on in this hub."""

from collections.abc import Collection

import sqlalchemy as sa

from requisite_hub._runtime.codec import Json
from requisite_hub.core.events import Events
from requisite_hub.core.questions import Question
from requisite_hub.runs import transitions
from requisite_hub.runs.live import LiveRuns
from requisite_hub.runs.questions import asker_and_id, content_of
from requisite_hub.runs.records import Records
from requisite_hub.runs.transitions import Row


class Answers:
    def __init__(self, records: Records, live: LiveRuns, events: Events) -> None:
        self._records = records
        self._live = live
        self._events = events

    async def keep(self, row: Row, question: Question, answer: Json) -> list[Row] | None:
        """Keeps a signed answer, and returns the runs that it has made ready. None means that someone was first."""
        root = row.root
        run, id = asker_and_id(root, question.id)
        accepted = content_of(answer) is not None

        def keep(connection: sa.Connection) -> list[Row] | None:
            ready = transitions.answer(connection, root, run, id, answer)
            if ready is None or question.kind != "changed":
                return ready
            if accepted:
                return transitions.redefine(connection, root, (question.arguments or {})["definition"])
            transitions.cancel(connection, root)
            return []

        ready = await self._records.change(keep)
        if ready is None:
            return None
        if run in self._live.here:
            self._live.here[run].waits.take(id, answer)
        self._events.emit(
            "decision",
            run=root,
            question=question.id,
            name=question.name,
            caller=row.caller,
            by=answer["by"],
            approved=accepted,
            reason=answer["reason"],
        )
        self._live.changed(root)
        return ready

    async def fetch(self, runs: Collection[str]) -> None:
        """Brings the answers that other hubs have kept to these runs."""
        for row in await self._records.answers(runs):
            if row.run in self._live.here:
                self._live.here[row.run].waits.take(row.id, row.answer)

    async def cancel(self, root: str) -> bool:
        """Ends a run and its items. Returns False if it had ended."""
        cancelled = await self._records.change_many(transitions.cancel, root)
        for row in cancelled:
            if row.id in self._live.here:
                self._live.here[row.id].stop()
        self._live.changed(root)
        return bool(cancelled)
